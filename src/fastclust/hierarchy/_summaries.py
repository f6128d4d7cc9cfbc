"""Statistics and other representations of a linkage matrix."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import ClusterNode

from fastclust._methods.trees.build import check_leaf_distances
from fastclust._methods.trees.heights import (
    compute_cophenetic_distances,
    compute_correlation,
    compute_inconsistency,
)
from fastclust._methods.trees.nodes import read_tree
from fastclust._runtime.arrays import Array
from fastclust._runtime.options import check_number


def cophenet(Z: Any, Y: Any = None) -> Any:
    """Return the height at which each pair of rows first shares a cluster, as a condensed matrix.

    Parameters
    ----------
    Z : array-like of shape (n - 1, 4)
        A linkage matrix.
    Y : array-like of shape (n(n-1)/2,), optional
        The rows' own distances. With them, the result is a pair: their correlation with the
        heights, and the heights.

    Examples
    --------
    >>> cophenet([[0, 1, 1, 2], [2, 3, 4, 3]])
    array([1., 4., 4.])
    """
    tree = read_tree(Z)
    if Y is None:
        return compute_cophenetic_distances(tree)
    Y = check_leaf_distances(Y, "Y", tree.n_leaves)
    distances = compute_cophenetic_distances(tree)
    return np.float64(compute_correlation(Y, distances)), distances


def inconsistent(Z: Any, d: int = 2) -> Array:
    """Compare each merge's height with the heights in the top `d` levels of its subtree.

    Returns
    -------
    ndarray of shape (n - 1, 4)
        The mean, standard deviation and number of those heights, its own included, and by how
        many deviations its own exceeds the mean.

    Examples
    --------
    >>> inconsistent([[0, 1, 1, 2], [2, 3, 4, 3]])[1].round(2).tolist()
    [2.5, 2.12, 2.0, 0.71]
    """
    return compute_inconsistency(read_tree(Z), check_depth(d, "d"))


def leaves_list(Z: Any) -> Array:
    """Return the leaves of `Z` from left to right.

    Examples
    --------
    >>> leaves_list([[0, 1, 1, 2], [2, 3, 4, 3]])
    array([2, 0, 1], dtype=int32)
    """
    return read_tree(Z).compute_leaf_order().astype(np.int32)


def maxdists(Z: Any) -> Array:
    """Return, for each merge of `Z`, the maximum height in its subtree.

    Examples
    --------
    >>> maxdists([[0, 1, 2, 2], [2, 3, 1.8, 3]])
    array([2., 2.])
    """
    tree = read_tree(Z)
    return tree.compute_subtree_maxima(tree.heights)


def to_tree(Z: Any, rd: bool = False) -> Any:
    """Return the root `ClusterNode` of `Z` and, with `rd`, also the list of all nodes by id.

    Examples
    --------
    >>> to_tree([[0, 1, 1, 2], [2, 3, 4, 3]]).pre_order()
    [2, 0, 1]
    """
    tree = read_tree(Z)
    n = tree.n_leaves
    is_incorrect = np.asarray(Z)[:, 3] != tree.sizes[n:]
    if is_incorrect.any():
        raise ValueError(f"Corrupt matrix Z. The count Z[{is_incorrect.argmax()},3] is incorrect.")
    nodes = list(map(ClusterNode, range(n)))
    for left, right, height in zip(*tree.children.T.tolist(), tree.heights.tolist(), strict=True):
        nodes.append(ClusterNode(len(nodes), nodes[left], nodes[right], height))
    return (nodes[-1], nodes) if rd else nodes[-1]


def check_depth(depth: Any, name: str) -> int:
    if not check_number(depth, name, 0).is_integer():
        raise ValueError(f"{name} must be a nonnegative integer value. Got {depth!r}.")
    return int(depth)
