from fastclust._runtime.arrays import Array

def select_spanning_edges(endpoints: Array, n: int) -> Array: ...

class EdgeMerger:
    def __init__(
        self,
        endpoints: Array,
        lengths: Array,
        sizes: Array,
        average: bool,
        pairs: Array,
        heights: Array,
    ) -> None: ...
    def is_done(self) -> bool: ...
    def advance(self) -> int: ...

class WardMerger:
    def __init__(
        self,
        indptr: Array,
        indices: Array,
        sums: Array,
        sizes: Array,
        pairs: Array,
        heights: Array,
    ) -> None: ...
    def is_done(self) -> bool: ...
    def advance(self) -> int: ...
