"""Initialization for the adaptive norm.

K-means splits long parallel clusters crosswise, and the adaptive iteration does not recover from
that. So starts for spherical, parallel and crossing clusters each run on the sample, and the one
with the lowest objective is kept.
"""

import numpy as np

from fastclust._kernels.fuzzy import factors
from fastclust._methods.distances import build_space
from fastclust._methods.fuzzy.iteration import IterationOptions, run_iterations
from fastclust._methods.fuzzy.model import Model
from fastclust._methods.fuzzy.norms import Norm, make_norm
from fastclust._methods.fuzzy.pilot import Pilot
from fastclust._methods.fuzzy.step import run_pass
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import make_shard

_MAX_PAIR_ROWS, _MAX_PAIR_ITER, _SHAPE_TOLERANCE = 400, 10, 1e-3
_TRIAL_OPTIONS = IterationOptions(max_iter=100, tol=1e-4)


def choose_adaptive_start(pilot: Pilot, m: float) -> Model:
    sample, c = pilot.sample, pilot.n_clusters
    norm = make_norm("adaptive", sample, c)
    assert norm.factor is not None
    assert pilot.norm.factor is not None
    spherical_start = norm.make_initial_model(pilot.norm.whiten(pilot.choose_start(m).centers), m)
    mean_start = norm.make_initial_model(np.repeat(norm.moments.mean, c, axis=0), m)
    starts = [(spherical_start, None), (mean_start, int(pilot.rng.integers(2**63)))]
    if sample.n_rows > c and norm.factor.any():
        starts.append((_make_parallel_start(pilot, norm, m), None))
    models = (
        run_iterations(sample, norm, start, _TRIAL_OPTIONS, given).model for start, given in starts
    )
    best = min(models, key=lambda model: run_pass(sample, model, with_sums=False).objective)
    # A column can vary too rarely for the sample to show it; the first step then gives it a weight.
    assert best.factor is not None
    shapes = factors.normalize_volumes(best.factor * pilot.norm.factor)
    return Model(pilot.norm.unwhiten(best.centers), m, shapes)


def _make_parallel_start(pilot: Pilot, norm: Norm, m: float) -> Model:
    """Run k-means in an estimate of the norm that all clusters share."""
    sample, c = pilot.sample, pilot.n_clusters
    rows = sample.rows.read(0, sample.n_rows)
    assert norm.factor is not None
    factor = _estimate_shared_factor(pilot.rng.permutation(rows)[:_MAX_PAIR_ROWS], norm.factor, c)
    centers = pilot.run_kmeans(make_shard(rows @ factor.T, sample.weights))
    # Columns that the factor ignores stay at their mean.
    ignored = np.diagonal(factor) == 0
    centers = np.linalg.solve(factor + np.diag(ignored), centers.T).T + ignored * norm.moments.mean
    return Model(np.ascontiguousarray(centers), m, np.tile(factor, (c, 1, 1)))


def _estimate_shared_factor(points: Array, standardizer: Array, n_clusters: int) -> Array:
    """Estimate the clusters' common factor from the differences of the closest pairs of `points`.

    Those pairs lie mostly within clusters, and more so when selected in the estimated norm.
    """
    points = points - points.mean(axis=0)
    factor: Array = factors.compute_adaptive_factors((points.T @ points)[None], standardizer)[0]
    is_pair = np.empty((len(points), len(points)))
    for _ in range(_MAX_PAIR_ITER):
        distances = build_space(points @ factor.T, "sqeuclidean").compute_square()
        subsample = distances[::4].ravel()
        rank = len(subsample) // (2 * n_clusters)
        np.less_equal(distances, np.partition(subsample, rank)[rank], out=is_pair)
        scatter = points.T @ (is_pair.sum(axis=1)[:, None] * points - is_pair @ points)
        previous, factor = factor, factors.compute_adaptive_factors(scatter[None], standardizer)[0]
        shapes = factors.compute_shapes(np.stack([previous, factor]), standardizer)
        if np.abs(shapes[1] - shapes[0]).max() < _SHAPE_TOLERANCE:
            break
    return factor
