"""Short neighbor lists with a lower bound on the distance to every unlisted cluster."""

from functools import partial

import numpy as np

from fastclust._kernels.neighbors import brute_force_knn
from fastclust._methods.neighbors.block_pairs import run_block_pairs
from fastclust._runtime.arrays import Array


class NeighborLists:
    """For each of `n` clusters, lower bounds on its distances to clusters outside its group.

    The distance from a to c is at least the minimum of `unlisted_bounds[a]` and of those
    `lower_bounds[a]` whose `ids[a]` are part of c. Merges under a reducible linkage method preserve
    this invariant without any update. Empty entries have the id -1.

    A search converts a distance d to (d + variances[a] + variances[b]) / (h[a] + h[b]), where h is
    `half_inverse_sizes`. For a squared distance d between centers, this is Ward's cost with
    h = 1 / (2 size) and zero variances, or the mean squared distance between members with h = 1/2.
    """

    def __init__(self, n: int, length: int, ward_sizes: Array | None = None) -> None:
        self.ids = np.empty((n, length), np.int32)
        self.lower_bounds = np.empty((n, length))
        self.unlisted_bounds = np.empty(n)
        self.groups = np.arange(n, dtype=np.int32)
        self.variances = np.zeros(n)
        self.half_inverse_sizes = np.full(n, 0.5) if ward_sizes is None else 0.5 / ward_sizes

    def clear(self, clusters: Array | slice) -> None:
        self.ids[clusters], self.lower_bounds[clusters] = -1, np.inf

    def set_unlisted_bounds(self, clusters: Array | slice) -> None:
        """Bound the unlisted distances of `clusters` by their last entries, after a search."""
        self.unlisted_bounds[clusters] = self.lower_bounds[clusters, -1]

    def fill_from_matrix(self, matrix: Array, square_scale: float) -> None:
        """Fill all lists in one pass over the condensed `matrix`; see `scan_matrix`."""
        n = len(self.ids)
        self.clear(slice(None))
        scan = partial(brute_force_knn.scan_matrix, self, np.arange(n), matrix, square_scale)
        run_block_pairs(scan, n, min(max(n // 8, 512), 4096))
        self.set_unlisted_bounds(slice(None))
