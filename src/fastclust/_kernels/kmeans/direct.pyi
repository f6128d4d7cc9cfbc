from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def has_column_major_layout(rows: Rows) -> bool: ...
def assign(
    rows: Rows,
    centers: Array,
    labels: Array,
    margins: Array | None,
    decrements: Array | None,
    start: int,
    stop: int,
) -> None: ...
