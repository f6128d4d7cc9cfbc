from fastclust._runtime.arrays import Array

def compare_neighbor_lists(
    neighbors: Array,
    is_mutual: Array,
    shared_counts: Array | None,
    is_listed: Array,
    start: int,
    stop: int,
) -> None: ...
def count_reverse_edges(neighbors: Array, is_mutual: Array, counts: Array) -> None: ...
def write_edges(
    neighbors: Array,
    is_mutual: Array,
    list_weights: Array,
    weights: Array,
    indices: Array,
    indptr: Array,
    cursors: Array,
    start: int,
    stop: int,
) -> None: ...
def advance_bfs(
    weights: Array,
    indices: Array | None,
    indptr: Array,
    order: Array,
    components: Array,
    state: Array,
    n_steps: int,
) -> bool: ...
def permute_nodes(
    new_weights: Array,
    new_indices: Array,
    new_indptr: Array,
    weights: Array,
    indices: Array,
    indptr: Array,
    order: Array,
    new_ids: Array,
    factor: float,
    start: int,
    stop: int,
) -> None: ...
def compute_degrees(
    weights: Array,
    indices: Array | None,
    indptr: Array,
    degrees: Array,
    max_weights: Array,
    start: int,
    stop: int,
) -> None: ...
def seed_aggregates(
    weights: Array,
    indices: Array | None,
    indptr: Array,
    thresholds: Array,
    min_free_fraction: float,
    aggregates: Array,
    n_aggregates: int,
    start: int,
    stop: int,
) -> int: ...
def complete_aggregates(
    weights: Array,
    indices: Array | None,
    indptr: Array,
    seeded: Array,
    aggregates: Array,
    n_aggregates: int,
    start: int,
    stop: int,
) -> int: ...
def list_members(aggregates: Array, cursors: Array, members: Array) -> None: ...
def contract_graph(
    weights: Array,
    indices: Array | None,
    indptr: Array,
    aggregates: Array,
    members: Array,
    member_indptr: Array,
    sums: Array,
    new_weights: Array,
    new_indices: Array,
    lengths: Array,
    start: int,
    stop: int,
) -> int: ...
def compute_cut_weights(
    weights: Array,
    indices: Array,
    indptr: Array,
    labels: Array,
    cut_weights: Array,
    start: int,
    stop: int,
) -> None: ...
def move_nodes(
    weights: Array,
    indices: Array,
    indptr: Array,
    degrees: Array,
    labels: Array,
    cuts: Array,
    volumes: Array,
    nodes: Array,
    is_active: Array,
    cluster_weights: Array,
) -> None: ...
def compute_radii(distances: Array, ratios: Array, radii: Array, start: int, stop: int) -> None: ...
def link_neighbors(
    neighbors: Array, distances: Array, radii: Array, parents: Array, start: int, stop: int
) -> None: ...
