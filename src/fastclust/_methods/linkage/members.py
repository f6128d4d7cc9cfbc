"""Linkage methods that need the distances between all members, from rows.

The first merges come from the rows' neighbor lists, so the matrix is one of clusters, not rows.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement, islice

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.linkage import contraction, nn_chain
from fastclust._kernels.neighbors import brute_force_knn
from fastclust._methods.distances.space import split_range
from fastclust._methods.linkage.matrix import (
    LIST_LENGTH,
    MAX_MEMBERS,
    MAX_REMAINING_FRACTION,
    Contraction,
    contract_forest,
    link_matrix,
    require_matrix_memory,
)
from fastclust._methods.linkage.merges import LinkageMethod, Merges
from fastclust._methods.neighbors.block_pairs import run_block_pairs
from fastclust._methods.neighbors.bounded_lists import NeighborLists
from fastclust._methods.neighbors.row_search import EUCLIDEAN, Points, RowSearch
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import fits_in_memory, get_memory_limit
from fastclust._runtime.progress import Advance
from fastclust._runtime.threads import run_tasks

_TARGET_FRACTION = 0.6  # of the rows; below a quarter of the memory of two full matrices
_MIN_TARGET_CLUSTERS = 600
_STALLED_FRACTION = 0.99  # of the clusters, left by a round that is not worth repeating
_PILOT_ROWS = 2000
_PILOT_EXPONENT = 0.8  # below 1, because a sample contracts faster than all rows do

BlockFiller = Callable[[Array, slice, slice], None]


def require_contracted_memory(points: Points, method: LinkageMethod, sizes: Array) -> None:
    """Raise before any long work if the matrix of `link_by_member_chains` is unlikely to fit.

    Two rounds of merges on a sample show by what fraction the rows can be contracted.
    """
    n = len(sizes)
    if n <= _PILOT_ROWS or fits_in_memory(4 * n**2):
        return
    sample = np.random.default_rng(0).permutation(n)[:_PILOT_ROWS]
    search = RowSearch(points._replace(rows=points.rows[sample]))
    rounds = _contract_repeatedly(
        search, points.metric, method, np.ones(len(sample)), lambda _: None
    )
    fraction = min(len(clusters.ids) for _, clusters in islice(rounds, 2)) / len(sample)
    require_matrix_memory(n * fraction**_PILOT_EXPONENT, method)


def _contract_repeatedly(
    search: RowSearch, metric: int, method: LinkageMethod, sizes: Array, advance: Advance
) -> Iterator[tuple[nn_chain.ClusterForest, Contraction]]:
    """Yield the clusters after each round of neighbor search and reciprocal merges."""
    lists = NeighborLists(len(sizes), LIST_LENGTH)
    search.fill_bounds(lists, search.all_indices, search.all_indices)
    if metric == EUCLIDEAN:
        np.sqrt(lists.lower_bounds, out=lists.lower_bounds)
        lists.set_unlisted_bounds(slice(None))
    forest = nn_chain.ClusterForest(lists, method.code, sizes)
    forest.use_rows(search.rows, metric, search.p, MAX_MEMBERS)
    while True:
        clusters = contract_forest(forest, advance)
        yield forest, clusters
        if len(clusters.ids) == 1:
            return
        _refill_lists(
            lists, clusters.ids, *_make_block_filler(search, metric, method, forest, clusters)
        )


def link_by_member_chains(
    search: RowSearch, metric: int, method: LinkageMethod, sizes: Array, advance: Advance
) -> Merges:
    """Run complete, average or weighted linkage on the rows of `search` under `metric`."""
    n_before = len(sizes)
    target = max(_TARGET_FRACTION * n_before, _MIN_TARGET_CLUSTERS)
    if not fits_in_memory(8 * target**2):
        target = (get_memory_limit() / 8) ** 0.5
    rounds = _contract_repeatedly(search, metric, method, sizes, advance)
    # If a few hubs are the neighbors of all rows, a round merges few clusters.
    while True:
        forest, clusters = next(rounds)
        m = len(clusters.ids)
        max_fraction = MAX_REMAINING_FRACTION if fits_in_memory(4 * m**2) else _STALLED_FRACTION
        if m <= max(target, 1) or m > max_fraction * n_before:
            break
        n_before = m
    if m == 1:
        return clusters.merges

    require_matrix_memory(m, method)
    matrix = np.zeros(m * (m - 1) // 2)
    fill, block_size = _make_block_filler(search, metric, method, forest, clusters)
    blocks = list(combinations_with_replacement(split_range(m, block_size), 2))
    run_tasks(lambda block: fill(matrix, *block), blocks)
    remaining = link_matrix(matrix, method, forest.sizes[clusters.ids], 0, True, advance)
    return clusters.merges.concatenate(remaining.map_ids(clusters.ids))


def _make_block_filler(
    search: RowSearch,
    metric: int,
    method: LinkageMethod,
    forest: nn_chain.ClusterForest,
    clusters: Contraction,
) -> tuple[BlockFiller, int]:
    """Return a function that computes a block of distances between `clusters`, and its size."""
    n, m = len(search.rows), len(clusters.ids)
    source = search.rows, Rows(search.rows, np.float64), metric, search.p
    membership = clusters.members, clusters.starts, clusters.labels[clusters.members]
    weights = forest.member_weights[clusters.members]
    fill = partial(
        contraction.contract_rows, *source, *membership, weights, method.name == "complete"
    )
    return fill, math.ceil(_compute_block_size(n, search.pair_work) * m / n)


def _compute_block_size(n: int, pair_work: float) -> int:
    min_size = max(math.sqrt(2**22 / pair_work), 48)
    return math.ceil(min(math.sqrt(2**27 / pair_work), max(n / 16, min_size), 1024))


def _refill_lists(lists: NeighborLists, ids: Array, fill: BlockFiller, block_size: int) -> None:
    """Refill the `lists` of clusters `ids` from temporary blocks of distances."""

    def scan_block(rows: slice, columns: slice) -> None:
        block = np.zeros((rows.stop - rows.start, columns.stop - columns.start))
        fill(block, rows, columns)
        brute_force_knn.scan_matrix(lists, ids, block, 0, rows, columns)

    lists.clear(ids)
    run_block_pairs(scan_block, len(ids), max(block_size, 2))
    lists.set_unlisted_bounds(ids)
