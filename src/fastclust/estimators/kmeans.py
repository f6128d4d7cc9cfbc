"""scikit-learn's `KMeans`, `k_means` and `kmeans_plusplus`."""

from typing import Any, Literal, Self

import numpy as np

from fastclust._methods.kmeans import KMeansOptions, assign_rows, fit_kmeans
from fastclust._methods.kmeans.lloyd import STOP_RULES
from fastclust._methods.kmeans.seeding import seed_rows
from fastclust._methods.kmeans.space import (
    from_working,
    objective_from_working,
    objective_to_working,
    open_rows,
)
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_numbers
from fastclust._runtime.options import (
    check_choice,
    check_cluster_count,
    check_flag,
    check_integer,
    check_number,
    check_random_state,
)
from fastclust._runtime.shards import Shards
from fastclust.estimators._centers import (
    CenterClusterer,
    check_init,
    check_n_init,
    check_verbose,
    warn_if_fewer,
)


class KMeans(CenterClusterer):
    """K-means: centers that minimize the sum of squared distances from each row to its nearest.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        The initial centers: greedy k-means++ (the default), rows drawn at random, this array, or
        the result of `init(X, n_clusters, random_state=...)`.
    n_init : int or "auto", default="auto"
        Runs from different starts, of which the best is kept. "auto" is 10 for a random or
        callable start, and otherwise 1.
    max_iter : int, default=300
        The maximum number of iterations in one run.
    tol : float, default=1e-4
        The threshold of the `stop` rule.
    verbose : int, default=0
        Print the inertia of each iteration.
    random_state : int, NumPy generator or None, default=None
        Seeds the start and the refinement.
    copy_x : bool, default=True
        Has no effect: `X` is neither copied nor changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: the fastest way to Lloyd's result is chosen from the data's shape.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: centers have unit length and the inertia sums 1 - cosine.
        A zero row has no direction, so it is left out of the fit and labeled -1.
    stop : {"centers", "objective", "objective_change"}, default="centers"
        Stop when the centers' squared shifts sum to at most `tol` times the mean variance of the
        features, when the inertia is at most `tol`, or when it changes by at most `tol`.
        A run also stops when no label changes.
    refine : "auto" or bool, default="auto"
        Improve the initial centers by swaps that merge two clusters and split another. "auto" runs
        a short search, only after k-means++; True runs a longer one after any `init`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Always equal to `predict(X)`.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centers.
    n_iter_ : int
        Iterations over all rows, after the last refinement.
    converged_ : bool
        False if `max_iter` ended the run.
    objective_history_ : ndarray of shape (n_iter_,)
        The inertia after each of those iterations.

    Examples
    --------
    >>> from fastclust import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0], [1], [10], [11]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([0.5, 10.5], 1.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        stop: str = "centers",
        refine: bool | Literal["auto"] = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.stop = stop
        self.refine = refine

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of an array, a memory map, a sparse matrix or a Dask collection."""
        spherical, rng = self._spherical, check_random_state(self.random_state)
        shards = open_rows(X, sample_weight, spherical)
        options = self._check_options(X, shards, rng)
        fit = fit_kmeans(shards, options, rng)
        labels = assign_rows(shards, fit.centers)
        warn_if_fewer(int(np.count_nonzero(fit.statistics.counts)), options.n_clusters)
        if self.verbose:
            print(f"{'Converged' if fit.converged else 'Stopped'} after {fit.n_iter} iterations.")

        self._record_columns(X, shards.n_features)
        self.cluster_centers_ = from_working(fit.centers, shards)
        self.labels_ = labels
        self.objective_history_ = objective_from_working(fit.history, shards, spherical)
        self.inertia_ = float(self.objective_history_[-1])
        self.n_iter_ = fit.n_iter
        self.converged_ = fit.converged
        return self

    def _check_options(self, X: Any, shards: Shards, rng: np.random.Generator) -> KMeansOptions:
        spherical = self._spherical
        check_flag(self.copy_x, "copy_x")
        check_choice(self.algorithm, "algorithm", ("lloyd", "elkan"))
        k = check_cluster_count(self.n_clusters, shards.n_rows)
        init = check_init(self.init, X, shards, k, spherical, rng)
        stop = check_choice(self.stop, "stop", STOP_RULES)
        tol = check_number(self.tol, "tol", 0)
        automatic = isinstance(self.refine, str) and check_choice(self.refine, "refine", ("auto",))

        def print_progress(iteration: int, inertia: float) -> None:
            if iteration == 1:
                print("Initialization complete")
            inertia = objective_from_working(inertia, shards, spherical)
            print(f"Iteration {iteration - 1}, inertia {inertia}.")

        return KMeansOptions(
            k,
            init,
            check_n_init(self.n_init, init, "KMeans", automatic=10),
            check_integer(self.max_iter, "max_iter", 1),
            tol if stop == "centers" else objective_to_working(tol, shards, spherical),
            stop,
            "auto" if automatic else check_flag(self.refine, "refine"),
            spherical,
            print_progress if check_verbose(self.verbose) else None,
        )


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Any = "k-means++",
    n_init: int | Literal["auto"] = "auto",
    max_iter: int = 300,
    verbose: int = False,
    tol: float = 1e-4,
    random_state: Any = None,
    copy_x: bool = True,
    algorithm: str = "lloyd",
    return_n_iter: bool = False,
    metric: str = "euclidean",
    stop: str = "centers",
    refine: bool | Literal["auto"] = "auto",
) -> tuple[Any, ...]:
    """Fit `KMeans` with the parameters of the same names, and return its results.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    labels : ndarray of shape (n_samples,)
    inertia : float
    n_iter : int
        Only if `return_n_iter`.

    Examples
    --------
    >>> from fastclust import k_means
    >>> centers, labels, inertia = k_means([[0], [1], [10], [11]], 2, init=[[0], [11]])
    >>> labels.tolist()
    [0, 0, 1, 1]
    """
    check_flag(return_n_iter, "return_n_iter")
    model = KMeans(
        n_clusters,
        init=init,
        n_init=n_init,
        max_iter=max_iter,
        tol=tol,
        verbose=verbose,
        random_state=random_state,
        copy_x=copy_x,
        algorithm=algorithm,
        metric=metric,
        stop=stop,
        refine=refine,
    ).fit(X, sample_weight=sample_weight)
    results = model.cluster_centers_, model.labels_, model.inertia_
    return (*results, model.n_iter_) if return_n_iter else results


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Array, Array]:
    """Choose initial centers by greedy k-means++; for large `X`, on a validated sample.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array of shape (n_samples,), optional
    x_squared_norms : array of shape (n_samples,), optional
        Only its length is checked: distances are computed directly.
    random_state : int, NumPy generator or None
    n_local_trials : int, optional
        Candidates for each center, of which the best is kept. 1 is plain k-means++. By default
        there are 2 + ln(n_clusters), at least 4, and later centers pool theirs.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The row index in `X` of each center.

    Examples
    --------
    >>> from fastclust import kmeans_plusplus
    >>> centers, indices = kmeans_plusplus([[0], [0], [10]], 2, random_state=0)
    >>> sorted(centers.ravel().tolist())
    [0.0, 10.0]
    """
    shards = open_rows(X, sample_weight)
    k = check_cluster_count(n_clusters, shards.n_rows)
    if n_local_trials is not None:
        n_local_trials = check_integer(n_local_trials, "n_local_trials", 1)
    if x_squared_norms is not None:
        length = as_numbers(x_squared_norms, "x_squared_norms").size
        if length != shards.n_rows:
            raise ValueError(
                f"The length of x_squared_norms {length} should be equal to the length of "
                f"n_samples {shards.n_rows}."
            )
    centers, indices, _ = seed_rows(shards, k, check_random_state(random_state), n_local_trials)
    return from_working(centers, shards), indices
