"""scikit-learn's `MiniBatchKMeans`."""

import warnings
from typing import Any, Literal, Self

import numpy as np

from fastclust._methods.kmeans.space import from_working, objective_from_working, open_rows
from fastclust._methods.kmeans.step import assign_rows
from fastclust._methods.minibatch import (
    MiniBatchOptions,
    StreamState,
    choose_init_size,
    choose_initial_centers,
    fit_minibatch,
    learn_batch,
    validate_centers,
)
from fastclust._methods.minibatch.drift import DriftState
from fastclust._runtime.arrays import Array
from fastclust._runtime.options import (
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

_STOP_MESSAGES = {
    "tol": "Converged (small centers change)",
    "max_no_improvement": "Converged (lack of improvement in inertia)",
    None: "Stopped",
}
_MIN_SMOOTHING_RATE = 0.1


class MiniBatchKMeans(CenterClusterer):
    """K-means from random batches of rows, or from a stream of them through `partial_fit`.

    `fit` takes its batches in growing rounds, and moves the centers once a round.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable
        The initial centers: k-means++ on `init_size` rows (the default; except on tiny inputs it
        seeds a tree of splits, whose leaves give the centers), rows drawn at random, these
        centers, or the result of `init(X, n_clusters, random_state=...)`.
    max_iter : int, default=100
        The maximum number of rows to draw, as a multiple of the number of rows.
    batch_size : int, default=1024
        The number of rows in one step, and the minimum between two updates of the centers.
    verbose : int, default=0
        Print the estimated inertia after each round.
    compute_labels : bool, default=True
        Finish with a pass over all rows for `labels_` and an exact `inertia_`.
    random_state : int, NumPy generator or None, default=None
        Seeds the start, the batches and the reassignments.
    tol : float, default=0.0
        If positive, stop when the centers' squared shifts in a step sum to at most `tol` times
        the mean variance of the features.
    max_no_improvement : int or None, default=10
        Stop after this many consecutive steps whose expected gain in inertia is below a threshold.
        On few rows, a step with a much smaller gain counts up to ten times.
    init_size : int or None, default=None
        The number of rows on which an initialization is fitted and scored. By default 3 batches,
        clipped to 8 to 128 rows per cluster, and nearer to 8 for many features. With few features
        the upper limit is at least about 1,300.
    n_init : int or "auto", default="auto"
        Starts, of which only the best is run. "auto" is 3 for a random or callable start, and
        otherwise 1.
    reassignment_ratio : float, default=0.01
        A center with less than this fraction of the largest weight is moved toward rows with high
        loss, unless it represents a distant group.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine", centers have unit length and the inertia sums 1 - cosine. A zero row has no
        direction, so it is left out of the fit and labeled -1.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Equal to `predict(X)`; only if `compute_labels`.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centers, or its last
        estimate unless `compute_labels`.
    n_steps_ : int
        The number of batches.
    n_iter_ : int
        The rows that `fit` drew, as a multiple of the number of rows, rounded up.
    converged_ : bool
        True if `tol` or `max_no_improvement` ended the fit.
    objective_history_ : ndarray of shape (n_steps_,)
        A smoothed estimate of the inertia at each step.

    Examples
    --------
    >>> from fastclust import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> model = model.partial_fit([[0], [10]]).partial_fit([[1], [11]])
    >>> model.cluster_centers_.ravel().tolist()
    [0.5, 10.5]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | Literal["auto"] = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of an array, a memory map or a sparse matrix."""
        spherical, rng = self._spherical, check_random_state(self.random_state)
        shards = open_rows(X, sample_weight, spherical)
        options = self._check_options(X, shards, rng)
        fit = fit_minibatch(shards, options, rng)
        centers, inertia, labels = fit.centers, fit.history[-1], None
        if self.compute_labels:
            centers, inertia, n_found = validate_centers(shards, fit, spherical, rng)
            labels = assign_rows(shards, centers)
            warn_if_fewer(n_found, options.n_clusters)
        if self.verbose:
            print(f"{_STOP_MESSAGES[fit.stopped_by]} at step {len(fit.history)}")

        self._record_columns(X, shards.n_features)
        self._store_state(shards, StreamState(centers, fit.weights), inertia, labels)
        self._history = objective_from_working(fit.history, shards, spherical).tolist()
        self._seed, self._batch_mass = int(rng.integers(2**63)), fit.total_weight
        self.n_steps_ = len(fit.history)
        self.n_iter_ = -(-self.n_steps_ * min(options.batch_size, shards.n_rows) // shards.n_rows)
        self.converged_ = fit.stopped_by is not None
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the centers with `X` as one batch. The first call also initializes them."""
        spherical, is_first = self._spherical, not hasattr(self, "cluster_centers_")
        if is_first:
            rng = check_random_state(self.random_state)
            shards = open_rows(X, sample_weight, spherical)
            centers = choose_initial_centers(
                shards, self._check_options(X, shards, rng), rng, validate=True
            )
            state = StreamState(centers, np.zeros(len(centers)))
            seed, n_steps = int(rng.integers(2**63)), 0
        else:
            shards, centers = self._open_new(X, sample_weight)
            state, seed, n_steps = self._load_state(shards, centers), self._seed, self.n_steps_
        update = learn_batch(
            shards,
            state,
            ratio=check_number(self.reassignment_ratio, "reassignment_ratio", 0),
            spherical=spherical,
            compute_labels=check_flag(self.compute_labels, "compute_labels"),
            seed=seed,
            n_steps=n_steps,
        )
        before = float(objective_from_working(update.inertia_before, shards, spherical))

        batch_weight = update.batch_weight
        if is_first:
            self._record_columns(X, shards.n_features)
            self._history, self._seed, self.n_iter_ = [], seed, 0
        elif batch_weight and self._batch_mass:
            rate = max(batch_weight / update.state.weights.sum(), _MIN_SMOOTHING_RATE)
            before = (
                rate * before + (1 - rate) * self._history[-1] * batch_weight / self._batch_mass
            )
        self._store_state(shards, update.state, update.inertia, update.labels)
        self._history.append(float(before))
        self._batch_mass, self.n_steps_, self.converged_ = batch_weight, n_steps + 1, False
        return self

    @property
    def objective_history_(self) -> Array:
        # Kept as a list, so that a long stream does not copy it at every step.
        return np.array(self._history)

    def _load_state(self, shards: Shards, centers: Array) -> StreamState:
        saved = vars(self).get("_stream", {})
        if saved.get("units") != (shards.scale, shards.dtype.char):
            return StreamState(centers, self._masses)
        drift = DriftState(**saved["drift"]) if saved["drift"] else None
        return StreamState(centers, self._masses, saved["residuals"], drift)

    def _store_state(self, shards: Shards, state: StreamState, inertia: float, labels: Any) -> None:
        self.cluster_centers_, self._masses = from_working(state.centers, shards), state.weights
        self._stream = {
            "units": (shards.scale, shards.dtype.char),
            "residuals": state.residuals,
            "drift": state.drift and vars(state.drift),
        }
        self.inertia_ = float(objective_from_working(inertia, shards, self._spherical))
        self.labels_ = labels
        if labels is None:
            del self.labels_

    def _check_options(self, X: Any, shards: Shards, rng: np.random.Generator) -> MiniBatchOptions:
        spherical, max_steps = self._spherical, self.max_no_improvement
        check_flag(self.compute_labels, "compute_labels")
        k = check_cluster_count(self.n_clusters, shards.n_rows)
        init = check_init(self.init, X, shards, k, spherical, rng)
        batch_size = check_integer(self.batch_size, "batch_size", 1)
        init_size = choose_init_size(shards, k, batch_size)
        if self.init_size is not None:
            init_size = check_integer(self.init_size, "init_size", 1)
        if init_size < k:
            warnings.warn(
                f"init_size={init_size} should be larger than n_clusters={k}. Using {3 * k}.",
                RuntimeWarning,
                stacklevel=3,
            )
            init_size = 3 * k

        def print_progress(steps: int, inertia: float) -> None:
            inertia = objective_from_working(inertia, shards, spherical)
            print(f"Minibatch step {steps}: estimated inertia {inertia}")

        return MiniBatchOptions(
            k,
            init,
            check_n_init(self.n_init, init, "MiniBatchKMeans", automatic=3),
            init_size,
            batch_size,
            check_integer(self.max_iter, "max_iter", 1),
            check_number(self.tol, "tol", 0),
            None if max_steps is None else check_integer(max_steps, "max_no_improvement", 0),
            check_number(self.reassignment_ratio, "reassignment_ratio", 0),
            spherical,
            print_progress if check_verbose(self.verbose) else None,
        )
