"""Bisecting k-means."""

from typing import Any

from fastclust._methods.adapters.base import CenterAdapter, Clustering
from fastclust._methods.bisecting import BisectingOptions, assign_leaves, fit_bisecting
from fastclust._methods.kmeans.space import from_working, objective_from_working
from fastclust._methods.scores import Partition


class BisectingAdapter(CenterAdapter):
    supports_warm_start = False

    def fit(self, k: int, start: Partition | None = None, weights: Any = None) -> Clustering:
        shards, spherical = self.open_rows(weights), self.spherical
        given = self.get_options("strategy", "n_init", "max_iter")
        options = BisectingOptions(k, spherical=spherical, **given)
        result = fit_bisecting(shards, options, self.make_rng())
        tree = result.linkage.copy()
        tree[:, 2] = objective_from_working(tree[:, 2], shards, spherical)
        return Clustering(
            assign_leaves(shards, result.tree),
            k,
            centers=from_working(result.centers, shards),
            tree=tree,
            converged=bool(result.converged),
            scores=(("inertia", objective_from_working(result.inertia, shards, spherical)),),
        )
