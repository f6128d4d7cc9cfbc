"""Greedy k-means++ on a sample, repeated on a new sample if the first missed distant rows."""

import math
from typing import NamedTuple

import numpy as np

from fastclust._kernels.kmeans import seeding as kernel
from fastclust._methods.kmeans.sampling import Sample, ShardSampler, draw_sample
from fastclust._methods.kmeans.statistics import count_row_elements
from fastclust._methods.sampling import fit_and_validate
from fastclust._runtime.arrays import Array
from fastclust._runtime.memory import require_memory
from fastclust._runtime.shards import Shard, Shards, require_centers
from fastclust._runtime.threads import run_blocks

_MIN_TRIALS = 4  # one tile product evaluates this many for about the cost of one
_MAX_TABLE_ELEMENTS = 2**18  # of a pool that serves several seeds
_MAX_SEEDS_PER_POOL = 16
_SAMPLING_WORK = 2**22  # the fixed cost of sampling, in multiply-adds


class Seeds(NamedTuple):
    centers: Array
    indices: Array
    """The row index of each center."""
    sample: Sample | None
    """The validated sample that the seeds guided, or None if all rows were used."""


def seed_centers(shards: Shards, k: int, rng: np.random.Generator) -> Array:
    """Return `k` centers by greedy k-means++."""
    return seed_rows(shards, k, rng).centers


def seed_rows(
    shards: Shards,
    k: int,
    rng: np.random.Generator,
    n_trials: int | None = None,
    min_sample_size: int = 0,
) -> Seeds:
    """Choose `k` rows by k-means++, with `n_trials` candidates per seed. If a sample is drawn, it
    has at least `min_sample_size` rows."""
    require_centers(shards, k)
    row_size = count_row_elements(shards)
    row_bytes = int(row_size * shards.dtype.itemsize)
    # Rows with few features are cheap enough for a larger sample.
    size = max(min(2048, max(512, 2**18 // row_bytes)), k * min(32, max(4, 4096 // row_bytes)))
    if (local := shards.local) and not _should_sample(local, k, size, row_size):
        seeds = choose_greedy_seeds(local, k, rng, n_trials)
        return Seeds(local.rows.take(seeds), seeds, None)
    indices = np.empty(k, np.intp)

    def choose_seeds(sample: Sample) -> Array:
        seeds = choose_greedy_seeds(sample, k, rng, n_trials)
        indices[:] = sample.indices[seeds]
        return sample.rows.take(seeds)

    centers, sample = fit_and_validate(
        ShardSampler(shards),
        choose_seeds,
        draw_sample(shards, size, rng),
        max(size, min_sample_size),
        rng,
    )
    return Seeds(centers, indices, sample)


def draw_validated_sample(shards: Shards, size: int, k: int, rng: np.random.Generator) -> Sample:
    """Draw about `size` rows, guided by `k` seeds that a pass over all rows has validated."""
    if size >= shards.n_rows:
        return draw_sample(shards, size, rng)
    centers, _, sample = seed_rows(shards, k, rng, min_sample_size=size)
    return sample or draw_sample(shards, size, rng, guide=centers)


def _should_sample(shard: Shard, k: int, size: int, row_size: float) -> bool:
    """Return True if seeding on `size` rows saves more than the passes that validate it cost."""
    seeding_cost = k * (_count_trials(k) + 3) * (row_size + 6)
    validation_cost = (k + 16) * (row_size + 6)
    table_bytes = shard.n_rows * (_count_trials(k) + 2) * shard.dtype.itemsize
    saved = (shard.n_rows - 2 * size) * seeding_cost - shard.n_rows * validation_cost
    return saved > _SAMPLING_WORK or (shard.n_rows > size and table_bytes > 2**23)


def _count_trials(k: int) -> int:
    return max(_MIN_TRIALS, 2 + int(math.log(k)))


def choose_greedy_seeds(
    shard: Shard, k: int, rng: np.random.Generator, n_trials: int | None = None
) -> Array:
    """Return the indices of `k` rows, by greedy k-means++ on all rows of `shard`.

    If `n_trials` is None, later seeds share pools of candidates.
    """
    n_rows, seeds_per_pool = shard.n_rows, 1
    if n_trials is None:
        n_trials = _count_trials(k)
        seeds_per_pool = max(
            1, min(k // 4, _MAX_SEEDS_PER_POOL, _MAX_TABLE_ELEMENTS // (n_trials * n_rows))
        )
    size = n_trials * seeds_per_pool * n_rows * shard.dtype.itemsize
    require_memory(size, f"Trying {n_trials:,} candidates for each seed", "Lower n_local_trials.")
    weights = 1 if shard.weights is None else shard.weights / shard.weights.max()
    seeds, sparse = np.empty(k, np.intp), shard.is_sparse
    seeder = kernel.Seeder(shard.rows, weights, sparse, seeds, n_trials * seeds_per_pool)
    n_buckets = -(-n_rows // kernel.BUCKET_SIZE)
    bucket_elements = (
        0 if sparse else kernel.BUCKET_SIZE * (shard.n_features + 2)
    )  # sparse: one task
    while (done := seeder.n_seeds) < k:
        count = min(seeds_per_pool, done // 3 or 1, k - done)
        pool_size = n_trials * count if done else 1
        seeder.draw_candidates(rng.random(pool_size))
        run_blocks(seeder.measure_candidates, n_buckets, (pool_size + 6) * bucket_elements)
        seeder.choose_seeds(count)
    return seeds
