"""Summaries of a tree's heights: inconsistency and cophenetic distances."""

import math
from functools import partial

import numpy as np

from fastclust._kernels.trees import walks
from fastclust._methods.trees.nodes import MergeTree
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import check_finite, compute_safe_scale
from fastclust._runtime.memory import require_memory
from fastclust._runtime.threads import run_blocks


def compute_inconsistency(tree: MergeTree, depth: int) -> Array:
    """Return SciPy's inconsistency matrix (Jain and Dubes 1988) over `depth` levels."""
    n_merges = len(tree.heights)
    depth = min(depth, n_merges)
    scale = compute_safe_scale(tree.heights.max(), np.float64)
    heights, statistics = tree.heights * scale, np.empty((n_merges, 4))
    fill_statistics = partial(
        walks.compute_height_statistics, tree.children, heights, depth, statistics
    )
    run_blocks(fill_statistics, n_merges, 32 * min(n_merges, 2 ** min(depth, 32)))
    if scale != 1:
        statistics[:, :2] /= scale
    return statistics


def compute_cophenetic_distances(tree: MergeTree) -> Array:
    """Return the condensed matrix of the height of each pair of leaves' lowest common ancestor."""
    n = tree.n_leaves
    require_memory(4 * n * (n - 1), f"The cophenetic matrix of {n:,} leaves")
    arrays = tree.compute_parents(), tree.compute_leaf_offsets(), tree.sizes, tree.heights
    distances = np.empty(n * (n - 1) // 2)
    run_blocks(partial(walks.fill_cophenetic_rows, *arrays, distances), n, 16 * n)
    return distances


def compute_correlation(x: Array, y: Array) -> float:
    """Return Pearson's correlation of `x` and `y`, without temporaries; NaN if one is constant."""
    scales = [compute_safe_scale(check_finite(values), np.float64) for values in (x, y)]
    # Centering on a sample median avoids cancellation in the sums of squares.
    step = len(x) // 101 + 1
    samples = np.sort([x[::step], y[::step]])
    centers = (samples[:, samples.shape[1] // 2] * scales).tolist()

    def sum_products(start: int, stop: int) -> tuple[float, ...]:
        return walks.sum_centered_products(x[start:stop], y[start:stop], *scales, *centers)

    u, v, uu, vv, uv = np.sum(run_blocks(sum_products, len(x), 16), axis=0) / len(x)
    std_product = math.sqrt(max(uu - u * u, 0)) * math.sqrt(max(vv - v * v, 0))
    return (uv - u * v) / std_product if std_product else math.nan
