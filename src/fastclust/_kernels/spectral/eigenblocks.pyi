from fastclust._runtime.arrays import Array

PANEL_SIZE: int

def get_block_multiple(itemsize: int) -> int: ...
def apply_sparse(
    out: Array,
    x: Array,
    rhs: Array | None,
    shifts: Array,
    damping: float,
    degrees: Array,
    masses: Array,
    weights: Array,
    indices: Array,
    indptr: Array,
    start: int,
    stop: int,
) -> None: ...
def filter_panels(
    x: Array,
    steps: Array,
    masses: Array,
    weights: Array,
    indices: Array,
    indptr: Array,
    start: int,
    stop: int,
) -> None: ...
def solve_banded(x: Array, factor: Array, panel: int) -> None: ...
def apply_dense(
    out: Array,
    x: Array,
    rhs: Array | None,
    shifts: Array,
    damping: float,
    degrees: Array,
    masses: Array,
    weights: Array,
    start: int,
    stop: int,
) -> None: ...
def relax_from_zero(
    out: Array,
    rhs: Array | None,
    shifts: Array,
    damping: float,
    degrees: Array,
    masses: Array,
    coarse: Array | None,
    aggregates: Array,
    start: int,
    stop: int,
) -> None: ...
def restrict_block(sums: Array, x: Array, aggregates: Array) -> None: ...
def add_inner_products(
    out: Array, left: Array, right: Array, masses: Array | None, start: int, stop: int
) -> None: ...
def combine_blocks(
    blocks: Array, coefficients: Array, first: int, start: int, stop: int
) -> None: ...
