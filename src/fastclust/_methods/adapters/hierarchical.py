"""Agglomerative clustering."""

from functools import cached_property
from typing import Any

from fastclust._methods.adapters.base import Adapter, Clustering
from fastclust._methods.scores import Partition
from fastclust._methods.trees import build_tree, cut_by_count, cut_by_threshold
from fastclust._runtime.arrays import Array


class HierarchicalAdapter(Adapter):
    @cached_property
    def linkage_matrix(self) -> Array:
        linkage = self.options.get("linkage", "ward" if self.metric == "euclidean" else "average")
        return build_tree(self.X, linkage, self.metric).linkage_matrix

    def fit(self, k: int, start: Partition | None = None, weights: Any = None) -> Clustering:
        return Clustering(cut_by_count(self.linkage_matrix, k), k, tree=self.linkage_matrix)

    def cluster(self, k: Any, max_k: int | None = None) -> Clustering:
        Z = self.linkage_matrix
        if (height := self.options.get("threshold")) is None:
            return super().cluster(k, max_k)
        labels = cut_by_threshold(Z, height)
        return Clustering(labels, int(labels.max()) + 1, f"cut at height {height:g}", tree=Z)
