"""Local search over the centers: merge the cheapest pair of clusters and split another cluster.

After Fritzke, "Breathing k-means" (2020), and Fränti, "Efficiency of random swap clustering"
(2018).
"""

from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from fastclust._kernels.bisecting import splitting
from fastclust._kernels.core.rows import Rows
from fastclust._kernels.kmeans import measures
from fastclust._methods.kmeans.lloyd import KMeansResult, convert_means, run_lloyd
from fastclust._methods.kmeans.step import assign_and_accumulate, get_labels
from fastclust._methods.kmeans.trials import estimate_visit_cost, try_splits
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard
from fastclust._runtime.threads import run_blocks

_SPLIT_ITERATIONS = 3


@dataclass(frozen=True)
class RefinementOptions:
    min_gain_ratio: float
    """The lowest gain-to-cost ratio of a swap that is tried; iterations may recover the rest."""
    max_failed_swaps: int
    """The number of consecutive failed swaps that ends the search."""
    min_relative_gain: float
    """The fraction of the inertia that a round must save for the search to continue."""
    iterations: int
    rows_per_cluster: int
    """Of the sample that is refined instead of large data."""


QUICK = RefinementOptions(
    min_gain_ratio=0.3,
    max_failed_swaps=1,
    min_relative_gain=4e-3,
    iterations=10,
    rows_per_cluster=128,
)
THOROUGH = RefinementOptions(
    min_gain_ratio=0.0,
    max_failed_swaps=8,
    min_relative_gain=2e-4,
    iterations=30,
    rows_per_cluster=1024,
)


def refine_centers(
    shard: Shard,
    start: Array,
    options: RefinementOptions,
    spherical: bool,
    rng: np.random.Generator,
) -> Array:
    """Return the best centers that rounds of swaps reach from `start`. They have not converged."""
    fit, n_failures = _evaluate_centers(shard, start, options, spherical), 0
    while len(fit.centers) > 2 and fit.inertia > 0:
        partners, costs = find_cheapest_merges(fit.centers, fit.statistics.weights)
        is_candidate = fit.statistics.within_ss > options.min_gain_ratio * costs.min()
        if not is_candidate.any():
            break
        trials = _run_trial_splits(shard, fit, is_candidate, rng)
        gains = np.array([trial.gain for trial in trials])
        if n_failures:
            gains = gains * rng.random(len(gains))
            costs = costs * rng.random(len(costs))
        swaps = _choose_swaps(partners, costs, gains, options.min_gain_ratio, batch=not n_failures)
        expected_gain = sum(
            gains[split] - options.min_gain_ratio * costs[source] for source, _, split in swaps
        )
        if not swaps or (
            options.min_gain_ratio and expected_gain < options.min_relative_gain * fit.inertia
        ):
            break
        start = convert_means(_apply_swaps(fit, swaps, trials), fit.centers, spherical)
        trial = _evaluate_centers(shard, start, options, spherical)
        progressed = trial.inertia < fit.inertia * (1 - options.min_relative_gain)
        if trial.inertia < fit.inertia * (1 - 1e-9):
            fit = trial
        n_failures = 0 if progressed else n_failures + 1
        if n_failures >= options.max_failed_swaps:
            break
    return fit.centers


def _evaluate_centers(
    shard: Shard, start: Array, options: RefinementOptions, spherical: bool
) -> KMeansResult:
    """Run enough of Lloyd's iteration to estimate the inertia that `start` leads to."""
    tol = assign_and_accumulate(shard, start).inertia * options.min_relative_gain / 10
    return run_lloyd(shard, start, options.iterations, tol, "objective_change", spherical)


def find_cheapest_merges(centers: Array, weights: Array) -> tuple[Array, Array]:
    """Return each center's partner of least Ward cost, and that cost."""
    k, max_weight = len(centers), weights.max()
    partners, costs = np.empty(k, np.intp), np.empty(k)
    inverse_weights = (max_weight / np.maximum(weights, 1e-30 * max_weight)).astype(centers.dtype)
    find = partial(measures.find_cheapest_merges, Rows(centers, centers.dtype), inverse_weights)
    run_blocks(partial(find, partners, costs), k, k * (centers.shape[1] + 8))
    return partners, costs * max_weight


def _run_trial_splits(
    shard: Shard, fit: KMeansResult, is_candidate: Array, rng: np.random.Generator
) -> list[splitting.Cluster]:
    """Return every cluster of `fit`, after a short 2-means run on those in `is_candidate`."""
    context = splitting.SplitContext(
        shard.rows,
        shard.weights,
        shard.is_sparse,
        spherical=False,
        by_distance=True,
        n_init=1,
        adds_starts=True,
        max_iter=_SPLIT_ITERATIONS,
        tol=1e-3,
    )
    labels = get_labels(shard, fit.centers)
    clusters = context.make_clusters(labels, fit.statistics.weights, int(rng.random() * 2**53))
    try_splits(list(compress(clusters, is_candidate.tolist())), estimate_visit_cost(shard))
    return clusters


def _choose_swaps(
    partners: Array, costs: Array, gains: Array, min_gain_ratio: float, batch: bool
) -> list[tuple[int, int, int]]:
    """Return disjoint swaps (source, target, split): all with a net gain, or else the best one."""
    swaps: list[tuple[int, int, int]] = []
    used: set[int] = set()
    merges = iter(np.argsort(costs, kind="stable").tolist())
    for split in np.argsort(-gains, kind="stable").tolist():
        if split in used:
            continue
        used.add(split)
        for source in merges:
            # A cluster may be both the target and the split, if the net gain is positive.
            splits_target = partners[source] == split and gains[split] > costs[source]
            if source not in used and (splits_target or partners[source] not in used):
                break
        else:
            break
        if gains[split] <= costs[source] * (1 if swaps else min_gain_ratio):
            break
        swaps.append((source, int(partners[source]), split))
        used.update(swaps[-1])
        if not batch:
            break
    return swaps


def _apply_swaps(
    fit: KMeansResult, swaps: list[tuple[int, int, int]], trials: list[splitting.Cluster]
) -> Array:
    """Return the centers of `fit` after `swaps`, each of which merges source into target."""
    centers = fit.centers.astype(np.float64)
    source, target, split = np.array(swaps).T
    pairs = np.array([trials[cluster].pair for cluster in split]).reshape(len(swaps), 2, -1)
    source_centers = centers[source]
    merged_weights = fit.statistics.weights[source] + fit.statistics.weights[target]
    # A cluster that is both the target and the split keeps the child nearer to the source.
    distances = np.square(pairs - source_centers[:, None]).sum(axis=2)
    is_reversed = (target == split) & (distances[:, 1] < distances[:, 0])
    pairs[is_reversed] = pairs[is_reversed, ::-1]
    centers[split], centers[source] = pairs[:, 0], pairs[:, 1]
    fractions = fit.statistics.weights[source] / np.where(merged_weights > 0, merged_weights, 1)
    centers[target] += fractions[:, None] * (source_centers - centers[target])
    return centers
