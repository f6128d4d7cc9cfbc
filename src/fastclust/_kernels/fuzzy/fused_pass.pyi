from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastclust._kernels.core.rows import Rows

VECTOR_BYTES: int

class FuzzyKernel:
    origin: NDArray[np.float64] | None
    def __init__(
        self,
        centers: NDArray[np.float64],
        factor: NDArray[np.float64] | None,
        m: float,
        is_float32: bool,
        implementation: str,
    ) -> None: ...
    def compute_sums(
        self,
        rows: Rows,
        start: int,
        stop: int,
        weights: NDArray[np.float64] | None,
        weight_scale: float,
        memberships: Rows | None,
        log_domain: bool,
        with_sums: bool,
    ) -> tuple[NDArray[np.float64], float, float]: ...
    def write_outputs(
        self,
        rows: Rows,
        start: int,
        stop: int,
        labels: NDArray[np.int32] | None,
        memberships: NDArray[Any] | None,
        distances: NDArray[Any] | None,
        distance_scale: float,
    ) -> None: ...
    def measure_change(
        self,
        other: FuzzyKernel,
        rows: Rows,
        start: int,
        stop: int,
        weights: NDArray[np.float64] | None,
        threshold: float,
        squared: bool,
    ) -> float: ...
    def update_memberships(
        self,
        rows: Rows,
        start: int,
        stop: int,
        old: Rows | None,
        new: NDArray[np.float64],
        given_distances: Rows | None,
        distances: NDArray[np.float64] | None,
        distance_scale: float,
        with_sums: bool,
    ) -> tuple[NDArray[np.float64], float, float, float, float]: ...
