from collections.abc import Callable
from typing import Any

from fastclust._runtime.arrays import Array

class ClusterForest:
    sizes: Array
    member_weights: Array
    offsets: Array
    offset_indices: Array
    pairs: Array
    heights: Array
    n_merges: int
    def __init__(self, neighbors: Any, method: int, sizes: Array) -> None: ...
    def use_centers(self, rows: Array) -> None: ...
    def use_rows(self, rows: Array, metric: int, p: float, max_members: int) -> None: ...
    def use_matrix(self, matrix: Array, square_scale: float, max_members: int) -> None: ...
    def find_roots(self) -> Array: ...
    def resolve_nearest(self, queries: Array, trusted: bool) -> Array: ...
    def follow_chains(
        self,
        starts: Array,
        max_unresolved: int,
        advance: Callable[[int], object],
        lazy: bool = True,
    ) -> Array: ...
