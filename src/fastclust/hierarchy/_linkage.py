"""Tree construction and optimal leaf ordering."""

import warnings
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import ClusterWarning

from fastclust._methods.distances import METRICS, Space, canonicalize_metric
from fastclust._methods.linkage import count_rows
from fastclust._methods.trees import METHODS, build_tree
from fastclust._methods.trees.build import build_tree_space, check_leaf_distances
from fastclust._methods.trees.nodes import read_tree
from fastclust._methods.trees.ordering import find_optimal_swaps, require_ordering_memory
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_numbers, check_shape
from fastclust._runtime.options import check_choice

# The test of `degree` excludes cosine, whose parameter is not one of SciPy's.
_EXTRA_ARGUMENTS = {
    name: spec.parameter for name, spec in METRICS.items() if spec.parameter and spec.degree
}


def linkage(
    y: Any,
    method: str = "single",
    metric: Any = "euclidean",
    optimal_ordering: bool = False,
    *,
    sample_weight: Any = None,
    preserve_input: bool = True,
) -> Array:
    """Merge the two closest clusters until one is left.

    Parameters
    ----------
    y : array-like, CSR matrix or DataFrame
        A matrix of n rows, or their n(n-1)/2 distances in the order of `pdist`.
    method : str, default="single"
        The distance between clusters A and B:

        - ``"single"``, ``"complete"``, ``"average"``, ``"pairwise_median"``: the least, greatest,
          mean or median distance from a row of A to a row of B.
        - ``"weighted"``: the mean of B's distances to the two clusters that formed A.
        - ``"centroid"``: the distance between their means.
        - ``"median"``: the same, with each center midway between those of its two parts.
        - ``"ward"``: the distance between their means, times sqrt(2 |A| |B| / (|A| + |B|)).

        The last three take Euclidean distances only.
    metric : str or callable, default="euclidean"
        For rows: a metric of `pdist`, a function of two rows, or ``"gower"`` for a table of mixed
        types. With ``"precomputed"``, `y` is a symmetric matrix of distances.
    optimal_ordering : bool, default=False
        Whether to apply `optimal_leaf_ordering`.
    sample_weight : array-like of shape (n,), optional
        Positive starting cluster sizes, for Ward, average, centroid and pairwise median.
    preserve_input : bool, default=True
        False allows a vector of distances to be overwritten, which saves a copy.

    Returns
    -------
    Z : ndarray of shape (n - 1, 4)
        Merge i joins the nodes ``Z[i, 0]`` and ``Z[i, 1]``, at the distance ``Z[i, 2]``, into
        node n + i, which has ``Z[i, 3]`` rows. The nodes below n are the rows.

    Examples
    --------
    >>> linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    data = _read_input(y, check_choice(method, "method", METHODS), metric)
    if optimal_ordering:
        require_ordering_memory(data.n_rows if isinstance(data, Space) else count_rows(data, "y"))
    overwrite = not (preserve_input or optimal_ordering)
    Z = build_tree(data, method, sample_weight=sample_weight, overwrite=overwrite).linkage_matrix
    return _reorder_leaves(Z, data) if optimal_ordering else Z


def linkage_vector(
    X: Any, method: str = "single", metric: Any = "euclidean", extraarg: Any = None
) -> Array:
    """Call `linkage` on the rows of `X`, with the arguments of fastcluster's `linkage_vector`.

    `extraarg` is the power of ``"minkowski"``, the variances of ``"seuclidean"`` or the inverse
    covariance matrix of ``"mahalanobis"``.

    Examples
    --------
    >>> linkage_vector([[0, 0], [3, 4]], metric="minkowski", extraarg=1)
    array([[0., 1., 7., 2.]])
    """
    metric, metric_args = canonicalize_metric(metric), {}
    if extraarg is not None:
        if metric not in _EXTRA_ARGUMENTS:
            raise ValueError(f"extraarg is only for the metrics {', '.join(_EXTRA_ARGUMENTS)}.")
        metric_args[_EXTRA_ARGUMENTS[str(metric)]] = extraarg
    space = build_tree_space(X, check_choice(method, "method", METHODS), metric, **metric_args)
    return build_tree(space, method).linkage_matrix


def optimal_leaf_ordering(Z: Any, y: Any, metric: Any = "euclidean") -> Array:
    """Swap children to minimize the sum of the distances between adjacent leaves.

    It takes one n × n matrix, and at most O(n³) time.

    Parameters
    ----------
    Z : array-like of shape (n - 1, 4)
        A linkage matrix.
    y, metric
        The rows or their distances, as for `linkage`.

    Returns
    -------
    ndarray of shape (n - 1, 4)
        A copy of `Z` in which the first two columns of some rows are exchanged.

    Examples
    --------
    >>> X = [[0], [1], [-3]]
    >>> optimal_leaf_ordering(linkage(X), X)
    array([[0., 1., 1., 2.],
           [2., 3., 3., 3.]])
    """
    return _reorder_leaves(Z, _read_input(y, "single", metric))


def _reorder_leaves(Z: Any, data: Array | Space) -> Array:
    tree = read_tree(Z)
    if not isinstance(data, Space):
        data = check_leaf_distances(data, "y", tree.n_leaves)
    elif data.n_rows != tree.n_leaves:
        raise ValueError(f"y has {data.n_rows} rows, but Z has {tree.n_leaves} leaves.")
    is_swapped = find_optimal_swaps(tree, data)
    Z = np.array(Z, np.float64)
    Z[is_swapped, :2] = Z[is_swapped, 1::-1]
    return Z


def _read_input(y: Any, method: str, metric: Any) -> Array | Space:
    """Return `y` as an unvalidated condensed vector, or as the space of its rows."""
    shape = getattr(y, "shape", None)
    if shape is None and canonicalize_metric(metric) != "gower":
        y = as_numbers(y, "y")
        shape = y.shape
    is_vector = (np.ndim(y[:1]) if shape is None else len(shape)) == 1
    if is_vector and not getattr(getattr(y, "dtype", None), "names", None):  # records are a table
        return as_numbers(y, "y")
    space = build_tree_space(y, method, metric, "y")
    check_shape((space.n_rows, space.n_features), "y", min_rows=2)
    is_square = space.n_rows == space.n_features and space.metric not in ("precomputed", "gower")
    if is_square and _looks_like_distances(np.asarray(y)):
        warnings.warn(
            "The symmetric non-negative hollow observation matrix looks suspiciously like an "
            "uncondensed distance matrix. It is read as rows; for distances, pass "
            "metric='precomputed'.",
            ClusterWarning,
            stacklevel=3,
        )
    return space


def _looks_like_distances(matrix: Array) -> bool:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not np.allclose(matrix.diagonal(), 0):
        return False
    strips = (slice(start, start + 256) for start in range(0, len(matrix), 256))
    return all(
        matrix[rows].min() >= 0 and np.allclose(matrix[rows], matrix[:, rows].T) for rows in strips
    )


def single(y: Any) -> Array:
    """Return ``linkage(y, "single")``.

    >>> single([[0], [1], [5]])[:, 2].round(2).tolist()
    [1.0, 4.0]
    """
    return linkage(y, "single")


def complete(y: Any) -> Array:
    """Return ``linkage(y, "complete")``.

    >>> complete([[0], [1], [5]])[:, 2].round(2).tolist()
    [1.0, 5.0]
    """
    return linkage(y, "complete")


def average(y: Any) -> Array:
    """Return ``linkage(y, "average")``.

    >>> average([[0], [1], [5]])[:, 2].round(2).tolist()
    [1.0, 4.5]
    """
    return linkage(y, "average")


def weighted(y: Any) -> Array:
    """Return ``linkage(y, "weighted")``.

    >>> weighted([[0], [1], [5]])[:, 2].round(2).tolist()
    [1.0, 4.5]
    """
    return linkage(y, "weighted")


def centroid(y: Any) -> Array:
    """Return ``linkage(y, "centroid")``.

    >>> centroid([[0], [1], [5]])[:, 2].round(2).tolist()
    [1.0, 4.5]
    """
    return linkage(y, "centroid")


def median(y: Any) -> Array:
    """Return ``linkage(y, "median")``.

    >>> median([[0], [1], [5]])[:, 2].round(2).tolist()
    [1.0, 4.5]
    """
    return linkage(y, "median")


def ward(y: Any) -> Array:
    """Return ``linkage(y, "ward")``.

    >>> ward([[0], [1], [5]])[:, 2].round(2).tolist()
    [1.0, 5.2]
    """
    return linkage(y, "ward")
