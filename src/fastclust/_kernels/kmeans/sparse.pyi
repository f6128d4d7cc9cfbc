from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

LANE_BYTES: int

def transpose_centers(centers: Array, columns: Array, start: int, stop: int) -> None: ...
def assign(
    rows: Rows,
    centers: Array,
    columns: Array,
    norms: Array,
    labels: Array,
    margins: Array | None,
    decrements: Array | None,
    start: int,
    stop: int,
) -> None: ...
def write_distances(
    rows: Rows, centers: Array, columns: Array, norms: Array, out: Array, start: int, stop: int
) -> None: ...
def write_assigned_distances(
    rows: Rows, centers: Array, norms: Array, labels: Array, out: Array, start: int
) -> None: ...
def write_squared_norms(centers: Array, out: Array) -> None: ...
