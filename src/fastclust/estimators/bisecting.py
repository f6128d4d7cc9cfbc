"""scikit-learn's `BisectingKMeans`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state as legacy_random_state

from fastclust._methods.bisecting import (
    STRATEGIES,
    BisectingOptions,
    BisectingTree,
    assign_leaves,
    fit_bisecting,
)
from fastclust._methods.kmeans.sampling import gather_rows
from fastclust._methods.kmeans.space import (
    fitted_to_working,
    from_working,
    objective_from_working,
    open_rows,
)
from fastclust._runtime.arrays import Array
from fastclust._runtime.options import (
    check_choice,
    check_cluster_count,
    check_flag,
    check_integer,
    check_number,
    check_random_state,
)
from fastclust._runtime.shards import Shard, Shards
from fastclust.estimators._centers import (
    CenterClusterer,
    check_centers,
    check_verbose,
    warn_if_fewer,
)


class BisectingKMeans(CenterClusterer):
    """Bisecting k-means: split one cluster in two by k-means, until there are `n_clusters`.

    On many rows the splits are found on a weighted sample. Labels, centers and inertias always
    come from all the rows.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"random", "k-means++"} or callable, default="random"
        The start of each split: two rows drawn at random, by k-means++, or the result of
        `init(rows, 2, random_state=...)` for the cluster's rows.
    n_init : int, default=1
        Starts for each split, of which the best is kept. "best_split" takes up to two more
        where a split looks poor, and tries three on a sample in the top two levels of the tree.
    random_state : int, NumPy generator or None, default=None
        Seeds the sample and the starts.
    max_iter : int, default=300
        The maximum number of iterations from one start.
    verbose : int, default=0
        Print each split's centers and the inertia after it.
    tol : float, default=1e-4
        A split is finished when its centers' squared shifts sum to at most `tol` times the
        cluster's inertia per unit of weight. With 0, rows in memory are not sampled either.
    copy_x : bool, default=True
        Has no effect: `X` is neither copied nor changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: bounds are always used, and give Lloyd's result.
    bisecting_strategy : {"best_split", "biggest_inertia", "largest_cluster"}
        Which cluster is split next: the one whose split saves the most inertia (the default),
        the one with the most inertia, or the one with the most weight.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", centers have unit length and the inertia sums 1 - cosine. A zero row has no
        direction, so it is left out of the fit and labeled -1.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The mean of each cluster's rows.
    labels_ : ndarray of shape (n_samples,)
        Always equal to `predict(X)`.
    inertia_ : float
        The weighted sum of squared distances from the rows to their clusters' centers.
    linkage_matrix_ : ndarray of shape (n_clusters - 1, 4)
        The tree, as SciPy's linkage matrix. Leaf i is label i, and a node's height is its
        cluster's inertia before the split.
    n_iter_ : int
        The number of splits.
    converged_ : bool
        False if `max_iter` ended any of them.
    objective_history_ : ndarray of shape (n_iter_,)
        The inertia after each split.

    Examples
    --------
    >>> from fastclust import BisectingKMeans
    >>> model = BisectingKMeans(3, random_state=0).fit([[0], [1], [10], [11], [100], [101]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.objective_history_.tolist()
    ([0.5, 10.5, 100.5], [101.5, 1.5])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "best_split",
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.metric = metric

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of an array, a memory map, a sparse matrix or a Dask collection."""
        spherical, rng = self._spherical, check_random_state(self.random_state)
        verbose = check_verbose(self.verbose)
        shards = open_rows(X, sample_weight, spherical)
        options = self._check_options(shards, rng)
        fit = fit_bisecting(shards, options, rng)
        labels = assign_leaves(shards, fit.tree)
        warn_if_fewer(fit.n_found, options.n_clusters)

        self._record_columns(X, shards.n_features)
        self._split_centers = from_working(fit.tree.pairs.reshape(-1, shards.n_features), shards)
        self._children = fit.tree.children
        self.cluster_centers_ = from_working(fit.centers, shards)
        self.labels_ = labels
        self.inertia_ = float(objective_from_working(fit.inertia, shards, spherical))
        self.linkage_matrix_ = fit.linkage
        self.linkage_matrix_[:, 2] = objective_from_working(fit.linkage[:, 2], shards, spherical)
        self.objective_history_ = objective_from_working(fit.history, shards, spherical)
        self.n_iter_ = len(fit.history)
        self.converged_ = fit.converged
        for split, inertia in enumerate(self.objective_history_ if verbose else ()):
            pair = self._split_centers[2 * split : 2 * split + 2]
            print(f"New centroids from bisection: {pair}, inertia {inertia}.")
        return self

    def predict(self, X: Any) -> Any:
        """Return the leaf that each row of `X` reaches through the nearer center of every split."""
        shards = self._open_new(X)[0]
        pairs = fitted_to_working(self._split_centers, shards).reshape(-1, 2, shards.n_features)
        return assign_leaves(shards, BisectingTree(pairs, self._children))

    def _check_options(self, shards: Shards, rng: np.random.Generator) -> BisectingOptions:
        check_flag(self.copy_x, "copy_x")
        check_choice(self.algorithm, "algorithm", ("lloyd", "elkan"))
        return BisectingOptions(
            check_cluster_count(self.n_clusters, shards.n_rows),
            check_choice(self.bisecting_strategy, "bisecting_strategy", STRATEGIES),
            self._check_init(shards, rng),
            check_integer(self.n_init, "n_init", 1),
            check_integer(self.max_iter, "max_iter", 1),
            check_number(self.tol, "tol", 0),
            self._spherical,
        )

    def _check_init(
        self, shards: Shards, rng: np.random.Generator
    ) -> str | Callable[[Shard, Array], Array]:
        if not callable(self.init):
            return check_choice(self.init, "init", ("k-means++", "random"))
        state = legacy_random_state(int(rng.integers(2**32)))

        def initialize_pair(shard: Shard, members: Array) -> Array:
            rows = gather_rows(shard, members, None).rows.data
            pair = self.init(rows / shards.scale, 2, random_state=state)
            return check_centers(pair, shards, 2, self._spherical)

        return initialize_pair
