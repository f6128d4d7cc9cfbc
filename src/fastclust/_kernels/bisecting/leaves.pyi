from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def summarize_pairs(pairs: Array) -> Array: ...
def assign_leaves(
    rows: Rows,
    pairs: Array,
    children: Array,
    summaries: Array | None,
    labels: Array,
    start: int,
    stop: int,
) -> None: ...
