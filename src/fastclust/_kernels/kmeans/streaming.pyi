from typing import Any

from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def update_from_rows(
    rows: Rows,
    sparse: bool,
    weights: Array | None,
    order: Array,
    offsets: Array,
    centers: Array,
    center_weights: Array,
    residuals: Array | None,
    out: Array,
    costs: Array,
    start: int,
    stop: int,
) -> None: ...
def update_from_statistics(
    centers: Array,
    center_weights: Array,
    statistics: Any,
    weight_factor: float,
    spherical: bool,
    new_centers: Array,
    new_weights: Array,
) -> tuple[float, float, float]: ...
