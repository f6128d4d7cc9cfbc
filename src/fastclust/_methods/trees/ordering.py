"""Optimal leaf ordering (Bar-Joseph, Gifford and Jaakkola 2001, "Fast optimal leaf ordering for
hierarchical clustering"). The kernel's docstring describes the table."""

from functools import partial

import numpy as np

from fastclust._kernels.trees import leaf_order
from fastclust._methods.distances import Space
from fastclust._methods.trees.nodes import MergeTree
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_finite, compute_safe_scale
from fastclust._runtime.memory import require_memory
from fastclust._runtime.progress import track_progress
from fastclust._runtime.threads import run_blocks, run_tasks

_MIN_PARALLEL_WORK = 2**22  # min-plus steps above which one merge is split across threads
_STRIP_WORK = 2**31
_STRIP_ROWS = 128


def require_ordering_memory(n_leaves: int) -> None:
    description = f"Optimal ordering of {n_leaves:,} leaves"
    require_memory(8 * n_leaves**2, description, "Order a sample, or keep the tree's own order.")


def find_optimal_swaps(tree: MergeTree, distances: Array | Space) -> Array:
    """Return a mask of the merges to swap to minimize the sum of adjacent leaves' `distances`."""
    n = tree.n_leaves
    require_ordering_memory(n)
    offsets = tree.compute_leaf_offsets()
    table = _build_distance_table(tree, offsets[:n], distances)
    bounds = _compute_bounds(tree, offsets)
    _fill_table(table, bounds)
    middle = bounds[-1, 2]
    start, end = _find_argmin(table[:middle, middle:])
    return leaf_order.trace_back(table, bounds, tree.children, start, middle + end)


def _build_distance_table(tree: MergeTree, positions: Array, distances: Array | Space) -> Array:
    n = tree.n_leaves
    if isinstance(distances, np.ndarray):
        table, scale = np.empty((n, n)), compute_safe_scale(check_finite(distances), np.float64)
        scatter = partial(leaf_order.scatter_distances, distances, scale, positions, table)
        run_blocks(scatter, n, 32 * n)
    else:
        table = distances.rescale().take(tree.compute_leaf_order()).compute_square(np.float64)
    np.fill_diagonal(table, 0)
    return table


def _compute_bounds(tree: MergeTree, offsets: Array) -> Array:
    n = tree.n_leaves
    left, right = tree.children.T
    splits = np.concatenate([offsets[:n], offsets[right]])
    stops = offsets[n:] + tree.sizes[n:]
    return np.column_stack([offsets[n:], splits[left], offsets[right], splits[right], stops])


def _fill_table(table: Array, bounds: Array) -> None:
    """Fill `table` bottom-up: small merges in batches, large ones in parallel strips of rows."""
    a, b, c, d = np.diff(bounds).T
    work = 2 * a * b * (c + d + 32) + 2 * (a + b + 32) * c * d + 32 * (a + b) * (c + d)
    is_large = work > _MIN_PARALLEL_WORK
    batch_ids = np.cumsum(work) // (16 * _MIN_PARALLEL_WORK)
    starts = np.flatnonzero(is_large | np.r_[True, is_large[:-1] | (np.diff(batch_ids) > 0)])

    def fill_rows(merges: Array, n_rows: int, start: int) -> None:
        leaf_order.fill_merges(table, merges, start, start + n_rows)

    with track_progress("ordering leaves", int(work.sum())) as advance:
        for start, stop in zip(starts, [*starts[1:], len(bounds)], strict=True):
            rows = range(0, len(table), len(table))
            if is_large[start]:
                low, _, middle, _, _ = bounds[start]
                count = max(2, -(-(middle - low) // _STRIP_ROWS), work[start] // _STRIP_WORK)
                rows = range(low, middle, -(-(middle - low) // count))
            run_tasks(partial(fill_rows, bounds[start:stop], rows.step), rows)
            advance(int(work[start:stop].sum()))


def _find_argmin(block: Array) -> tuple[int, int]:
    """Return the position of the minimum; `block.argmin()` would copy a non-contiguous `block`."""
    row = int(block.min(axis=1).argmin())
    return row, int(block[row].argmin())
