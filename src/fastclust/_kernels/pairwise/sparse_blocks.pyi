from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def fill_distances(
    points: Rows,
    rows: Array,
    others: Rows,
    columns: Array,
    squared: bool,
    take_root: bool,
    out: Array,
) -> None: ...
