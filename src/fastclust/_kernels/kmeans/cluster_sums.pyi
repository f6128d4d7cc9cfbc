from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

class ClusterSums:
    def __init__(
        self,
        rows: Rows,
        weights: Array | None,
        labels: Array,
        centers: Array,
        n_blocks: int,
        sparse: bool,
    ) -> None: ...
    def update_block(self, block: int) -> None: ...
    def write_statistics(
        self, centers: Array, means: Array, table: Array, start: int, stop: int
    ) -> tuple[int, int, float]: ...
    def reset_clusters(self, mask: Array, means: Array) -> None: ...
