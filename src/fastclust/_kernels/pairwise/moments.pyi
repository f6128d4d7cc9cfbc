from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def find_heaviest_rows(codes: Array, weights: Array | None, k: int) -> Array: ...
def sum_offsets(
    rows: Rows, start: int, stop: int, codes: Array, weights: Array | None, origins: Array
) -> Array: ...
def recenter_sums(origins: Array, sums: Array, sizes: Array) -> None: ...
def sum_between_squares(centers: Array, sizes: Array) -> Array: ...
def sum_distances(
    rows: Rows, start: int, stop: int, codes: Array, weights: Array | None, centers: Array
) -> Array: ...
def measure_sparse(
    values: Array,
    indices: Array,
    indptr: Array,
    n_features: int,
    order: Array,
    bounds: Array,
    weights: Array,
) -> tuple[Array, Array, Array, Array, Array]: ...
