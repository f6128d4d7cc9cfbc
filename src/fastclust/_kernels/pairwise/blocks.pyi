from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

RATIOS: dict[str, int]

def fill(points: Array, others: Rows, metric: int, p: float, out: Array) -> None: ...
def fill_ratios(
    points: Array,
    others: Rows,
    ratio: int,
    out: Array,
    weights: Array | None = None,
    presence_thresholds: Array | None = None,
) -> None: ...
def copy_transposed(source: Array, target: Array) -> None: ...
