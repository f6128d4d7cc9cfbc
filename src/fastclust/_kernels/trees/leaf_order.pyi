from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]

def fill_merges(cells: _Array, bounds: _Array, start: int, stop: int) -> None: ...
def place_distances(
    condensed: _Array, scale: float, positions: _Array, cells: _Array, start: int, stop: int
) -> None: ...
def trace_back(
    cells: _Array, bounds: _Array, children: _Array, first: int, last: int
) -> _Array: ...
