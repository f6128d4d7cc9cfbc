from fastclust._kernels.common.rows import Rows
from fastclust._runtime.arrays import Array

TRIALS_AT_ONCE: int

class Seeder:
    def __init__(self, rows: Rows, weights: Array | float, sparse: bool) -> None: ...
    def add_seeds(self, seeds: Array, draws: Array) -> None: ...
