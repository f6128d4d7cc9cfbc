from fastclust._runtime.arrays import Array

def get_tile_size() -> int: ...
def pack_tiles(
    X: Array,
    centers: Array,
    scale: float,
    members: Array,
    tile_lists: Array,
    tiles: Array,
    half_squares: Array,
    start: int,
    stop: int,
) -> None: ...
def search_lists(
    X: Array,
    centers: Array,
    scale: float,
    members: Array,
    list_starts: Array,
    tiles: Array,
    half_squares: Array,
    radii: Array,
    center_distances: Array,
    queries: Array,
    list_ids: Array,
    own_squares: Array,
    center_squares: Array,
    radius_factor: float,
    distances: Array,
    rows: Array,
) -> None: ...
