"""The iteration behind `cmeans`, from memberships to memberships (Ross, "Fuzzy Logic with
Engineering Applications", 2010), with every matrix that scikit-fuzzy returns.

Matrices here have one row per sample and are column-major.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._methods.fuzzy.collapse import describe_collapse
from fastclust._methods.fuzzy.indices import partition_coefficient
from fastclust._methods.fuzzy.metrics import (
    DistanceFunction,
    make_distance_function,
    require_fitted_parameters,
)
from fastclust._methods.fuzzy.model import Model, measure_membership_change, write_outputs
from fastclust._methods.fuzzy.norms import make_norm
from fastclust._methods.fuzzy.pilot import Pilot
from fastclust._methods.fuzzy.prediction import scale_to_model
from fastclust._methods.fuzzy.step import run_pass, update_memberships
from fastclust._runtime.arrays import Array
from fastclust._runtime.opening import require_comparable
from fastclust._runtime.progress import track_progress
from fastclust._runtime.shards import Shard

_CANCELLATION_RATIO = 1e-5  # an objective that falls by this factor is recomputed
_PROBE_ROWS = 64


@dataclass(frozen=True)
class CMeansResult:
    """`history` holds Σ uᵐ d² with each iteration's old memberships and new centers."""

    centers: Array
    membership: Array
    initial_membership: Array
    distances: Array
    history: Array
    partition_coefficient: float
    warning: str | None = None


def _allocate_matrix(shard: Shard, model: Model) -> Array:
    return np.empty((len(model.centers), shard.n_rows)).T


def _compute_matrices(
    shard: Shard, model: Model, distance_function: DistanceFunction | None
) -> tuple[Array, Array]:
    """Return the memberships and the distances."""
    if distance_function is not None:
        given = distance_function(model.centers)
        return update_memberships(shard.rows, model, None, given=given).membership, given.data
    membership, distances = _allocate_matrix(shard, model), _allocate_matrix(shard, model)
    write_outputs(shard.rows, model, None, membership, distances, 1 / shard.scale)
    return membership, distances


def fit_cmeans(
    shard: Shard,
    n_clusters: int,
    m: float,
    error: float,
    max_iter: int,
    metric: Any,
    init: Rows | None,
    rng: np.random.Generator,
) -> CMeansResult:
    """Iterate until the memberships change by less than `error`, in the Frobenius norm."""
    norm = make_norm("euclidean", require_comparable(shard), n_clusters)
    pilot = Pilot(shard, norm, n_clusters, rng)
    distance_function = make_distance_function(shard.rows, metric)
    if init is None:
        model = pilot.choose_start(m)
        init = Rows(_compute_matrices(shard, model, distance_function)[0], np.float64)
    else:
        model = Model(np.repeat(norm.moments.mean, n_clusters, axis=0), m)
    start = shard, model, init, error * error
    if distance_function is None:
        iterations = _run_euclidean(*start)
    else:
        iterations = _run_with_distances(*start, distance_function)
    history: list[float] = []
    converged = False
    with track_progress("fuzzy c-means", max_iter) as advance:
        while not converged and len(history) < max_iter:
            model, objective, converged = next(iterations)
            history.append(objective)
            advance(1)
    warning = describe_collapse(run_pass(shard, model, with_sums=False), pilot)
    membership, distances = _compute_matrices(shard, model, distance_function)
    centers, coefficient = model.centers / shard.scale, partition_coefficient(membership)
    return CMeansResult(
        centers, membership, init.data, distances, np.array(history), coefficient, warning
    )


def _run_euclidean(
    shard: Shard, model: Model, init: Rows, threshold: float
) -> Iterator[tuple[Model, float, bool]]:
    """Yield each iteration's model, objective and convergence flag, without storing memberships."""
    given: Rows | None = init
    while True:
        step = run_pass(shard, model, given)
        centers, gain = step.compute_update()
        new, objective = Model(centers, model.m), step.objective - gain
        if objective < _CANCELLATION_RATIO * step.objective:
            old = given or Rows(_compute_matrices(shard, model, None)[0], np.float64)
            objective = run_pass(shard, new, old, with_sums=False).objective
        if not threshold:
            converged = False
        elif given is None:
            change = measure_membership_change(shard, model, new, threshold, squared=True)
            converged = change < threshold
        else:
            # The first few rows almost always exceed the threshold.
            probe = Rows(shard.rows.data[:_PROBE_ROWS], np.float64, shard.scale)
            old = Rows(init.data, np.float64)
            converged = all(
                update_memberships(rows, new, old).change < threshold
                for rows in (probe, shard.rows)
            )
        yield new, objective / shard.scale / shard.scale, converged
        model, given = new, None


def _run_with_distances(
    shard: Shard, model: Model, init: Rows, threshold: float, distance_function: DistanceFunction
) -> Iterator[tuple[Model, float, bool]]:
    step, old = run_pass(shard, model, init), Rows(init.data, np.float64)
    while True:
        model = Model(step.compute_means(), model.m)
        given = distance_function(model.centers)
        update = update_memberships(shard.rows, model, old, given=given, with_sums=True)
        yield model, update.old_objective, update.change < threshold
        step, old = update.step, Rows(update.membership, np.float64)


def predict_cmeans(
    shard: Shard,
    centers: Array,
    m: float,
    error: float,
    max_iter: int,
    metric: Any,
    metric_params: Mapping[str, Any],
    initial: Array,
) -> CMeansResult:
    """Compute memberships for fixed `centers`. A second iteration would not change them."""
    require_fitted_parameters(metric, metric_params)
    rescaled, model, _ = scale_to_model(shard, centers, m)
    rows, old = cast("Shard", rescaled).rows, Rows(initial, np.float64)
    if (distance_function := make_distance_function(rows, metric, metric_params)) is None:
        distances = _allocate_matrix(shard, model)
        update = update_memberships(rows, model, old, distances=distances)
    else:
        given = distance_function(model.centers)
        update, distances = update_memberships(rows, model, old, given=given), given.data
    n_iter = 1 if update.change < error * error else min(2, max_iter) if error else max_iter
    history = np.array([update.old_objective] + [update.step.objective] * (n_iter - 1))
    return CMeansResult(
        centers, update.membership, initial, distances, history, update.squares / len(rows)
    )
