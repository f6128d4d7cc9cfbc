"""Fuzzy c-means."""

from typing import Any

import numpy as np

from fastclust._methods.adapters.base import CenterAdapter, Clustering, Fitter
from fastclust._methods.fuzzy import choose_fuzzifier, fit_fuzzy
from fastclust._methods.scores import CenterSweeper, Partition, Sweeper, sweep_fits
from fastclust._runtime.arrays import Array, Matrix

_OPTIONS = ("m", "norm", "init", "n_init", "max_iter", "tol", "stop", "accelerate")


class FuzzyAdapter(CenterAdapter):
    def fit(self, k: int, start: Partition | None = None, weights: Any = None) -> Clustering:
        options = self.get_options(*_OPTIONS)
        if start is not None:
            options |= {"init": start.centers, "m": start.m}
        result = fit_fuzzy(self.X, k, weights=weights, rng=self.make_rng(), **options)
        return Clustering(
            result.labels,
            k,
            centers=result.centers,
            membership=result.membership,
            history=result.objective_history,
            converged=bool(result.converged),
            n_iter=int(result.n_iter),
            scores=(("objective", result.objective), ("m", result.m)),
            warning=result.warning,
        )

    def fit_sample(
        self, rows: Matrix, weights: Array | None, ks: Array, rng: np.random.Generator
    ) -> list[Partition]:
        """Fit every k at the same m, because the fuzzy indices depend on m."""
        options = self.get_options(*_OPTIONS)
        if callable(options.get("init")):
            del options["init"]
        if isinstance(m := options.get("m", "auto"), str) and m == "auto":
            norm = options.get("norm", "euclidean")
            options["m"] = choose_fuzzifier(rows, int(ks[-1]), weights=weights, norm=norm, rng=rng)

        def fit_partition(k: int) -> Partition:
            result = fit_fuzzy(rows, k, weights=weights, rng=rng, **options)
            return Partition(result.labels, result.centers, result.membership, result.m)

        return sweep_fits(fit_partition, ks)

    def make_sweeper(self, fitter: Fitter) -> Sweeper:
        shards = self.open_rows(self.weights)
        return CenterSweeper(shards, self.fit_sample, norm=self.options.get("norm"))
