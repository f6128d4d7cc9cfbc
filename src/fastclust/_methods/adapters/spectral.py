"""Spectral clustering."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclust._methods.adapters.base import Adapter, Clustering, Fitter
from fastclust._methods.distances import Space, build_space
from fastclust._methods.scores import Sweep, Sweeper
from fastclust._methods.spectral import SpectralOptions, fit_spectral
from fastclust._runtime.arrays import Array
from fastclust._runtime.checks import as_matrix

_EXTRA_EIGENVALUES = 4


class SpectralAdapter(Adapter):
    def cluster(self, k: Any, max_k: int | None = None) -> Clustering:
        result = fit_spectral(self.X, k, SpectralOptions(**self.options), self.make_rng())
        return Clustering(
            result.labels,
            result.n_clusters,
            "by the gap in the eigenvalues" if k == "auto" else "given",
            eigenvalues=result.eigenvalues,
            converged=bool(result.converged),
        )

    def make_sweeper(self, fitter: Fitter) -> Sweeper:
        if self.options["affinity"] in ("precomputed", "precomputed_nearest_neighbors"):
            return _SpectralSweeper(fitter, as_matrix(self.X, sparse=True).shape[0])
        return _SpectralSweeper(fitter, self.space.n_rows, self.space)


@dataclass(frozen=True)
class _SpectralSweeper:
    """Takes all partitions from one spectrum, and scores them in `space` or in the embedding."""

    fitter: Fitter
    n_rows: int
    space: Space | None = None

    def count_rows(self) -> tuple[int, float]:
        return self.n_rows, self.n_rows

    def sweep(self, ks: Array, rng: np.random.Generator) -> Sweep:
        # The eigengap after the largest k needs eigenvalues beyond it.
        counts = np.union1d(ks, min(int(ks[-1]) + _EXTRA_EIGENVALUES, self.n_rows))
        partitions = self.fitter.fit_each(counts)
        eigenvalues, partitions = partitions[-1].estimator.eigenvalues_, partitions[: len(ks)]
        space = self.space or build_space(partitions[-1].estimator.embedding_)
        return Sweep(space, ks, partitions, eigenvalues=eigenvalues)

    def exclude_outliers(self, sweep: Sweep) -> None:
        return None
