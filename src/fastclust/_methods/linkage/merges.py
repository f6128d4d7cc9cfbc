"""The linkage methods, the merges that an algorithm returns, and their linkage matrix."""

from typing import NamedTuple

import numpy as np

from fastclust._kernels.linkage import numbering
from fastclust._runtime.arrays import Array


class LinkageMethod(NamedTuple):
    """The properties of a linkage method.

    Under a reducible method, a union is never nearer to a third cluster than both its parts were.
    Reciprocal nearest neighbors can then be merged in any order and sorted by height afterwards.
    """

    name: str
    code: int  # of the kernels' enum Method
    is_reducible: bool = True
    is_squared: bool = False  # whether it updates squared Euclidean distances


METHODS = {
    method.name: method
    for method in (
        LinkageMethod("single", 0),
        LinkageMethod("complete", 1),
        LinkageMethod("average", 2),
        LinkageMethod("weighted", 3),
        LinkageMethod("centroid", 4, is_reducible=False, is_squared=True),
        LinkageMethod("median", 5, is_reducible=False, is_squared=True),
        LinkageMethod("ward", 6, is_squared=True),
    )
}


class Merges(NamedTuple):
    """Merges, each after those that formed its clusters. A cluster's id is any of its rows."""

    pairs: Array
    heights: Array

    def map_ids(self, ids: Array) -> Merges:
        """Return these merges with each id i replaced by ids[i]."""
        return Merges(ids.astype(np.int32).take(self.pairs), self.heights)

    def concatenate(self, later: Merges) -> Merges:
        pairs = np.concatenate([self.pairs, later.pairs])
        return Merges(pairs, np.concatenate([self.heights, later.heights]))

    def to_linkage(self, method: LinkageMethod, squared: bool) -> Array:
        """Return SciPy's linkage matrix under `method`; `squared` describes the heights."""
        # Rounding must not sort a merge before those that formed its clusters.
        monotonic = method.is_reducible and method.name != "single"
        return numbering.build_linkage_matrix(
            self.pairs, self.heights, squared, monotonic, method.is_reducible
        )


def merges_to_linkage(pairs: Array, heights: Array) -> Array:
    """Return SciPy's linkage matrix for `pairs` of row indices and `heights`, in merge order."""
    return numbering.build_linkage_matrix(pairs.astype(np.int32), heights, False, False, False)


def find_merge_pairs(Z: Array, leaf_rows: Array) -> Array:
    """Return `pairs` for `merges_to_linkage` from a tree `Z` whose leaves are `leaf_rows`."""
    node_rows, children = leaf_rows.tolist(), Z[:, :2].astype(np.intp)
    for left in children[:, 0].tolist():
        node_rows.append(node_rows[left])
    return np.array(node_rows)[children]
