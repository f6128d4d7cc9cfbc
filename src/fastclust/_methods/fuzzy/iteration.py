"""Alternating optimization (Bezdek, Ehrlich and Full, "FCM: the fuzzy c-means clustering
algorithm", 1984), accelerated by SQUAREM (Varadhan and Roland, "Simple and globally convergent
methods for accelerating the convergence of any EM algorithm", 2008)."""

import math
from dataclasses import dataclass

import numpy as np

from fastclust._kernels.fuzzy import factors
from fastclust._methods.fuzzy.model import Model, measure_membership_change
from fastclust._methods.fuzzy.norms import Norm
from fastclust._methods.fuzzy.step import Memberships, PassResult, run_pass
from fastclust._methods.kmeans.stopping import is_small_for_bulk
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import track_progress
from fastclust._runtime.shards import Shards

STOP_RULES = ("centers", "objective", "objective_change", "membership")

# Centers whose dispersion is between these fractions of the data's variance may be about to
# separate.
_MAX_DISPERSION, _MIN_DISPERSION = 1e-2, 1e-11
_STEP_LENGTH_GROWTH = 4


@dataclass(frozen=True)
class IterationOptions:
    max_iter: int
    tol: float
    stop: str = "centers"
    accelerate: bool = True


@dataclass(frozen=True)
class IterationResult:
    model: Model
    history: list[float]
    """The objective after each iteration but the last, whose model has not been evaluated."""
    converged: bool


def run_iterations(
    shards: Shards,
    norm: Norm,
    model: Model,
    options: IterationOptions,
    given: Memberships | None = None,
) -> IterationResult:
    """Iterate from `model`, one pass per iteration. The first uses the `given` memberships."""
    history: list[float] = []
    if given is not None:
        model = norm.compute_next_model(run_pass(shards, model, given))
        if options.max_iter == 1:
            return IterationResult(model, history, False)
    current = run_pass(shards, model)
    if given is not None:
        history.append(current.objective)
    previous: tuple[Model, Array] | None = None  # the preceding model and its shift
    max_step_length = float(_STEP_LENGTH_GROWTH)
    last_squared_shift = -1.0

    with track_progress("fuzzy c-means", options.max_iter) as advance:
        while True:
            next_model = norm.compute_next_model(current)
            shift = norm.compute_shift(current.model, next_model)
            squared_shift = _compute_squared_norm(shift)
            is_slowing = squared_shift <= max(last_squared_shift, 0)
            may_stop = options.tol > 0 and is_slowing
            next_pass = None
            if may_stop and options.stop.startswith("objective"):
                next_pass = run_pass(shards, next_model)
                baseline = 0 if options.stop == "objective" else current.objective
                may_stop = (
                    abs(next_pass.objective - baseline) * norm.unit * norm.unit <= options.tol
                )
            elif may_stop and options.stop == "centers":
                may_stop = _is_small_shift(norm, options.tol, current, next_model, squared_shift)
            elif may_stop:
                arguments = current.model, next_model, options.tol, False
                may_stop = max(shards.map(measure_membership_change, *arguments)) <= options.tol
            converged = may_stop and not _may_separate(norm, next_model, squared_shift)
            if converged or len(history) + 1 == options.max_iter:
                return IterationResult(next_model, history, converged)

            step_length = (
                _compute_step_length(previous[1], shift) if previous and options.accelerate else 0
            )
            if previous and step_length > 1:
                bounded_length = min(step_length, max_step_length)
                model = _extrapolate_model(previous[0], current.model, next_model, bounded_length)
                trial = run_pass(shards, model)
                if trial.objective <= current.objective:
                    current, last_squared_shift = trial, -1
                    max_step_length *= _STEP_LENGTH_GROWTH if step_length >= max_step_length else 1
                else:
                    max_step_length = max(bounded_length / _STEP_LENGTH_GROWTH, 2)
                previous = None
            else:
                previous, last_squared_shift = (current.model, shift), squared_shift
                current = next_pass or run_pass(shards, next_model)
            history.append(current.objective)
            advance(1)


def _compute_squared_norm(vector: Array) -> float:
    # A BLAS dot product of a long vector could depend on that library's thread count.
    return float(vector.dot(vector) if len(vector) < 1024 else np.einsum("i,i->", vector, vector))


def _is_small_shift(
    norm: Norm, tol: float, old: PassResult, new: Model, squared_shift: float
) -> bool:
    if not squared_shift <= tol * norm.mean_variance:
        return False
    weights = old.weight_in_clusters
    if not weights.any():
        return True
    return is_small_for_bulk(squared_shift, tol, norm.whiten(new.centers), weights, old.objective)


def _may_separate(norm: Norm, model: Model, squared_shift: float) -> bool:
    """Return True if the centers are close together and still moving relative to their distance.

    Random memberships put all centers near the mean, where shifts are small before convergence.
    """
    dispersion = _compute_squared_norm(norm.whiten(model.centers - model.centers[0]).ravel())
    variance = norm.mean_variance * len(model.centers)
    is_concentrated = _MIN_DISPERSION * variance < dispersion < _MAX_DISPERSION * variance
    return is_concentrated and squared_shift > 1e-5 * dispersion


def _compute_step_length(first: Array, second: Array) -> float:
    """Return the SQUAREM step length from two successive shifts, `first` and `second`."""
    curvature = _compute_squared_norm(second - first)
    return math.sqrt(_compute_squared_norm(first) / curvature) if curvature else 0


def _extrapolate_model(a: Model, b: Model, c: Model, step_length: float) -> Model:
    """Extrapolate from successive models `a`, `b` and `c`. A `step_length` of 1 gives `c`."""

    def extrapolate(x: Array, y: Array, z: Array) -> Array:
        result: Array = x + 2 * step_length * (y - x) + step_length**2 * ((z - y) - (y - x))
        return result

    factor = c.factor
    if a.factor is not None and b.factor is not None and factor is not None and factor.ndim == 3:
        factor = factors.normalize_volumes(extrapolate(a.factor, b.factor, factor))
    return Model(extrapolate(a.centers, b.centers, c.centers), c.m, factor)
