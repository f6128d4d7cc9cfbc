from fastclust._kernels.core.rows import Rows
from fastclust._runtime.arrays import Array

class SplitContext:
    def __init__(
        self,
        rows: Rows,
        weights: Array | None,
        sparse: bool,
        spherical: bool,
        by_distance: bool,
        n_init: int,
        adds_starts: bool,
        max_iter: int,
        tol: float,
    ) -> None: ...
    def make_root(self, seed: int) -> Cluster: ...
    def make_clusters(self, labels: Array, cluster_weights: Array, seed: int) -> list[Cluster]: ...

class Cluster:
    size: int
    weight: float
    is_finished: bool
    inertia: float
    gain: float
    converged: bool
    pair: Array
    children: tuple[Cluster, ...]
    @property
    def members(self) -> Array: ...
    def set_initial_pairs(self, pairs: list[Array]) -> None: ...

def advance_trials(trials: list[Cluster], visits: int) -> list[Cluster]: ...
