"""The minimum spanning tree of dense rows, by Borůvka's algorithm (1926) on neighbor lists."""

import numpy as np

from fastclust._kernels.neighbors import spanning_tree
from fastclust._methods.neighbors.bounded_lists import NeighborLists
from fastclust._methods.neighbors.row_search import RowSearch
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import Advance
from fastclust._runtime.threads import partition_rows, run_blocks, run_tasks

_SAMPLE_STEP = 64
_LIST_WORK = 128  # of reading one row's list


def build_spanning_tree(search: RowSearch, advance: Advance) -> tuple[Array, Array]:
    """Return the edges (n - 1, 2), which index `search.rows`, and their lengths under its metric.

    Each round joins every group except the largest to its nearest, which halves their number.
    """
    all_indices, n = search.all_indices, len(search.rows)
    # Longer lists save later searches but slow the first, though only slightly in two dimensions.
    lists = NeighborLists(n, 12 if search.order is None else 8 if search.n_features <= 2 else 6)
    tree = np.empty((n - 1, 2), np.int32), np.empty(n - 1)
    cursors, counts = np.zeros(n, np.uint8), np.ones(n, np.int32)
    search.fill_distances(lists, all_indices)
    while len(counts) > 1:
        lengths, edges = np.full(len(counts), np.inf), np.empty((len(counts), 2), np.int32)
        lengths[counts.argmax()] = -1
        _update_shortest_edges(lists, all_indices, cursors, lengths, edges)
        unresolved = all_indices
        # A sample of the unresolved rows finds short edges, which bound the search for the rest.
        for step, precise in ((_SAMPLE_STEP, False), (1, False), (1, True)):
            unresolved = _find_unresolved_rows(lists, unresolved, lengths)
            if not len(unresolved):
                break
            if len(unresolved) >= step**2:
                queries = unresolved[::step].copy()
                search.fill_distances(lists, queries, precise, lengths)
                cursors[queries] = 0
                spanning_tree.update_shortest_edges(lists, queries, 0, cursors, lengths, edges)
        counts = spanning_tree.merge_groups(lists.groups, lengths, edges, counts, *tree)
        advance(len(lengths) - len(counts))
    return tree


def _update_shortest_edges(lists: NeighborLists, rows: Array, *state: Array) -> None:
    update = spanning_tree.update_shortest_edges
    blocks = partition_rows(len(rows), _LIST_WORK)
    if len(blocks) > 1:
        # A task owns the groups whose first row is in its block; their ids are consecutive.
        last_groups = np.maximum.reduceat(lists.groups, [block.start for block in blocks])
        first_groups = [0, *(np.maximum.accumulate(last_groups) + 1).tolist()]
        deferred = run_tasks(
            lambda i: update(lists, rows[blocks[i]], first_groups[i], *state), range(len(blocks))
        )
        rows = np.concatenate(deferred)
    update(lists, rows, 0, *state)


def _find_unresolved_rows(lists: NeighborLists, rows: Array, lengths: Array) -> Array:
    parts = run_blocks(
        lambda a, b: spanning_tree.find_unresolved_rows(lists, rows[a:b], lengths), len(rows), 32
    )
    return np.concatenate(parts) if len(parts) > 1 else parts[0]
