"""Scores of a clustering, with scikit-learn's names and values."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastclust._kernels.core.rows import Rows
from fastclust._methods.constant_columns import find_constant_columns
from fastclust._methods.distances import Space, build_space, canonicalize_metric
from fastclust._methods.fuzzy import partition_coefficient, partition_entropy, xie_beni_score
from fastclust._methods.scores import spread
from fastclust._methods.scores.labels import check_clusters, check_labels
from fastclust._methods.scores.silhouette import compute_silhouette_values
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_matrix, check_rows, is_sparse
from fastclust._runtime.memory import require_memory
from fastclust._runtime.opening import require_comparable
from fastclust._runtime.options import check_integer, check_random_state
from fastclust._runtime.shards import Shard

__all__ = [
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "gower_distances",
    "mixed_f_score",
    "partition_coefficient",
    "partition_entropy",
    "silhouette_samples",
    "silhouette_score",
    "xie_beni_score",
]

_FITTED_METRICS = ("mahalanobis", "seuclidean")


def silhouette_samples(
    X: Any, labels: ArrayLike, *, metric: Any = "euclidean", **kwds: Any
) -> Array:
    """Compute the silhouette of each row, from -1 (misassigned) to 1 (well assigned).

    It is (b - a) / max(a, b), where a is the row's mean distance to the rest of its cluster and b
    the minimum mean distance to another cluster. A row that is alone in its cluster gets 0.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        The rows, or their square distance matrix with ``metric="precomputed"``.
    labels : array-like of shape (n_samples,)
        Labels of any type, with 2 to n_samples - 1 different values.
    metric : str or callable, default="euclidean"
        A metric of SciPy or scikit-learn, ``"gower"``, ``"precomputed"`` or a function of two rows.
    **kwds
        Parameters of the metric, such as ``p``.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> silhouette_samples([[0], [1], [4]], [0, 0, 1]).round(2)
    array([0.75, 0.67, 0.  ])
    """
    space = _make_space(X, metric, kwds)
    return compute_silhouette_values(space, labels).astype(space.dtype, copy=False)


def silhouette_score(
    X: Any,
    labels: ArrayLike,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """Compute the mean of `silhouette_samples`; higher is better.

    Parameters
    ----------
    X, labels, metric, **kwds
        As in `silhouette_samples`.
    sample_size : int, optional
        Score only this many random rows. A seed draws the same rows as in scikit-learn.
    random_state : int, RandomState or Generator, optional
        The source of that sample.

    Returns
    -------
    float

    Examples
    --------
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 3)
    0.9
    """
    if isinstance(random_state, Integral):
        random_state = np.random.RandomState(check_integer(random_state, "random_state", 0))
    elif not isinstance(random_state, np.random.RandomState | None):
        random_state = check_random_state(random_state)
    space = _make_space(X, metric, kwds)
    if sample_size is not None:
        size = check_integer(sample_size, "sample_size", 1)
        sample = (random_state or np.random).permutation(space.n_rows)[:size]
        labels = check_labels(labels, space.n_rows)[sample]
        if space.metric in _FITTED_METRICS:
            # As in scikit-learn, the variances or the covariance come from the sampled rows.
            space = _make_space(as_matrix(X, sparse=True)[sample], metric, kwds)
        else:
            space = space.take(sample)
    return float(compute_silhouette_values(space, labels).mean())


def calinski_harabasz_score(X: Any, labels: ArrayLike) -> float:
    """Compute the ratio of between-cluster to within-cluster variance; higher is better.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)

    Returns
    -------
    float
        As in scikit-learn, it is 1 if every row lies on its cluster's center.

    Examples
    --------
    >>> calinski_harabasz_score([[0], [1], [10], [11]], [0, 0, 1, 1])
    200.0
    """
    statistics = _measure_clusters(X, labels)
    return (
        spread.compute_calinski_harabasz(statistics) if statistics.within_by_cluster.any() else 1.0
    )


def davies_bouldin_score(X: Any, labels: ArrayLike) -> float:
    """Compute the mean similarity of each cluster to its most similar one; lower is better.

    Two clusters' similarity is the sum of their mean radii over the distance between their centers.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)

    Returns
    -------
    float

    Examples
    --------
    >>> davies_bouldin_score([[0], [1], [10], [11]], [0, 0, 1, 1])
    0.1
    """
    return spread.compute_davies_bouldin(_measure_clusters(X, labels, with_radii=True))


def mixed_f_score(X: Any, labels: ArrayLike) -> float:
    """Compute the harmonic mean of the features' one-way ANOVA F; higher is better.

    It is high only if the clusters differ in every feature, and it does not depend on the
    features' units. Features that are constant, or vary only by rounding error, are left out.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,)

    Returns
    -------
    float

    Examples
    --------
    >>> round(mixed_f_score([[0, 0], [1, 2], [10, 4], [11, 6]], [0, 0, 1, 1]), 2)
    15.38
    """
    X = as_matrix(X, sparse=True)
    return spread.compute_mixed_f(_measure_clusters(X, labels), find_constant_columns(X))


def gower_distances(X: Any, *, weights: ArrayLike | None = None, asymmetric: Any = ()) -> Array:
    """Compute the square matrix of Gower distances between the rows of a table of mixed types.

    Parameters
    ----------
    X : DataFrame or array-like of shape (n_samples, n_features)
        Numbers, booleans, categories, text and dates, with or without missing values.
    weights : array-like of shape (n_features,), optional
        The weight of each column.
    asymmetric : sequence of column names, optional
        Boolean columns that do not count for a pair in which both are false.

    Returns
    -------
    ndarray of shape (n_samples, n_samples)

    Examples
    --------
    >>> gower_distances([[1, "red"], [3, "red"], [5, "blue"]])[0]
    array([0.  , 0.25, 1.  ])
    """
    return build_space(X, "gower", weights=weights, asymmetric=asymmetric).compute_square()


def _make_space(X: Any, metric: Any, params: dict[str, Any]) -> Space:
    params.pop("n_jobs", None)  # scikit-learn takes it here; threads follow config_context
    metric = canonicalize_metric(metric)
    if metric == "cosine" and not params:
        params["keep_zero_rows"] = True
    if is_sparse(X) and metric == "precomputed":
        require_memory(8 * X.shape[0] * X.shape[1], "A dense copy of X")
        X = check_rows(X).data.toarray()
    return build_space(X, metric, **params)


def _measure_clusters(X: Any, labels: ArrayLike, *, with_radii: bool = False) -> spread.Spread:
    rows = check_rows(X)
    require_comparable(Shard(rows))
    rows, clusters = Rows(rows.data, np.float64, rows.scale), check_clusters(labels, len(rows))
    return spread.measure_spread(rows, clusters, with_radii=with_radii, keep_sparse=True)
