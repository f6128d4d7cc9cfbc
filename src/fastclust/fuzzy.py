"""scikit-fuzzy's `cmeans` and `cmeans_predict`, with its array layout and return values."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastclust._kernels.core.rows import Rows
from fastclust._methods.fuzzy.cmeans import fit_cmeans, predict_cmeans
from fastclust._methods.fuzzy.fit import check_fuzzifier
from fastclust._methods.fuzzy.indices import check_memberships
from fastclust._methods.fuzzy.model import require_matrix_memory
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_matrix, check_array, check_finite, compute_safe_scale
from fastclust._runtime.options import check_integer, check_number, check_random_state
from fastclust._runtime.shards import Shard

__all__ = ["cmeans", "cmeans_predict"]

type Metric = str | Callable[[Array, Array], float]

_OUTPUT_BYTES = 3 * 8  # per sample and cluster, for u, u0 and d
_MAX_COPY_ELEMENTS = 2**22  # a row-major copy is amortized over a fit's passes


def _open_transposed(data: ArrayLike, name: str, max_copy_elements: int = 0) -> Shard:
    """Open `data` (n_features, n_samples) as float64 rows, copied if up to `max_copy_elements`."""
    columns = as_matrix(data, name)
    scale = compute_safe_scale(check_finite(columns, name), np.float64)
    rows = Rows(columns.T, np.float64)
    data = rows.read(0, len(rows)) if columns.size <= max_copy_elements else columns.T
    return Shard(Rows(data, np.float64, scale))


def _check_limits(error: Any, maxiter: Any) -> tuple[float, int]:
    if isinstance(maxiter, float) and maxiter.is_integer():
        maxiter = int(maxiter)  # often written as 1e3
    return check_number(error, "error", 0), check_integer(maxiter, "maxiter", 1)


def _check_init(init: ArrayLike, n_clusters: int, n_samples: int) -> tuple[Array, Rows]:
    """Return `init` as the array u0, and as validated Rows with one row per sample."""
    u0 = as_matrix(init, "init")
    if u0.shape != (n_clusters, n_samples):
        raise ValueError(
            f"init has shape {u0.shape}, expected {(n_clusters, n_samples)}: clusters by samples."
        )
    if u0.min() > 0:
        return u0, check_memberships(u0.T, "init", sum_to_one=False)
    # As in scikit-fuzzy, zeros become epsilon, so that no sample or cluster sums to zero.
    floored = np.where(u0 == 0, np.finfo(np.float64).eps, u0)
    return u0, check_memberships(floored.T, "init", sum_to_one=False)


def cmeans(
    data: ArrayLike,
    c: int,
    m: float,
    error: float,
    maxiter: int,
    metric: Metric = "euclidean",
    init: ArrayLike | None = None,
    seed: Any = None,
) -> tuple[Array, Array, Array, Array, Array, int, float]:
    """Run fuzzy c-means, as `skfuzzy.cluster.cmeans`.

    `FuzzyCMeans` offers more, needs fewer passes and holds one matrix where this returns three.

    Parameters
    ----------
    data : array-like of shape (n_features, n_samples)
    c : int
        The number of clusters.
    m : float
        The fuzzifier, above 1. If centers coincide, a warning names a value that works.
    error : float
        Stop once an iteration changes the memberships by less than this, in the Frobenius norm.
    maxiter : int
        The maximum number of iterations.
    metric : str or callable, default="euclidean"
        Anything that `scipy.spatial.distance.cdist` accepts.
    init : array-like of shape (c, n_samples), optional
        Memberships to start from. By default they follow from k-means' centers.
    seed : int, optional
        Seeds the default start. NumPy's global generator is not modified.

    Returns
    -------
    cntr : ndarray of shape (c, n_features)
        The centers.
    u, u0 : ndarray of shape (c, n_samples)
        The final and the initial memberships.
    d : ndarray of shape (c, n_samples)
        The distances to the centers.
    jm : ndarray of shape (p,)
        The objective after each update of the centers.
    p : int
        The number of iterations.
    fpc : float
        The partition coefficient of `u`.

    Examples
    --------
    >>> from fastclust.fuzzy import cmeans
    >>> cntr, u, u0, d, jm, p, fpc = cmeans([[0, 1, 10, 11]], 2, 2, 1e-6, 100, seed=0)
    >>> sorted(cntr.ravel().round(2).tolist()), round(fpc, 3)
    ([0.5, 10.5], 0.995)
    """
    shard = _open_transposed(data, "data", _MAX_COPY_ELEMENTS)
    c, m, limits = check_integer(c, "c", 1), check_fuzzifier(m), _check_limits(error, maxiter)
    require_matrix_memory(shard.n_rows, c, _OUTPUT_BYTES)
    u0, start = (None, None) if init is None else _check_init(init, c, shard.n_rows)
    rng = check_random_state(seed if init is None else 0, "seed")
    result = fit_cmeans(shard, c, m, *limits, metric, start, rng)
    if result.warning:
        warnings.warn(result.warning, UserWarning, stacklevel=2)
    u, jm = result.membership, result.history
    u0 = result.initial_membership.T if u0 is None else u0
    return result.centers, u.T, u0, result.distances.T, jm, len(jm), result.partition_coefficient


def cmeans_predict(
    test_data: ArrayLike,
    cntr_trained: ArrayLike,
    m: float,
    error: float,
    maxiter: int,
    metric: Metric = "euclidean",
    init: ArrayLike | None = None,
    seed: Any = None,
    *,
    metric_params: Mapping[str, Any] | None = None,
) -> tuple[Array, Array, Array, Array, int, float]:
    """Compute memberships of new samples in fixed clusters, as `skfuzzy.cluster.cmeans_predict`.

    Parameters
    ----------
    test_data : array-like of shape (n_features, n_samples)
    cntr_trained : array-like of shape (c, n_features)
        The centers from `cmeans`.
    m, metric
        As for `cmeans`.
    error, maxiter, init, seed
        As for `cmeans`, but `init` is random by default. They affect only `u0`, `jm` and `p`.
    metric_params : dict, optional
        Keyword arguments for `cdist`. "mahalanobis" requires `VI`, and "seuclidean" `V`: `cmeans`
        estimates them from the training samples and the centers together.

    Returns
    -------
    u, u0, d, jm, p, fpc
        As from `cmeans`.

    Examples
    --------
    >>> from fastclust.fuzzy import cmeans_predict
    >>> cmeans_predict([[0, 2.5, 5]], [[0], [10]], 2, 1e-6, 100)[0].round(2)
    array([[1. , 0.9, 0.5],
           [0. , 0.1, 0.5]])
    """
    shard = _open_transposed(test_data, "test_data")
    centers = check_array(cntr_trained, "cntr_trained", dtype=np.float64)
    m, limits = check_fuzzifier(m), _check_limits(error, maxiter)
    require_matrix_memory(shard.n_rows, len(centers), _OUTPUT_BYTES)
    if init is None:
        source: Any = np.random if seed is None else check_random_state(seed, "seed")
        u0 = source.random((len(centers), shard.n_rows))
        u0 /= u0.sum(axis=0)
        initial = u0.T
    else:
        u0, start = _check_init(init, len(centers), shard.n_rows)
        initial = start.data
    result = predict_cmeans(shard, centers, m, *limits, metric, metric_params or {}, initial)
    u, jm = result.membership, result.history
    return u.T, u0, result.distances.T, jm, len(jm), result.partition_coefficient
