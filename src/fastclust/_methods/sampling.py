"""The validated sample: weighted, with the rare and distant rows, and checked against all rows.

The draw is the sensitivity sampling of Bachem, Lucic and Krause, "Practical coreset constructions
for machine learning" (2017). `SpaceSampler` applies it under any metric, and
`kmeans.sampling.ShardSampler` to squared Euclidean distances on shards.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from fastclust._kernels.kmeans import strata
from fastclust._runtime.arrays import Array

if TYPE_CHECKING:
    from fastclust._methods.distances import Space

_MAX_ROUNDS = 12  # each round reveals the distant rows of one more order of magnitude
_PILOT_ROWS = 1024


class WeightedIndices(NamedTuple):
    """Ascending row indices, with weights such that sums over them estimate sums over all rows."""

    indices: Array
    weights: Array


class Sampler[Sample](Protocol):
    """Draws weighted samples. A `guide` is an array with one entry for each prototype."""

    loss_exponent: int
    """The loss of a row is its distance to the nearest prototype, to this power."""

    def draw(self, size: int, rng: np.random.Generator, guide: Array | None = None) -> Sample:
        """Draw about `size` rows: by weight, or by sensitivity in a pass over all rows."""

    def measure_losses(self, sample: Sample, guide: Array) -> Array:
        """Return the loss of each sampled row."""


def compute_sampling_rates(
    size: int, weight_in_clusters: Array, total_loss: float
) -> tuple[Array, float]:
    """Return the expected draws per unit of weight in each cluster, and per unit of weighted loss.

    A third of the draws go by weight, a third are split equally among the clusters, which keeps
    rare ones, and a third go by loss, which keeps distant rows.
    """
    n_clusters = len(weight_in_clusters)
    divisors = np.where(weight_in_clusters > 0, weight_in_clusters, np.inf) * n_clusters
    weight_rates = size / 3 * (1 / weight_in_clusters.sum() + 1 / divisors.clip(min=1e-200))
    return weight_rates, size / 3 / max(total_loss or 1e280, 1e-280)


def fit_and_validate(
    sampler: Sampler[Any],
    fit: Callable[[Any], Array],
    sample: Any,
    size: int,
    rng: np.random.Generator,
) -> tuple[Array, Any]:
    """Call `fit(sample)` for prototypes, and resample until a pass over all rows confirms them.

    They are rejected if rows twice as distant as any that `fit` saw hold over a quarter of the
    mean loss of a cluster. Return the prototypes and a new sample of about `size` rows that they
    guided.
    """
    for _ in range(_MAX_ROUNDS):
        guide = fit(sample)
        threshold = 2**sampler.loss_exponent * sampler.measure_losses(sample, guide).max()
        del sample
        sample = sampler.draw(size, rng, guide)
        losses = sampler.measure_losses(sample, guide)
        weighted = losses * sample.weights
        if weighted[losses > threshold].sum() <= weighted.sum() / (4 * len(guide)):
            break
    return guide, sample


class SpaceSampler:
    """The `Sampler` of a `Space` whose rows have positive `weights`. A guide holds row indices.

    Every cluster of each of the `labelings` (codes from 0) is represented too, and a sample has at
    least `min_size` rows however unequal the weights are.
    """

    loss_exponent = 1

    def __init__(
        self,
        space: Space,
        weights: Array | None = None,
        labelings: Sequence[Array] = (),
        min_size: int = 0,
    ) -> None:
        self.space, self.labelings, self.min_size = space.rescale(), labelings, min_size
        self.weights = np.ones(space.n_rows) if weights is None else weights
        self._assignment: tuple[Array, Array, Array] | None = None

    def draw(
        self, size: int, rng: np.random.Generator, guide: Array | None = None
    ) -> WeightedIndices:
        weights = self.weights
        if guide is None:
            rates = np.full(len(weights), size / weights.sum())
        else:
            labels, distances = self.assign_rows(guide)
            total_loss = float((distances * weights).sum())
            rates = np.zeros(len(weights))
            for codes in labels, *self.labelings:
                weight_in_clusters = np.bincount(codes, weights)
                by_weight, by_loss = compute_sampling_rates(size, weight_in_clusters, total_loss)
                rates += by_weight[codes] / (1 + len(self.labelings))
            rates += np.minimum(distances, 1e300 / max(by_loss, 1)) * by_loss
        if self.min_size:
            rates = np.maximum(rates, (self.min_size + 2) / len(weights) / weights.clip(1e-300))
        return WeightedIndices(*strata.draw_rows(rates, weights, int(rng.integers(2**63)), 0))

    def measure_losses(self, sample: WeightedIndices, guide: Array) -> Array:
        return np.asarray(self.assign_rows(guide)[1][sample.indices])

    def assign_rows(self, guide: Array) -> tuple[Array, Array]:
        """Return `find_nearest_rows` for all rows; the last result is cached."""
        if self._assignment is None or self._assignment[0] is not guide:
            self._assignment = guide, *find_nearest_rows(self.space, guide)
        return self._assignment[1:]

    def draw_validated(self, size: int, k: int, rng: np.random.Generator) -> WeightedIndices:
        """Draw about `size` rows, guided by `k` validated seeds."""
        pilot_size = min(size, max(_PILOT_ROWS, 4 * k))
        pilot = self.draw(pilot_size, rng)
        guide, _ = fit_and_validate(
            self, lambda sample: self._choose_seeds(sample, k, rng), pilot, pilot_size, rng
        )
        return self.draw(size, rng, guide)

    def _choose_seeds(self, sample: WeightedIndices, k: int, rng: np.random.Generator) -> Array:
        """Choose up to `k` distinct sampled rows by D² sampling."""
        part = self.space.take(sample.indices)
        seeds: list[int] = []
        min_distances, probabilities = np.full(part.n_rows, np.inf), sample.weights
        while len(seeds) < k and probabilities.any():
            cumulative = probabilities.cumsum()
            seed = int(cumulative.searchsorted((1 - rng.random()) * cumulative[-1]))
            seeds.append(seed)
            distances = part.compute_block(slice(seed, seed + 1), slice(None))[0]
            min_distances = np.minimum(min_distances, distances)
            min_distances[seed] = 0
            probabilities = sample.weights * (min_distances / (min_distances.max() or 1)) ** 2
        return np.asarray(sample.indices[seeds])


def find_nearest_rows(space: Space, columns: Array | slice = slice(None)) -> tuple[Array, Array]:
    """Return each row's nearest of `columns` (the first of several) and its float64 distance.

    A pair without a distance, such as two rows with no column in common, is skipped.
    """
    lenient = space.allow_undefined()
    labels, distances = np.empty(space.n_rows, np.intp), np.empty(space.n_rows)

    def assign_strip(rows: slice) -> None:
        block = lenient.compute_block(rows, columns)
        nearest = block.argmin(axis=1)
        if np.isnan(block[np.arange(len(block)), nearest]).any():
            is_undefined = np.isnan(block)
            # This raises the metric's error for a row that has no distance at all.
            space.compute_block(rows.start + np.flatnonzero(is_undefined.all(axis=1))[:1], columns)
            nearest = np.where(is_undefined, np.inf, block).argmin(axis=1)
        labels[rows], distances[rows] = nearest, block[np.arange(len(block)), nearest]

    n_columns = space.n_columns if isinstance(columns, slice) else len(columns)
    space.run(assign_strip, space.split_strips(n_columns))
    return labels, distances
