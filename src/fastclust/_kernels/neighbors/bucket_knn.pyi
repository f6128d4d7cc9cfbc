from typing import Any

from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def search_rows(
    neighbors: Any,
    points: Array,
    rows: Rows,
    metric: int,
    p: float,
    distance_scale: float,
    queries: Array,
    targets: Array,
) -> None: ...
