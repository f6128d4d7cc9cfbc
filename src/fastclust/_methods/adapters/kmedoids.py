"""K-medoids."""

from typing import Any

from fastclust._methods.adapters.base import Adapter, Clustering, Fitter
from fastclust._methods.kmedoids import fit_kmedoids
from fastclust._methods.scores import MedoidSweeper, Partition, Sweeper


class MedoidAdapter(Adapter):
    supports_warm_start = True

    def fit(self, k: int, start: Partition | None = None, weights: Any = None) -> Clustering:
        options = self.get_options("max_iter")
        if start is not None:
            options["init"] = start.centers
        result = fit_kmedoids(self.space, k, rng=self.make_rng(), weights=weights, **options)
        return Clustering(
            result.labels,
            k,
            medoids=result.medoids,
            converged=bool(result.converged),
            n_iter=int(result.n_iter),
            scores=(("total_distance", result.inertia),),
        )

    def make_sweeper(self, fitter: Fitter) -> Sweeper:
        sweeper: Any = super().make_sweeper(fitter)
        return sweeper if self.is_subclass else MedoidSweeper(self.space, sweeper.weights)
