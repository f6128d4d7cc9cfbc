from fastclust._kernels.core.rows import Rows
from fastclust._kernels.linkage.nn_chain import ClusterForest
from fastclust._runtime.arrays import Array

def fill_columns(rows: Rows, metric: int, p: float, out: Array, left: int, right: int) -> None: ...
def fill_center_distances(
    forest: ClusterForest,
    rows: Array,
    variances: Array,
    active: Array,
    out: Array,
    top: int,
    bottom: int,
) -> None: ...
def copy_strip(strip: Array, out: Array, top: int) -> None: ...
def find_maximum(distances: Array, start: int, stop: int) -> float: ...
