"""A tree of splits, and the operations that assign a shard's rows to its leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust._kernels.bisecting import leaves
from fastclust._methods.kmeans.statistics import (
    ClusterStatistics,
    IncrementalStatistics,
    merge_statistics,
)
from fastclust._methods.kmeans.step import mark_zero_rows
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard, Shards
from fastclust._runtime.threads import run_blocks


@dataclass(frozen=True, eq=False)
class BisectingTree:
    """One entry per split, in the order of splitting. Leaves are labeled from left to right."""

    pairs: Array
    """(n_splits, 2, n_features). A row goes to the nearer center, and left on a tie."""
    children: Array
    """(n_splits, 2): the index of a later split, or ~label for a leaf."""

    def get_leaf_centers(self) -> Array:
        """Return each leaf's center in its parent's split."""
        splits, sides = np.nonzero(self.children < 0)
        order = np.argsort(~self.children[splits, sides])
        return self.pairs[splits[order], sides[order]]

    def pad_leaves(self, n_leaves: int, center: Array) -> BisectingTree:
        """Return a tree with `n_leaves`, adding empty leaves below the last one at its `center`."""
        n_splits = len(self.pairs)
        if n_splits + 1 == n_leaves:
            return self
        indices = np.arange(n_splits, n_leaves - 1, dtype=np.intc)
        chain = np.column_stack([~indices, indices + 1])
        chain[-1, 1] = ~(n_leaves - 1)
        return BisectingTree(
            np.concatenate([self.pairs, np.broadcast_to(center, (len(chain), 2, len(center)))]),
            np.concatenate([np.where(self.children == ~n_splits, n_splits, self.children), chain]),
        )


def assign_leaves(shards: Shards, tree: BisectingTree) -> Any:
    """Return each row's leaf in `tree`, as int32."""
    return shards.map_rows(_find_final_labels, tree, dtype=np.intc)


def _find_final_labels(shard: Shard, tree: BisectingTree) -> Array:
    return mark_zero_rows(shard, _compute_labels(shard, tree))


def compute_leaf_statistics(
    shards: Shards, tree: BisectingTree, centers: Array
) -> ClusterStatistics:
    """Return the statistics of the leaves of `tree`, about `centers` that are near their means."""
    return merge_statistics(shards.map(_compute_statistics, tree, centers))


def restrict_to_leaves(shard: Shard, tree: BisectingTree, mask: Array) -> Shard:
    """Return `shard` with zero weight outside the leaves in the mask `mask`."""
    weights = mask[_compute_labels(shard, tree)] * (1.0 if shard.weights is None else shard.weights)
    return Shard(shard.rows, weights, shard.offset)


def _compute_statistics(shard: Shard, tree: BisectingTree, centers: Array) -> ClusterStatistics:
    labels = _compute_labels(shard, tree)
    shard.cache["bisecting"] = tree, labels
    return IncrementalStatistics(shard, labels, centers).compute_statistics(centers)


def _compute_labels(shard: Shard, tree: BisectingTree) -> Array:
    cached_tree, labels = shard.cache.pop("bisecting", (None, None))
    if cached_tree is tree:
        return np.asarray(labels)
    rows, labels = shard.rows, np.zeros(shard.n_rows, np.intc)
    if not len(tree.pairs):
        return labels
    summaries = leaves.summarize_pairs(tree.pairs) if shard.is_sparse else None
    row_size = (4 if shard.is_sparse else 1) * shard.n_elements / shard.n_rows
    run_blocks(
        lambda *block: leaves.assign_leaves(
            rows, tree.pairs, tree.children, summaries, labels, *block
        ),
        len(rows),
        (len(tree.pairs).bit_length() + 2) * (4 * row_size + 64),
    )
    return labels
