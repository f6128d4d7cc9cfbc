from collections.abc import Callable

from fastclust._runtime.arrays import Array

class Centers:
    def merge_closest(self, advance: Callable[[int], object]) -> tuple[Array, Array]: ...

class ExactCenters(Centers):
    def __init__(self, method: int, sizes: Array, rows: Array) -> None: ...

class QuantizedCenters(Centers):
    def __init__(
        self,
        method: int,
        sizes: Array,
        rows: Array,
        nearest: Array,
        min_distances: Array,
        origin: Array,
        radius: float,
    ) -> None: ...
