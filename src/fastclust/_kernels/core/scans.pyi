from typing import Any

from numpy.typing import NDArray

def find_max_abs(values: NDArray[Any]) -> float: ...
def is_canonical(
    indptr: NDArray[Any], indices: NDArray[Any], n_rows: int, n_features: int
) -> bool: ...
