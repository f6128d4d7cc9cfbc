"""ISODATA."""

from typing import Any

from fastclust._methods.adapters.base import CenterAdapter, Clustering
from fastclust._methods.adapters.kmeans import KMeansAdapter
from fastclust._methods.isodata import fit_isodata


class IsodataAdapter(CenterAdapter):
    def cluster(self, k: Any, max_k: int | None = None) -> Clustering:
        """Start from `k` clusters, or if `k` is "auto" from the best number for k-means."""
        chosen_by, choice = "given", None
        if k == "auto":
            initial = KMeansAdapter(self.X, {}, self.seed).cluster(k, max_k)
            k, chosen_by, choice = initial.n_clusters, initial.chosen_by, initial.choice
        result = fit_isodata(self.X, k, rng=self.make_rng(), **self.options)
        return Clustering(
            result.labels,
            len(result.centers),
            f"by splitting and merging from {k}, {chosen_by}",
            choice,
            centers=result.centers,
            converged=bool(result.converged),
            n_iter=int(result.n_iter),
            scores=(("inertia", result.inertia),),
        )
