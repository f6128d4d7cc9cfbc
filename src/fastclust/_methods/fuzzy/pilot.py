"""Pilot runs: trials of initial centers and of values of m on a sample.

In high dimensions a large m makes the centers coincide (Winkler, Klawonn and Kruse, "Fuzzy c-means
in high dimensional spaces", 2011), and no formula predicts the threshold reliably. So values are
tried and compared with k-means, which is the limit as m approaches 1.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.fuzzy.iteration import IterationOptions, run_iterations
from fastclust._methods.fuzzy.model import Model, compute_min_center_distance
from fastclust._methods.fuzzy.norms import Norm, make_norm
from fastclust._methods.fuzzy.step import run_pass
from fastclust._methods.kmeans import KMeansOptions, KMeansResult, fit_kmeans
from fastclust._methods.kmeans.refine import find_cheapest_merges
from fastclust._methods.kmeans.seeding import draw_validated_sample
from fastclust._methods.kmeans.step import assign_rows
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard, Shards

FUZZIFIERS = (
    2.0, 1.7, 1.5, 1.4, 1.3, 1.2, 1.15, 1.1, 1.07, 1.05, 1.04, 1.03, 1.02, 1.01, 1.005, 1.001,
)  # fmt: skip

# The closest two centers must be at least half as far apart as those of k-means, at an inertia
# within 5% of its inertia. The thresholds on the sample are stricter.
MIN_SEPARATION = 0.5
_MIN_SAMPLE_SEPARATION, _MAX_SAMPLE_INERTIA_RATIO = 0.7, 1.04

_RARE_FRACTION = 0.05  # of the mean cluster size

_MIN_ROWS, _MAX_ROWS, _ROWS_PER_CLUSTER, _MAX_BYTES = 1536, 8192, 32, 6 * 2**20
# The passes in each stage of a trial. Most failing trials are rejected after an early stage.
_STAGES, _TOLERANCE = (4, 8, 12, 16), 1e-4


def _drop_cache(shard: Shard) -> None:
    shard.cache.clear()


class Pilot:
    """A lazily drawn sample of the rows, whitened so that the norm is Euclidean, on which
    initial centers and values of m are tried."""

    def __init__(
        self, shards: Shards, norm: Norm, n_clusters: int, rng: np.random.Generator
    ) -> None:
        self.shards, self.norm, self.n_clusters, self.rng = shards, norm, n_clusters, rng
        self._starts: dict[float, Array] = {}

    @property
    def is_cheap(self) -> bool:
        """Whether k-means and a few trials on the sample cost only a few passes over all rows."""
        return self.shards.n_rows >= 16 * max(_MIN_ROWS, _ROWS_PER_CLUSTER * self.n_clusters)

    @cached_property
    def sample(self) -> Shard:
        values_per_row = self.shards.n_features
        if self.norm.factor is None and self.shards.is_sparse:
            values_per_row = 1 + 2 * self.shards.n_elements // self.shards.n_rows
        max_rows = _MAX_BYTES // (values_per_row * self.shards.dtype.itemsize)
        n_requested = min(_MAX_ROWS, max_rows, self.shards.n_rows // 8)
        size = max(n_requested, _MIN_ROWS, _ROWS_PER_CLUSTER * self.n_clusters)
        if 2 * size > self.shards.n_rows:
            size = self.shards.n_rows  # Validating so large a sample costs more than it saves.
        sample = draw_validated_sample(self.shards, size, self.n_clusters, self.rng)
        self.shards.map(_drop_cache)
        rows, factor = sample.rows, self.norm.factor
        if factor is None:
            return sample
        if rows.is_sparse and factor.ndim == 1:
            points = rows.data.astype(np.float64)
            points.data *= rows.scale * factor[points.indices]
        else:
            points = self.norm.whiten(rows.read(0, len(rows)).astype(np.float64))
        return Shard(Rows(points, np.float64), sample.weights)

    def run_kmeans(self, sample: Shard, **options: Any) -> Array:
        """Return `n_clusters` k-means centers of `sample`; some repeat if it has too few rows."""
        return self._pad_centers(self._fit_kmeans(sample, **options).centers)

    def _fit_kmeans(self, sample: Shard, **options: Any) -> KMeansResult:
        count = min(self.n_clusters, sample.n_rows)
        return fit_kmeans(sample, KMeansOptions(count, **options), self.rng)

    def _pad_centers(self, centers: Array) -> Array:
        return np.ascontiguousarray(centers[np.arange(self.n_clusters) % len(centers)], np.float64)

    @cached_property
    def _kmeans_result(self) -> KMeansResult:
        return self._fit_kmeans(self.sample)

    @cached_property
    def kmeans(self) -> Array:
        return self._pad_centers(self._kmeans_result.centers)

    @cached_property
    def kmeans_min_distance(self) -> float:
        """The squared distance between the two closest k-means centers."""
        return compute_min_center_distance(Model(self.kmeans, 2))

    def choose_start(self, m: float) -> Model:
        """Return the k-means start with the lowest fuzzy objective on all rows.

        K-means gives an outlier a center sooner than fuzzy c-means does, whose memberships
        discount distant rows. So k-means is also run without its rarest clusters.
        """
        if m not in self._starts:
            self._starts[m] = self.kmeans
            if alternatives := list(self._find_alternative_starts(m)):
                candidates = [self.kmeans, *alternatives]
                self._starts[m] = min(candidates, key=lambda start: self._evaluate_start(start, m))
        return self.norm.make_initial_model(self.norm.unwhiten(self._starts[m]), m)

    def _find_alternative_starts(self, m: float) -> Iterator[Array]:
        sample, c = self.sample, self.n_clusters
        sizes = self._kmeans_result.statistics.weights
        is_rare = sizes < _RARE_FRACTION * sizes.sum() / c
        if not (is_rare.any() and self.kmeans_min_distance):
            return
        # A row that is far from all centers has memberships of 1 / c.
        costs = find_cheapest_merges(self.kmeans, sizes)[1] * float(c) ** (1 - m)
        rare = np.flatnonzero(is_rare & (costs < self.kmeans_inertia))
        rare = rare[np.argsort(costs[rare], kind="stable")]
        count, labels = len(rare), assign_rows(sample, self._kmeans_result.centers)
        while count:
            weights = ~np.isin(labels, rare[:count]) * sample.weights
            yield self.run_kmeans(Shard(sample.rows, weights))
            count //= 2

    def _evaluate_start(self, start: Array, m: float) -> tuple[bool, float]:
        """Return whether centers merge in a trial from `start`, and its objective on all rows."""
        model = Model(start, m)
        trial = self.run_trial(model)
        min_distance = MIN_SEPARATION**2 * compute_min_center_distance(model)
        has_merged = compute_min_center_distance(trial) <= min_distance
        on_all_rows = self.norm.make_initial_model(self.norm.unwhiten(trial.centers), m)
        return has_merged, run_pass(self.shards, on_all_rows, with_sums=False).objective

    def run_trial(self, start: Model) -> Model:
        """Iterate on the sample, from a `start` in the whitened coordinates."""
        options = IterationOptions(sum(_STAGES), _TOLERANCE)
        return run_iterations(self.sample, self.euclidean_norm, start, options).model

    def draw_seed_centers(self, init: str) -> Array:
        """Return `init` seeds after one k-means step: at large m, a center on a row stays there."""
        return self.norm.unwhiten(self.run_kmeans(self.sample, init=init, max_iter=1, refine=False))

    @cached_property
    def kmeans_inertia(self) -> float:
        return run_pass(self.sample, Model(self.kmeans, 2), with_sums=False).inertia

    @cached_property
    def euclidean_norm(self) -> Norm:
        return make_norm("euclidean", self.sample, self.n_clusters)

    def keeps_centers_apart(self, m: float) -> bool:
        """Return True if a trial with `m` has separate centers and nearly the k-means inertia."""
        if self.n_clusters == 1 or not (self.kmeans_inertia and self.kmeans_min_distance):
            return True
        model = Model(self.kmeans, m)
        for n_passes in _STAGES:
            run = run_iterations(
                self.sample, self.euclidean_norm, model, IterationOptions(n_passes, _TOLERANCE)
            )
            model = run.model
            if (
                compute_min_center_distance(model)
                < _MIN_SAMPLE_SEPARATION**2 * self.kmeans_min_distance
            ):
                return False
            if run.converged:
                break
        inertia = run_pass(self.sample, model, with_sums=False).inertia
        return inertia <= _MAX_SAMPLE_INERTIA_RATIO * self.kmeans_inertia

    def find_separating_fuzzifier(self) -> float:
        """Return the largest value in FUZZIFIERS that keeps the centers apart."""
        if self.keeps_centers_apart(FUZZIFIERS[0]):
            return FUZZIFIERS[0]
        return FUZZIFIERS[
            bisect_left(FUZZIFIERS, True, 1, len(FUZZIFIERS) - 1, key=self.keeps_centers_apart)
        ]
