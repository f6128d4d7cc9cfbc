from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def contract_rows(
    points: Array,
    rows: Rows,
    metric: int,
    p: float,
    members: Array,
    starts: Array,
    labels: Array,
    weights: Array,
    use_max: bool,
    out: Array,
    clusters: slice,
    others: slice,
) -> None: ...
def contract_band(
    matrix: Array,
    square_scale: float,
    members: Array,
    starts: Array,
    labels: Array,
    weights: Array,
    use_max: bool,
    band: Array,
    top: int,
) -> None: ...
def add_band(
    band: Array, top: int, variances: Array, use_max: bool, out: Array, first: int, last: int
) -> None: ...
