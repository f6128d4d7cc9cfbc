"""The bisecting driver: draw a sample, grow the tree, and evaluate it on all rows."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastclust._kernels.kmeans import direct
from fastclust._methods.bisecting.growth import BisectingOptions, GrownTree, grow_tree
from fastclust._methods.bisecting.tree import (
    BisectingTree,
    assign_leaves,
    compute_leaf_statistics,
    restrict_to_leaves,
)
from fastclust._methods.kmeans.lloyd import convert_means
from fastclust._methods.kmeans.sampling import (
    Sample,
    draw_distinct_rows,
    draw_indices,
    draw_sample,
    gather_rows,
)
from fastclust._methods.kmeans.statistics import ClusterStatistics
from fastclust._methods.kmeans.step import assign_and_accumulate
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import get_memory_limit
from fastclust._runtime.shards import Shard, Shards, require_centers

_MIN_SAMPLE_SIZE = 2**12
_ROWS_PER_CLUSTER = 256
_CHEAP_ELEMENTS = 2**19
_MAX_SPARSE_FACTOR = 16
_MAX_REDRAWS = 3
_MIN_MISSED_FRACTION = 0.01  # of the inertia, for each resampling after the first


@dataclass(frozen=True)
class BisectingResult:
    """In the rows' scale. `assign_leaves(shards, tree)` gives the labels."""

    tree: BisectingTree
    centers: Array
    """The means of the leaves' rows."""
    inertia: float
    history: Array
    """The inertia after each split."""
    linkage: Array
    """The tree as SciPy's linkage matrix, with inertias before the splits for heights."""
    n_found: int
    """The number of leaves that have rows."""
    converged: bool


def fit_bisecting(
    shards: Shards, options: BisectingOptions, rng: np.random.Generator
) -> BisectingResult:
    """Split the rows of `shards` into `options.n_clusters` leaves."""
    require_centers(shards, options.n_clusters)
    size = _choose_sample_size(shards, options.n_clusters)
    is_small = shards.n_rows < 2 * size
    uses_all_rows = is_small or not options.tol or callable(options.init)
    if (local := shards.local) and uses_all_rows and not (is_small and _should_copy(local)):
        sample = local
    elif is_small:
        # A copy of `rng` keeps the splits' initializations equal to those for rows in memory.
        sample = draw_sample(shards, shards.n_rows, deepcopy(rng))
    else:
        return _fit_on_samples(shards, size, options, rng)
    grown = grow_tree(sample, options, rng)
    return _build_result(grown, *_evaluate_tree(shards, grown, options, rng), options.spherical)


def _choose_sample_size(shards: Shards, k: int) -> int:
    """Return the sample size for `k` leaves. Cheap rows get more, to rank near-equal splits
    better."""
    cheap_size = min(_CHEAP_ELEMENTS // (shards.n_features + 32), 8 * _ROWS_PER_CLUSTER * k)
    size = max(_MIN_SAMPLE_SIZE, _ROWS_PER_CLUSTER * k, cheap_size)
    if shards.is_sparse:
        # The sparser a row is, the less it determines its cluster's mean.
        inverse_density = shards.n_rows * shards.n_features / (shards.n_elements + 1)
        return int(size * min(max(inverse_density / 4, 1), _MAX_SPARSE_FACTOR))
    return size


def _should_copy(shard: Shard) -> bool:
    """Return True if `shard` is small and column-major, where each element costs a cache line."""
    rows = shard.rows
    return direct.has_column_major_layout(rows) and rows.data.nbytes < get_memory_limit() / 32


def _fit_on_samples(
    shards: Shards, size: int, options: BisectingOptions, rng: np.random.Generator
) -> BisectingResult:
    """Grow on `size` rows; resample the leaves whose inertia was underestimated, and grow again."""
    sample = draw_sample(shards, size, rng)
    n_redraws = max_leaves = 0
    while True:
        grown = grow_tree(sample, options, rng)
        tree, statistics = _evaluate_tree(shards, grown, options, rng)
        means = statistics.means.astype(shards.dtype)
        missed_inertia = (
            statistics.within_ss - 2 * compute_leaf_statistics(sample, tree, means).within_ss
        )
        n_leaves = len(grown.tree.pairs) + 1
        if n_leaves < options.n_clusters:
            missed, can_redraw = missed_inertia > 0, n_leaves > max_leaves
        else:
            missed = missed_inertia > max(
                grown.min_gain, _MIN_MISSED_FRACTION * n_redraws * statistics.within_ss.sum()
            )
            can_redraw = n_redraws < _MAX_REDRAWS
        if not (can_redraw and missed.any()):
            return _build_result(grown, tree, statistics, options.spherical)
        n_redraws, max_leaves = n_redraws + 1, max(n_leaves, max_leaves)
        selection = _redraw_leaves(shards, sample, tree, missed, means[missed], size, rng)
        del sample
        sample = gather_rows(shards, *selection)


def _redraw_leaves(
    shards: Shards,
    sample: Sample,
    tree: BisectingTree,
    missed: Array,
    guide: Array,
    size: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Return the indices and weights of `sample`, with the `missed` leaves drawn again by loss."""
    assert sample.weights is not None
    is_retained = ~missed[assign_leaves(sample, tree)]
    n_requested = 2 * int(np.count_nonzero(~is_retained)) + _ROWS_PER_CLUSTER * len(guide)
    max_size = max(size - int(np.count_nonzero(is_retained)), size // 4)
    restricted = shards.derive(partial(restrict_to_leaves, tree=tree, mask=missed), shards.scale)
    assign_and_accumulate(restricted, guide, n_passes=1)  # prevents caches for further passes
    indices, weights = draw_indices(restricted, min(n_requested, max_size), rng, guide)
    indices = np.r_[sample.indices[is_retained], indices]
    weights = np.r_[sample.weights[is_retained], weights]
    order = np.argsort(indices)
    return indices[order], weights[order]


def _evaluate_tree(
    shards: Shards, grown: GrownTree, options: BisectingOptions, rng: np.random.Generator
) -> tuple[BisectingTree, ClusterStatistics]:
    """Return the tree padded to `n_clusters` leaves, and their statistics over all rows."""
    tree, k = grown.tree, options.n_clusters
    centers = tree.get_leaf_centers() if len(tree.pairs) else draw_distinct_rows(shards, 1, rng)
    tree = tree.pad_leaves(k, centers[-1])
    return tree, compute_leaf_statistics(
        shards, tree, centers.take(np.arange(k), axis=0, mode="clip")
    )


def _build_result(
    grown: GrownTree, tree: BisectingTree, statistics: ClusterStatistics, spherical: bool
) -> BisectingResult:
    # The split centers replace means that have no direction.
    fallback = tree.get_leaf_centers() if len(tree.pairs) else np.eye(1, statistics.means.shape[1])
    centers = convert_means(
        statistics.means, fallback.astype(tree.pairs.dtype, copy=False), spherical
    )
    offsets = statistics.means - centers
    inertias = statistics.within_ss + statistics.weights * np.einsum("ij,ij->i", offsets, offsets)
    del offsets, fallback
    heights, gains, sizes = _merge_leaves(tree, statistics, inertias, spherical)
    inertia = float(inertias.sum())
    history = inertia + np.cumsum(np.r_[0, gains[:0:-1]])[::-1][: len(gains)]
    n_leaves = int(np.count_nonzero(statistics.counts))
    return BisectingResult(
        tree,
        centers,
        inertia,
        history,
        _build_linkage(tree, heights, sizes),
        n_leaves,
        grown.converged,
    )


def _merge_leaves(
    tree: BisectingTree, statistics: ClusterStatistics, inertias: Array, spherical: bool
) -> tuple[Array, Array, Array]:
    """Merge the leaves bottom-up; return each split's prior inertia, gain and number of leaves."""
    means, n_splits = statistics.means.copy(), len(tree.pairs)
    # A child's index applies to this list too: leaves count back from its end.
    clusters = [(0.0, 0.0, 0.0, 0, means[0])] * n_splits
    leaves = zip(
        inertias.tolist(),
        statistics.within_ss.tolist(),
        statistics.weights.tolist(),
        means,
        strict=True,
    )
    clusters += [
        (inertia, within_ss, weight, 1, mean) for inertia, within_ss, weight, mean in leaves
    ][::-1]
    table = np.empty((n_splits, 3))
    for split, (left, right) in reversed(list(enumerate(tree.children.tolist()))):
        inertia, within_ss, weight, size, mean = clusters[left]
        other_inertia, other_within_ss, other_weight, other_size, other_mean = clusters[right]
        fraction, difference = other_weight / (weight + other_weight or 1), other_mean - mean
        between = weight * fraction * float(np.einsum("i,i->", difference, difference))
        mean += fraction * difference
        weight, within_ss = weight + other_weight, within_ss + other_within_ss + between
        after = inertia + other_inertia
        gain = between
        if spherical:
            gain = max(within_ss + weight * (1 - float(np.linalg.norm(mean))) ** 2 - after, 0.0)
        clusters[split] = after + gain, within_ss, weight, size + other_size, mean
        table[split] = after + gain, gain, size + other_size
    return table[:, 0], table[:, 1], table[:, 2]


def _build_linkage(tree: BisectingTree, heights: Array, sizes: Array) -> Array:
    n_splits = len(heights)
    # Among equal heights the later split comes first, which keeps children before their parents.
    order = n_splits - 1 - np.argsort(heights[::-1], kind="stable")
    node_ids = np.r_[n_splits + 1 + np.argsort(order), np.arange(n_splits, -1, -1)]
    return np.column_stack([np.sort(node_ids[tree.children[order]]), heights[order], sizes[order]])
