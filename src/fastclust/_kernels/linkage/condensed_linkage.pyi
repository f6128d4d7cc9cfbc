from collections.abc import Callable

from fastclust._runtime.arrays import Array

class MatrixClusters:
    pairs: Array
    heights: Array
    def __init__(
        self, method: int, sizes: Array, matrix: Array, square_scale: float, cache_size: int
    ) -> None: ...
    def follow_chain(self, advance: Callable[[int], object]) -> None: ...
    def merge_closest(self, advance: Callable[[int], object]) -> None: ...
