from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def find_buckets(distances: _Array, splitters: _Array, buckets: _Array, counts: _Array) -> None: ...
def deal_codes(
    buckets: _Array, n: int, start: int, stop: int, cursors: _Array, codes: _Array
) -> None: ...

class MedianSweep:
    n_merged: int
    def __init__(
        self, distances: _Array, n: int, weights: _Array | None, pairs: _Array, heights: _Array
    ) -> None: ...
    def sorted_edges(self, codes: _Array) -> _Array: ...
    def advance(self, sorted_edges: _Array) -> int: ...
