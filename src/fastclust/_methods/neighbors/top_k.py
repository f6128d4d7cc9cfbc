"""The result of a k-nearest-neighbor search, and the top-k lists that its tasks fill."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from fastclust._kernels.neighbors import brute_force_knn
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory

# An approximate search is calibrated to this recall on this many queries.
TARGET_RECALL, CALIBRATION_QUERIES = 0.98, 384


@dataclass(frozen=True)
class Neighbors:
    """One row per query, nearest first: int32 row indices and float64 distances."""

    indices: Array
    distances: Array

    @classmethod
    def allocate(cls, n_queries: int, k: int) -> Self:
        description = f"A list of {k:,} neighbors for each of {n_queries:,} rows"
        require_memory(12 * n_queries * k, description, "Lower n_neighbors.")
        return cls(np.empty((n_queries, k), np.int32), np.empty((n_queries, k)))

    def store_lists(self, queries: Array, lists: tuple[Array, Array]) -> None:
        """Copy the top-k `lists` of `queries`. Lists of length k + 1 lose the query itself."""
        brute_force_knn.store_lists(*lists, queries, self.distances, self.indices)


def create_lists(n_queries: int, k: int, dtype: DTypeLike) -> tuple[Array, Array]:
    """Return the distances and row indices of `n_queries` empty top-`k` lists."""
    return np.full((n_queries, k), np.inf, dtype), np.full((n_queries, k), 2**31 - 1, np.int32)
