"""K-means."""

from dataclasses import replace
from functools import partial
from typing import Any

from fastclust._methods.adapters.base import CenterAdapter, Clustering, Fitter
from fastclust._methods.kmeans import KMeansOptions, assign_rows, fit_kmeans
from fastclust._methods.kmeans.space import (
    from_working,
    objective_from_working,
    objective_to_working,
    to_working,
)
from fastclust._methods.scores import CenterSweeper, Partition, Sweeper, sweep_kmeans


class KMeansAdapter(CenterAdapter):
    def fit(self, k: int, start: Partition | None = None, weights: Any = None) -> Clustering:
        shards, spherical = self.open_rows(weights), self.spherical
        given = self.get_options("init", "n_init", "max_iter", "tol", "stop")
        given.setdefault("n_init", 10 if given.get("init") == "random" else 1)
        if start is not None:
            given |= {"init": to_working(start.centers, shards, spherical), "n_init": 1}
        options = KMeansOptions(k, spherical=spherical, **given)
        if options.stop != "centers":
            options = replace(options, tol=objective_to_working(options.tol, shards, spherical))
        result = fit_kmeans(shards, options, self.make_rng())
        history = objective_from_working(result.history, shards, spherical)
        return Clustering(
            assign_rows(shards, result.centers),
            k,
            centers=from_working(result.centers, shards),
            history=history,
            converged=bool(result.converged),
            n_iter=int(result.n_iter),
            scores=(("inertia", history[-1]),),
        )

    def make_sweeper(self, fitter: Fitter) -> Sweeper:
        if self.is_subclass or not isinstance(self.options.get("init", ""), str):
            return super().make_sweeper(fitter)
        sweep_rows = partial(sweep_kmeans, spherical=self.spherical)
        return CenterSweeper(self.open_rows(self.weights), sweep_rows, self.spherical)
