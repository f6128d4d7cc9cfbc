from typing import Any

from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

def scan_rows(
    neighbors: Any,
    points: Array,
    rows: Rows,
    metric: int,
    p: float,
    distance_scale: float,
    queries: Array,
    targets: Array,
    symmetric: bool,
) -> None: ...
def scan_matrix(
    neighbors: Any, ids: Array, matrix: Array, square_scale: float, rows: slice, columns: slice
) -> None: ...
def write_positions(
    points: Array,
    rows: Array,
    offsets: Array | None,
    offset_indices: Array | None,
    clusters: Array,
    origin: Array,
    scale: float,
) -> None: ...
def subtract_rounding_error(
    neighbors: Any, points: Array, scale: float, queries: Array
) -> None: ...
def rerank_lists(neighbors: Any, rows: Array, metric: int, p: float, queries: Array) -> None: ...
def insert_block(
    block: Array, queries: Array, columns: Array, distances: Array, rows: Array
) -> None: ...
def store_lists(
    source_distances: Array, source_rows: Array, queries: Array, distances: Array, rows: Array
) -> None: ...
