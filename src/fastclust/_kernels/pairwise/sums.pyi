from fastclust._runtime.arrays import Array

def add_row_sums(block: Array, out: Array) -> None: ...
def add_block(
    block: Array, first_row: int, first_column: int, codes: Array, bounds: Array, state: Array
) -> None: ...
def add_full_rows(
    strip: Array,
    first_row: int,
    codes: Array,
    orders: Array,
    bounds: Array,
    cluster_weights: Array,
    weights: Array | None,
    min_distance: float,
    states: Array,
) -> None: ...
