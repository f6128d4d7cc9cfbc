"""k-nearest-neighbor search under any metric, from blocks of distances."""

import math
from functools import partial

import numpy as np

from fastclust._kernels.neighbors import brute_force_knn
from fastclust._kernels.pairwise import blocks
from fastclust._methods.distances import Space
from fastclust._methods.distances.space import split_range
from fastclust._methods.neighbors.block_pairs import schedule_pairs
from fastclust._methods.neighbors.top_k import (
    CALIBRATION_QUERIES,
    TARGET_RECALL,
    Neighbors,
    create_lists,
)
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import Advance

_MIN_SYMMETRIC_PAIR_WORK = 32
_MAX_PROBED_FRACTION = 0.4  # above this fraction of the rows, a full scan is faster


def search_blocks(space: Space, k: int, exact: bool, out: Neighbors, advance: Advance) -> None:
    """Write the `k` nearest rows for each row of `space` to `out`."""
    queries = np.arange(space.n_rows)
    lists = None if exact else _search_near_pivots(space, k, advance)
    if lists is None and _should_use_symmetry(space):
        lists = _search_pairs_once(space, k, advance)
    out.store_lists(queries, lists or _search_all(space, queries, k, advance))


def _should_use_symmetry(space: Space) -> bool:
    """Return True if distances are symmetric and cost more to compute than to transpose."""
    return (
        space.symmetric
        and space.others is space.rows
        and space.pair_work >= _MIN_SYMMETRIC_PAIR_WORK
    )


def _search_pairs_once(space: Space, k: int, advance: Advance) -> tuple[Array, Array]:
    n = space.n_rows
    lists, ids = create_lists(n, k, space.dtype), np.arange(n)
    parts = split_range(n, space.choose_block_size(min(240, 48 * math.ceil(n / 288))))

    def scan_block(pair: tuple[slice, slice]) -> None:
        rows, columns = pair
        block = space.compute_block(rows, columns)
        brute_force_knn.insert_block(block, ids[rows], ids[columns], *lists)
        if rows != columns:
            transposed = np.empty(block.shape[::-1], block.dtype)
            blocks.copy_transposed(block, transposed)
            brute_force_knn.insert_block(transposed, ids[columns], ids[rows], *lists)

    for part, pairs in zip(parts, schedule_pairs(parts), strict=True):
        space.run(scan_block, pairs)
        advance(part.stop - part.start)
    return lists


def _search_all(space: Space, queries: Array, k: int, advance: Advance) -> tuple[Array, Array]:
    lists, block_size = create_lists(len(queries), k, space.dtype), space.choose_block_size(240)
    list_indices, ids = np.arange(len(queries)), np.arange(space.n_columns)

    def scan_block(columns: slice, part: slice) -> None:
        block = space.compute_block(queries[part], columns)
        brute_force_knn.insert_block(block, list_indices[part], ids[columns], *lists)

    for columns in split_range(space.n_columns, block_size * max(4, block_size // len(queries))):
        space.run(partial(scan_block, columns), split_range(len(queries), block_size))
        advance(len(queries) * (columns.stop - columns.start) // space.n_columns)
    return lists


def _search_near_pivots(space: Space, k: int, advance: Advance) -> tuple[Array, Array] | None:
    """Assign each row to the inverted list of its nearest pivot, and probe the nearest lists.

    Return None if calibration shows that too many rows would be probed.
    """
    n, rng = space.n_rows, np.random.default_rng(0)
    if space.others is not space.rows:
        return None
    pivots = np.sort(rng.choice(n, math.isqrt(n), replace=False))
    parts = space.split_strips(len(pivots))
    list_ids = np.concatenate(
        space.run(lambda rows: space.compute_block(rows, pivots).argmin(axis=1), parts)
    )
    sizes = np.bincount(list_ids, minlength=len(pivots))

    sample = rng.choice(n, min(CALIBRATION_QUERIES, n), replace=False)
    distances, indices = _search_all(space, sample, k, lambda steps: None)
    ranks = space.compute_block(sample, pivots).argsort(axis=1, kind="stable").argsort(axis=1)
    required_ranks = np.take_along_axis(ranks, list_ids[indices], 1)[distances > 0]
    max_rank = 0
    if len(required_ranks):
        max_rank = int(np.quantile(required_ranks, TARGET_RECALL, method="higher"))
    if ((ranks <= max_rank) * sizes).sum(axis=1).mean() > _MAX_PROBED_FRACTION * n:
        return None

    order = np.argsort(list_ids, kind="stable")
    inverted_lists = np.split(order, sizes.cumsum()[:-1])
    lists, block_size = create_lists(n, k, space.dtype), 2 * space.choose_block_size(240)

    def select_lists(queries: Array) -> Array:
        to_pivots = space.compute_block(queries, pivots)
        return to_pivots <= np.partition(to_pivots, max_rank, axis=1)[:, max_rank, None]

    def scan_block(members: Array, queries: Array) -> None:
        brute_force_knn.insert_block(
            space.compute_block(queries, members), queries, members, *lists
        )

    for batch in split_range(n, 2**25 // len(pivots)):
        queries = order[batch]
        query_blocks = [queries[part] for part in split_range(len(queries), block_size)]
        probe_masks = np.concatenate(space.run(select_lists, query_blocks)).T.copy()
        for members, probe_mask in zip(inverted_lists, probe_masks, strict=True):
            probing = queries[probe_mask]
            query_blocks = [probing[part] for part in split_range(len(probing), block_size)]
            for part in split_range(len(members), 2 * block_size):
                space.run(partial(scan_block, members[part]), query_blocks)
        advance(len(queries))

    incomplete = np.flatnonzero(lists[1][:, -1] >= n)
    if len(incomplete):
        lists[0][incomplete], lists[1][incomplete] = _search_all(
            space, incomplete, k, lambda steps: None
        )
    return lists
