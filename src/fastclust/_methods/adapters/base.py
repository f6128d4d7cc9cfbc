"""The interface of an adapter, and the search for k that all adapters share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from fastclust._methods.distances import Space, build_space
from fastclust._methods.kmeans.space import METRICS, open_rows
from fastclust._methods.scores import (
    CenterSweeper,
    FitSweeper,
    KChoice,
    Partition,
    Sweep,
    Sweeper,
    search_k,
    sweep_fits,
)
from fastclust._methods.scores.choice import check_criterion
from fastclust._runtime.arrays import Array, Matrix
from fastclust._runtime.checks import check_weights
from fastclust._runtime.options import check_choice
from fastclust._runtime.shards import Shards


@dataclass(frozen=True)
class Clustering:
    """The result of any method, in the caller's units."""

    labels: Array
    n_clusters: int
    chosen_by: str = "given"
    choice: KChoice | None = None
    centers: Array | None = None
    medoids: Array | None = None
    membership: Array | None = None
    tree: Array | None = None  # its leaves are the centers if there are any, else the rows
    eigenvalues: Array | None = None
    history: Array | None = None
    converged: bool | None = None  # None for a method that does not iterate
    n_iter: int | None = None
    scores: tuple[tuple[str, float], ...] = ()
    warning: str | None = None


class Fitter(Protocol):
    """Makes the fits of a sweep that has no specialized algorithm: an adapter, or an estimator."""

    def fit_each(self, ks: Array) -> list[Partition]:
        """Partition all rows for each k."""

    def fit_sample(
        self, rows: Matrix, weights: Array | None, ks: Array, rng: np.random.Generator
    ) -> list[Partition]:
        """Partition weighted `rows` for each k, with centers."""


@dataclass
class Adapter:
    """A method applied to X. This base class sweeps any method that returns labels."""

    X: Any
    options: dict[str, Any]  # the command's options or the estimator's parameters
    seed: int | None = None
    weights: Any = None
    criterion: str = "auto"
    is_subclass: bool = False  # the estimator may override `fit`, so a sweep should call it

    supports_dask: ClassVar[bool] = False
    supports_warm_start: ClassVar[bool] = False  # `init` takes the centers of a Partition

    @property
    def metric(self) -> Any:
        return self.options.get("metric", "euclidean")

    @cached_property
    def space(self) -> Space:
        return build_space(self.X, self.metric, **(self.options.get("metric_params") or {}))

    def make_rng(self) -> np.random.Generator:
        """Return a new generator, so that no step depends on the draws of another."""
        return np.random.default_rng(self.seed)

    def get_options(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def fit(self, k: int, start: Partition | None = None, weights: Any = None) -> Clustering:
        """Cluster X with these `weights` into `k` clusters, from `start` if the method can."""
        raise NotImplementedError

    def fit_each(self, ks: Array) -> list[Partition]:
        return sweep_fits(lambda k: self.fit(k).labels, ks)

    def fit_sample(
        self, rows: Matrix, weights: Array | None, ks: Array, rng: np.random.Generator
    ) -> list[Partition]:
        def fit_partition(k: int) -> Partition:
            result = replace(self, X=rows).fit(k, weights=weights)
            return Partition(result.labels, result.centers)

        return sweep_fits(fit_partition, ks)

    def make_sweeper(self, fitter: Fitter) -> Sweeper:
        check_criterion(self.criterion, self.space)
        weights = check_weights(self.weights, self.space.n_rows)
        return FitSweeper(self.space, fitter.fit_each, weights)

    def cluster(self, k: Any, max_k: int | None = None) -> Clustering:
        """Fit `k` clusters, or if `k` is "auto" the best number up to `max_k`."""
        if k != "auto":
            return self.fit(k)

        def fit_all_rows(k: int, start: Partition, sweep: Sweep) -> tuple[Clustering, Partition]:
            result = self.fit(k, start, sweep.fit_weights)
            partition = Partition(result.labels, result.centers, result.membership, start.m)
            return result, partition.take(sweep.get_indices())

        sweeper = self.make_sweeper(self)
        ks = range(2, max(min(max_k + 1, sweeper.count_rows()[0]), 3)) if max_k else None
        choice, result = search_k(sweeper, fit_all_rows, ks, self.criterion, self.make_rng())
        criteria = "BIC and silhouette" if "bic" in choice.scores else "silhouette"
        chosen_by = f"the best of {min(choice.ks)} to {max(choice.ks)} by {criteria}"
        if count := choice.n_excluded:
            chosen_by += f", with no weight on {count:,} outlier{'s' * (count > 1)}"
        return replace(result, chosen_by=chosen_by, choice=choice)


class CenterAdapter(Adapter):
    """Sweeps a sample of the rows with a method whose centers are means."""

    supports_dask = supports_warm_start = True

    @property
    def spherical(self) -> bool:
        return check_choice(self.metric, "metric", METRICS) == "cosine"

    def open_rows(self, weights: Any) -> Shards:
        return open_rows(self.X, weights, self.spherical)

    def make_sweeper(self, fitter: Fitter) -> Sweeper:
        return CenterSweeper(self.open_rows(self.weights), fitter.fit_sample, self.spherical)
