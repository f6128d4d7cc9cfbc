from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

TYPE_CODES: dict[np.dtype[Any], int]

class Rows:
    data: Any
    dtype: np.dtype[Any]
    row_scales: NDArray[np.float64] | None
    n_features: int
    scale: float
    is_sparse: bool
    def __init__(
        self,
        data: Any,
        dtype: DTypeLike,
        scale: float = 1,
        row_scales: NDArray[np.float64] | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    def read(self, start: int, stop: int) -> NDArray[Any]: ...
    def take(self, row_indices: ArrayLike, out: NDArray[Any] | None = None) -> NDArray[Any]: ...
