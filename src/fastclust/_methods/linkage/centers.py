"""Linkage methods whose distances follow from the cluster centers, so that no matrix is needed."""

from functools import partial

import numpy as np

from fastclust._kernels.linkage import center_linkage, nn_chain, triangle
from fastclust._methods.linkage.matrix import get_merges, link_matrix
from fastclust._methods.linkage.merges import LinkageMethod, Merges
from fastclust._methods.neighbors.bounded_lists import NeighborLists
from fastclust._methods.neighbors.row_search import RowSearch, estimate_median
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import Advance
from fastclust._runtime.threads import run_blocks

_SEARCHES_PER_SWEEP = 16
_SEARCHES_PER_MERGE = 4
_STALLED_FRACTION = 1 / 128  # of the clusters; a sweep that searches fewer is stalled
_MAX_FINAL_MATRIX_WORK = 2**23  # the last clusters are faster to merge with a matrix


def link_by_center_chains(
    search: RowSearch, method: LinkageMethod, sizes: Array, advance: Advance
) -> Merges:
    """Run Ward's method, or average or weighted linkage of squared Euclidean distances.

    Each sweep follows nearest-neighbor chains (Murtagh, 1983) from every cluster until a list is
    inconclusive; those lists are then refilled in one batch. The first chain always advances, so
    there are O(n) sweeps. The other chains get searches in proportion to the merges made.
    """
    n = len(sizes)
    # Longer lists save searches, which are cheap in a k-d tree or among few rows.
    length = 8 if search.order is not None or n < 4000 else 16
    lists = NeighborLists(n, length, sizes if method.name == "ward" else None)
    forest = nn_chain.ClusterForest(lists, method.code, sizes)
    forest.use_centers(search.rows)
    active = unresolved = search.all_indices
    is_active, search_budget, n_stalled = np.ones(n, bool), n, 0
    while True:
        _refill_lists(search, lists, forest, unresolved, active)
        first_merge = forest.n_merges
        # In a stalled sweep most chains are blocked by a hub, which may have moved away from them
        # as it grew. Checking that costs one distance per cluster, so it backs off exponentially.
        n_stalled = n_stalled + 1 if len(unresolved) < _STALLED_FRACTION * len(active) else 0
        lazy = n_stalled.bit_count() != 1
        max_searches = min(search_budget + _SEARCHES_PER_SWEEP, len(active))
        unresolved = np.sort(forest.follow_chains(active, max_searches, advance, lazy))
        targets, sources = forest.pairs[first_merge : forest.n_merges].T
        search_budget = max(search_budget - len(unresolved), 0) + _SEARCHES_PER_MERGE * len(sources)
        is_active[sources] = False
        active = active[is_active[active]]
        if len(active) ** 2 * (search.n_features + 32) <= _MAX_FINAL_MATRIX_WORK:
            break
        has_moved = np.zeros(n, bool)
        has_moved[targets] = True
        search.update_centers(forest.offsets, forest.offset_indices, active[has_moved[active]])
    m = len(active)
    if m == 1:
        return get_merges(forest)
    matrix = np.empty(m * (m - 1) // 2)
    source = forest, search.rows, lists.variances, active
    fill = partial(triangle.fill_center_distances, *source, matrix)
    run_blocks(fill, m, m * (search.n_features + 16))
    remaining = link_matrix(matrix, method, forest.sizes[active], 0, True, advance)
    return get_merges(forest).concatenate(remaining.map_ids(active))


def _refill_lists(
    search: RowSearch,
    lists: NeighborLists,
    forest: nn_chain.ClusterForest,
    queries: Array,
    active: Array,
) -> None:
    """Find the nearest `active` cluster of `queries`, in float64 where float32 is inconclusive."""

    def resolve_nearest(clusters: Array, trusted: bool) -> Array:
        parts = run_blocks(
            lambda start, stop: forest.resolve_nearest(clusters[start:stop], trusted),
            len(clusters),
            32 * (search.n_features + 8),
        )
        return np.concatenate(parts)

    unresolved = resolve_nearest(queries, search.fill_bounds(lists, queries, active))
    if len(unresolved):
        if 2 * len(unresolved) > max(len(queries), 64):
            search.uses_float32 = False
        search.fill_bounds(lists, unresolved, active, precise=True)
        resolve_nearest(unresolved, True)


def link_quantized_centers(
    search: RowSearch, method: LinkageMethod, sizes: Array, advance: Advance
) -> Merges:
    """Run centroid or median linkage on the rows of `search`, which have the initial `sizes`."""
    rows, lists = search.rows, NeighborLists(len(sizes), 2)
    search.fill_distances(lists, search.all_indices)
    unresolved = np.flatnonzero(lists.lower_bounds[:, 0] > lists.unlisted_bounds)
    if len(unresolved):
        search.fill_distances(lists, unresolved, precise=True)
    origin = estimate_median(rows)
    norms = np.sort(np.linalg.norm(rows[:: 1 + len(rows) // 512] - origin, axis=1))
    radius = max(1.5 * norms[-1 - len(norms) // 100], 1e-150)
    nearest = lists.ids[:, 0], lists.lower_bounds[:, 0]
    centers = center_linkage.QuantizedCenters(method.code, sizes, rows, *nearest, origin, radius)
    return Merges(*centers.merge_closest(advance))
