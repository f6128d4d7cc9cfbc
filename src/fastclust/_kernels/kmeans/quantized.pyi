from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

PANEL_SIZE: int

class QuantizedCenters:
    def __init__(
        self, origin: Array, radius: float, order: Array, panels_per_group: int
    ) -> None: ...
    def set_centers(self, centers: Array, previous: Array) -> None: ...
    def assign(
        self,
        rows: Rows,
        centers: Array,
        labels: Array,
        upper_bounds: Array | None,
        lower_bounds: Array | None,
        center_bounds: Array | None,
        start: int,
        stop: int,
    ) -> None: ...
