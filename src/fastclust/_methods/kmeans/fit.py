"""The k-means driver: seed, refine, iterate, and keep the best of several runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fastclust._methods.kmeans.lloyd import KMeansResult, run_lloyd
from fastclust._methods.kmeans.refine import QUICK, THOROUGH, RefinementOptions, refine_centers
from fastclust._methods.kmeans.sampling import draw_distinct_rows, draw_sample
from fastclust._methods.kmeans.seeding import seed_centers, seed_rows
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import track_progress
from fastclust._runtime.shards import Shards, require_centers

Init = str | Array | Callable[[], Array]

_MIN_SAMPLE_SIZE = 1024


@dataclass(frozen=True)
class KMeansOptions:
    """Validated options. `init`, and `tol` under the objective rules, are in the rows' scale."""

    n_clusters: int
    init: Init = "k-means++"
    n_init: int = 1
    max_iter: int = 300
    tol: float = 1e-4
    stop: str = "centers"
    refine: bool | Literal["auto"] = "auto"
    spherical: bool = False
    on_iteration: Callable[[int, float], object] | None = None
    """Called with the index and the inertia of each iteration over all rows."""


def initialize_centers(shards: Shards, k: int, init: Init, rng: np.random.Generator) -> Array:
    """Return `k` centers from `init`: a method's name, an array, or a callable."""
    if isinstance(init, str):
        return (seed_centers if init == "k-means++" else draw_distinct_rows)(shards, k, rng)
    return np.array(init() if callable(init) else init, shards.dtype, order="C")


def fit_kmeans(shards: Shards, options: KMeansOptions, rng: np.random.Generator) -> KMeansResult:
    """Return the run with the lowest inertia. `assign_rows` then gives its labels."""
    require_centers(shards, options.n_clusters)
    with track_progress("k-means iterations", None) as advance:
        best = _run_once(shards, options, rng, advance)
        for _ in range(options.n_init - 1):
            fit = _run_once(shards, options, rng, advance)
            if fit.inertia < best.inertia * (1 - 1e-9):
                best = fit
    return best


def _choose_refinement(options: KMeansOptions) -> RefinementOptions | None:
    if options.refine == "auto":
        return QUICK if isinstance(options.init, str) and options.init == "k-means++" else None
    return THOROUGH if options.refine else None


def _run_once(
    shards: Shards,
    options: KMeansOptions,
    rng: np.random.Generator,
    advance: Callable[[int], object],
) -> KMeansResult:
    def report_iteration(iteration: int, inertia: float) -> None:
        advance(1)
        if options.on_iteration is not None:
            options.on_iteration(iteration, inertia)

    centers = _seed_and_refine(shards, options, rng)
    stop_options = options.max_iter, options.tol, options.stop
    return run_lloyd(shards, centers, *stop_options, options.spherical, report_iteration)


def _seed_and_refine(shards: Shards, options: KMeansOptions, rng: np.random.Generator) -> Array:
    k, init, refinement = options.n_clusters, options.init, _choose_refinement(options)
    if refinement is None or k < 3:
        return initialize_centers(shards, k, init, rng)
    size = max(refinement.rows_per_cluster * k, _MIN_SAMPLE_SIZE)
    # Refine on all rows, unless a sample is much smaller.
    rows = shards.local if shards.n_rows <= 3 * size else None
    if isinstance(init, str) and init == "k-means++":
        centers, _, sample = seed_rows(shards, k, rng, min_sample_size=0 if rows else size)
        rows = rows or sample
    else:
        centers = initialize_centers(shards, k, init, rng)
    rows = rows or draw_sample(shards, size, rng, guide=centers)
    return refine_centers(rows, centers, refinement, options.spherical, rng)
