"""A balanced k-d tree in plain arrays (Friedman, Bentley and Finkel, 1977)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fastclust._kernels.neighbors import kdtree
from fastclust._runtime.arrays import Array
from fastclust._runtime.threads import run_tasks

_SUBTREE_ROWS = 2**13  # one task builds a whole subtree of this size, within the cache


@dataclass(frozen=True)
class KDTree:
    """A complete binary tree: node i has the children 2i + 1 and 2i + 2, and the leaves come last.

    Leaf j holds `points[starts[j]:starts[j + 1]]`, and `points` is `X[order]` in float64.
    `bounds[i]` is the minimum and the maximum corner of node i's points.
    """

    points: Array
    order: Array
    bounds: Array
    starts: Array


def build_kdtree(X: Array, leaf_size: int = 32) -> KDTree:
    """Split finite `X` at the median of the widest side, into leaves of at most `leaf_size`."""
    n_rows, n_features = X.shape
    depth = ((n_rows - 1) // max(leaf_size, 2)).bit_length()
    points = [np.empty((n_rows, n_features)) for _ in range(2)]
    order = [np.arange(n_rows) for _ in range(2)]
    points[depth % 2][...] = X
    bounds = np.empty((2 ** (depth + 1) - 1, 2, n_features))
    split = partial(kdtree.split_nodes, points, order, np.empty((2, n_rows)), bounds, depth)
    top = min((n_rows // _SUBTREE_ROWS).bit_length(), depth)
    for level in range(top + 1):
        run_tasks(partial(split, level, depth if level == top else level), range(2**level))
    return KDTree(points[0], order[0], bounds, np.arange(2**depth + 1) * n_rows >> depth)
