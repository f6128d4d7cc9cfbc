from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def assign(
    rows: Rows,
    centers: Array,
    center_distances: Array,
    labels: Array,
    bins: Array,
    start: int,
    stop: int,
) -> None: ...
