"""Outlier removal that keeps small separate clusters."""

import math
from dataclasses import dataclass

import numpy as np

from fastclust._methods.spectral.assign import cluster_qr
from fastclust._methods.spectral.cluster_count import choose_cluster_count
from fastclust._methods.spectral.embedder import Embedder
from fastclust._methods.spectral.embedding import Embedding
from fastclust._methods.spectral.graph import Graph, invert_permutation
from fastclust._methods.spectral.groups import (
    MAX_COMPONENTS,
    compute_median_size,
    is_compact,
    is_dense,
)
from fastclust._methods.spectral.nodes import Nodes
from fastclust._runtime.arrays import Array, Matrix

# Fractions of the mean cluster size. A tiny group is a cluster only if the other rows have too few;
# a small one, unless they clearly have enough.
_TINY_FRACTION, _SMALL_FRACTION = 0.03, 0.25
# A group that is both larger and less sparse than this may be a cluster of any shape.
_SCATTERED_FRACTION, _SCATTERED_BANDWIDTH = 0.12, 20.0
_AUTO_TINY_FRACTION, _AUTO_TINY_SIZE = 0.004, 6  # of all rows, and in rows, if k is unknown
_MIN_CLUSTER_SIZE = 3
CLEAR_GAP = 6.0  # ratio of consecutive eigenvalues; cutting a line in two gives 4
_MIN_RELATIVE_GAP = 1.75
_MIN_LOG_ODDS = 3.0
_MAX_TRIAL_NODES = 20_000
_MAX_ROUNDS = 4


@dataclass
class OutlierFilter:
    """Chooses the nodes of the graph `W` that take part in the eigenproblem.

    `bandwidths` are the nodes' scales relative to the median, and `roots` their isolated sets.
    """

    W: Matrix
    nodes: Nodes
    bandwidths: Array
    roots: Array
    embedder: Embedder

    def embed(self) -> tuple[Array, Embedding]:
        """Return a mask of the nodes that are kept, and their embedding."""
        labels = Graph.from_matrix(self.W).find_components().labels
        tiny_size = self._compute_tiny_size(np.bincount(labels, self.nodes.row_counts))
        kept, embedding = self._embed_subset(np.ones(len(labels), bool), tiny_size, labels)
        # Weakly attached groups take up eigenvectors just as components do.
        for _ in range(_MAX_ROUNDS):
            k = self.embedder.k or choose_cluster_count(embedding)
            if embedding.n_components > k or k > embedding.vectors.shape[1]:
                break
            remaining, is_certain = self._exclude_groups(kept, embedding, k, tiny_size)
            if not max(self.embedder.max_k, k, kept.sum() / 2) < remaining.sum() < kept.sum():
                break
            if is_certain:
                del embedding  # frees memory for the next one
                kept, embedding = self._embed_subset(remaining, tiny_size)
                continue
            remaining, trial = self._embed_subset(remaining, tiny_size)
            if trial.n_components < k and trial.compute_eigengap(k) < CLEAR_GAP:
                break
            kept, embedding = remaining, trial
        return self._restore_clusters(kept, embedding)

    def _compute_tiny_size(self, component_sizes: Array) -> float:
        n_rows, k = len(self.nodes.row_nodes), self.embedder.k
        if k:
            return min(_TINY_FRACTION * n_rows / k, math.sqrt(n_rows))
        size = min(max(_AUTO_TINY_FRACTION * n_rows, _AUTO_TINY_SIZE), math.sqrt(n_rows))
        return min(size, 0.1 * compute_median_size(component_sizes))

    def _embed_subset(
        self, kept: Array, tiny_size: float, labels: Array | None = None
    ) -> tuple[Array, Embedding]:
        """Embed the nodes `kept`, less their tiny components and the small ones beyond the k-th."""
        W, row_counts, k = _get_subgraph(self.W, kept), self.nodes.row_counts[kept], self.embedder.k
        labels = Graph.from_matrix(W).find_components().labels if labels is None else labels
        sizes = np.bincount(labels, row_counts)
        ranks = invert_permutation(np.argsort(-sizes, kind="stable"))
        is_cluster = sizes >= tiny_size
        if k:
            is_cluster &= (sizes >= _SMALL_FRACTION * sizes.sum() / k) | (ranks < k)
        too_few_nodes = is_cluster[labels].sum() < self.embedder.max_k
        if too_few_nodes or sizes[is_cluster].sum() < 0.75 * sizes.sum():
            is_cluster[:] = True  # so many rows are not outliers
        subset = (is_cluster & (ranks < max(MAX_COMPONENTS, self.embedder.max_k)))[labels]
        return _narrow_mask(kept, subset), self.embedder.embed(
            _get_subgraph(W, subset), row_counts[subset]
        )

    def _exclude_groups(
        self, kept: Array, embedding: Embedding, k: int, tiny_size: float
    ) -> tuple[Array, bool]:
        """Return `kept` less the groups that may be outliers, and whether they certainly are."""
        labels = cluster_qr(embedding.vectors[:, :k])
        sizes = np.bincount(labels, self.nodes.row_counts[kept])
        is_small = (sizes > 0) & (sizes < _SMALL_FRACTION * sizes.sum() / k)
        is_outlier = (sizes > 0) & (sizes < tiny_size)
        indices, others = np.flatnonzero(kept), _narrow_mask(kept, ~is_small[labels])
        for label in np.flatnonzero(is_small & ~is_outlier):
            members = indices[labels == label]
            may_be_scattered = (
                sizes[label] < _SCATTERED_FRACTION * sizes.sum() / k
                or np.median(self.bandwidths[members]) > _SCATTERED_BANDWIDTH
            )
            if may_be_scattered and not is_dense(self.nodes, self.bandwidths, members):
                is_outlier[label] = not is_compact(self.nodes, members, others)
        if is_outlier.any() or not self.embedder.k or len(kept) > _MAX_TRIAL_NODES:
            return _narrow_mask(kept, ~is_outlier[labels]), True
        return others, False

    def _restore_clusters(self, kept: Array, embedding: Embedding) -> tuple[Array, Embedding]:
        """Restore excluded groups, largest first, while the kept nodes show too few clusters."""
        k = self.embedder.k
        if kept.all() or _has_clusters(embedding, k or choose_cluster_count(embedding)):
            return kept, embedding
        restored, compact = [], []
        for members in self._list_excluded_groups(kept):
            if is_compact(self.nodes, members, kept, _MIN_LOG_ODDS):
                compact.append(members)
            elif not is_dense(self.nodes, self.bandwidths, members):
                continue
            restored.append(members)
            if k and _has_clusters(embedding, k - len(restored)):
                break
        else:
            restored = compact  # the others may be noise, since they do not account for k
        if not restored:
            return kept, embedding
        parts = np.where(kept, 0, -1)
        for label, members in enumerate(restored, 1):
            parts[members] = label
        kept = parts >= 0
        # Without edges to the rest, each restored group is a component and so a cluster.
        W, parts = self.W[kept][:, kept], parts[kept]
        W.data[parts[W.indices] != parts.repeat(np.diff(W.indptr))] = 0
        W.eliminate_zeros()
        return kept, self.embedder.embed(W, self.nodes.row_counts[kept])

    def _list_excluded_groups(self, kept: Array) -> list[Array]:
        """Return the node indices of the largest groups outside `kept`, in descending size."""
        excluded = np.flatnonzero(~kept)
        components = Graph.from_matrix(_get_subgraph(self.W, ~kept)).find_components().labels
        keys = components.astype(np.int64) * len(kept) + self.roots[excluded]
        labels = np.unique(keys, return_inverse=True)[1]
        sizes = np.bincount(labels, self.nodes.row_counts[excluded])
        order = np.argsort(-sizes, kind="stable")[: self.embedder.max_k + 16]
        min_size = _MIN_CLUSTER_SIZE if self.embedder.k else _AUTO_TINY_SIZE
        return [excluded[labels == label] for label in order if sizes[label] >= min_size]


def _has_clusters(embedding: Embedding, k: int) -> bool:
    """Return whether the gap after eigenvalue `k` exceeds that of a line cut into `k` segments."""
    if k <= embedding.n_components:
        return True
    return embedding.compute_eigengap(k) >= _MIN_RELATIVE_GAP * (k / (k - 1)) ** 2


def _narrow_mask(mask: Array, subset: Array) -> Array:
    """Return a copy of `mask` whose True elements are replaced by `subset`."""
    narrowed = mask.copy()
    narrowed[mask] = subset
    return narrowed


def _get_subgraph(W: Matrix, kept: Array) -> Matrix:
    return W if kept.all() else W[kept][:, kept]
