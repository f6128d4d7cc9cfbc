from collections.abc import Sequence

from fastclust._runtime.arrays import Array

def split_nodes(
    points: Sequence[Array],
    order: Sequence[Array],
    keys: Array,
    bounds: Array,
    depth: int,
    level: int,
    last_level: int,
    index: int,
) -> None: ...
