"""Flat clusters from a tree."""

import numpy as np

from fastclust._kernels.trees import walks
from fastclust._methods.trees.nodes import MergeTree
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.options import check_cluster_count
from fastclust._runtime.threads import run_blocks


def cut_by_count(Z: Array, n_clusters: int, *, oldest_first: bool = False) -> Array:
    """Return scikit-learn's labels after the first n - `n_clusters` merges of a valid `Z`.

    A label is the index of the cluster's node in a heap or, with `oldest_first`, its rank.
    """
    return walks.label_by_count(Z, check_cluster_count(n_clusters, len(Z) + 1), oldest_first)


def cut_by_threshold(Z: Array, threshold: float) -> Array:
    """Return the labels before the first merge of `Z` that is not strictly below `threshold`."""
    n_merges = np.searchsorted(np.maximum.accumulate(Z[:, 2]), threshold)
    return cut_by_count(Z, len(Z) + 1 - int(n_merges))


def cut_by_value(tree: MergeTree, values: Array, threshold: float) -> Array:
    """Return SciPy's labels for the largest subtrees whose value is at most `threshold`."""
    return walks.label_by_threshold(tree.children, values, threshold)


def cut_by_max_count(tree: MergeTree, values: Array, n_clusters: int) -> Array:
    """Return `cut_by_value` at the lowest threshold that leaves at most `n_clusters`."""
    n_merges = tree.n_leaves - n_clusters
    if n_merges <= 0:
        return np.arange(1, tree.n_leaves + 1, dtype=np.int32)
    # A merge is applied once the threshold reaches its own value or an ancestor's.
    merge_thresholds = walks.compute_ancestor_minima(tree.children, values)
    merge_thresholds.partition(n_merges - 1)
    return cut_by_value(tree, values, merge_thresholds[n_merges - 1])


def cut_at_levels(tree: MergeTree, values: Array, levels: Array) -> Array:
    """Return a row of labels for each of `levels`, from the merges with `values` strictly below it.

    No merge's value may exceed its parent's. Labels are numbered by first appearance.
    """
    n = tree.n_leaves
    description = f"{len(levels):,} cuts of {n:,} leaves"
    require_memory(8 * n * len(levels), f"A table of {description}", "Request fewer cuts.")
    merges, partners = walks.find_leaf_merges(tree.children)
    merge_values, labels = values[merges], np.empty((len(levels), n), np.int64)

    def fill_labels(start: int, stop: int) -> None:
        walks.label_levels(merge_values, partners, levels[start:stop], labels[start:stop])

    run_blocks(fill_labels, len(levels), 32 * n)
    return labels


def is_same_partition(first: Array, second: Array) -> bool:
    """Return True if the label vectors `first` and `second` are equal up to renaming."""
    if not len(first):
        return True
    first, second = _encode_labels(first), _encode_labels(second)
    table = np.empty(len(first) + 1, np.intp)
    for keys, values in (first, second), (second, first):
        table[keys] = values
        if (table[keys] != values).any():
            return False
    return True


def _encode_labels(labels: Array) -> Array:
    """Return `labels` renamed to integers from 0 to at most len(labels)."""
    if labels.dtype.kind == "i":
        codes = labels.astype(np.intp, copy=False)
        if codes.view(np.uintp).max() <= len(labels):
            return codes
    return np.unique(labels, return_inverse=True)[1]
