"""One step of a stream of batches."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastclust._kernels.kmeans import streaming
from fastclust._methods.kmeans.lloyd import convert_means
from fastclust._methods.kmeans.step import (
    assign_and_accumulate,
    assign_rows,
    compute_inertia,
    get_labels,
)
from fastclust._methods.minibatch.drift import (
    DriftState,
    detect_drift,
    redistribute_centers,
    smooth_row_loss,
)
from fastclust._methods.minibatch.update import Update, reassign_centers, update_centers
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard, Shards
from fastclust._runtime.threads import run_blocks

_ROWS_BETWEEN_REASSIGNMENTS = 10  # for each center
_STEPS_BETWEEN_REASSIGNMENTS = 16
_MIN_ELEMENTS_FOR_STATISTICS = 16  # of the batch, for each element of the centers


class StreamState(NamedTuple):
    """In the batch's scale and dtype."""

    centers: Array
    weights: Array
    residuals: Array | None = None
    """The rounding errors of float32 centers. Without them, small updates would round to zero."""
    drift: DriftState | None = None


@dataclass(frozen=True)
class StepResult:
    state: StreamState
    batch_weight: float
    inertia_before: float
    inertia: float
    """Of the batch about the new centers if it was labeled, else `inertia_before`."""
    labels: Any


def learn_batch(
    batch: Shards,
    state: StreamState,
    *,
    ratio: float,
    spherical: bool,
    compute_labels: bool,
    seed: int,
    n_steps: int,
) -> StepResult:
    """Update `state` with `batch`, after `n_steps` earlier batches. A `ratio` of 0 disables
    reassignment."""
    centers, weights, residuals, drift = state
    if centers.dtype == np.float32:
        residuals = np.zeros_like(centers) if residuals is None else residuals.copy()
    period = -(-_ROWS_BETWEEN_REASSIGNMENTS * len(centers) // batch.n_rows)
    is_due = (n_steps + 1) % max(period, _STEPS_BETWEEN_REASSIGNMENTS) == 0
    reassigns = is_due and weights.min() < ratio * weights.max()
    update, n_passes = None, 1 + compute_labels
    local = batch.local
    # For a small batch, the k × d sums of its statistics would cost more than reading its rows.
    if local and local.n_elements < _MIN_ELEMENTS_FOR_STATISTICS * centers.size and not reassigns:
        before = compute_inertia(local, centers, n_passes)
        new_centers, added_weights, costs = _update_from_rows(
            local, centers, weights, residuals, spherical
        )
    else:
        update = update_centers(batch, centers, weights, spherical, n_passes=n_passes)
        before, added_weights = update.statistics.inertia, update.statistics.weights
        new_centers, costs = _apply_update(update, centers, weights, residuals, spherical)
    state = StreamState(new_centers, weights + added_weights, residuals)

    if ratio and len(centers) > 1 and added_weights.any():
        drift = drift or DriftState.start(centers, weights, before / batch.n_rows)
        drift, has_drifted = detect_drift(
            drift, new_centers, state.weights, costs, before, batch.n_rows
        )
        state = state._replace(drift=drift)
        if has_drifted:
            rng = np.random.default_rng((seed, n_steps))
            new_centers, weights = redistribute_centers(
                batch, drift, centers, weights, spherical, rng
            )
            loss = smooth_row_loss(
                drift.row_loss, compute_inertia(batch, new_centers), batch.n_rows
            )
            state = StreamState(
                new_centers, weights, drift=DriftState.start(new_centers, weights, loss)
            )
        elif reassigns and update and local:
            rng = np.random.default_rng((seed, n_steps))
            if (
                result := reassign_centers(local, centers, update, ratio, spherical, rng)
            ) is not update:
                new_centers, weights = result.centers, result.weights
                drift = DriftState.start(new_centers, weights, drift.row_loss)
                state = StreamState(new_centers, weights, drift=drift)

    after, labels = before, None
    if compute_labels:
        centers = state.centers
        after = (
            assign_and_accumulate(batch, centers).inertia
            if update
            else compute_inertia(batch, centers)
        )
        labels = assign_rows(batch, centers)
    return StepResult(state, float(added_weights.sum()), before, after, labels)


def _apply_update(
    update: Update, centers: Array, weights: Array, residuals: Array | None, spherical: bool
) -> tuple[Array, Array]:
    """Return the new centers and Ward's cost of each one's update. Overwrites `residuals`."""
    statistics, new_centers = update.statistics, update.centers
    old_fractions = weights / np.maximum(update.weights, 1e-300)
    if residuals is not None:
        exact = statistics.means + old_fractions[:, None] * (centers - statistics.means + residuals)
        exact = convert_means(exact, centers.astype(np.float64), spherical)
        new_centers = exact.astype(centers.dtype)
        residuals[:] = exact - new_centers
    return new_centers, old_fractions * (statistics.inertias - statistics.within_ss)


def _update_from_rows(
    batch: Shard, centers: Array, weights: Array, residuals: Array | None, spherical: bool
) -> tuple[Array, Array, Array]:
    """Like `_apply_update`, from the rows themselves. Also returns each center's added weight."""
    rows, k, labels = batch.rows, len(centers), get_labels(batch, centers)
    order = labels.astype(np.min_scalar_type(k)).argsort(kind="stable")
    offsets = labels[order].searchsorted(np.arange(k + 1, dtype=np.intc))
    new_centers, costs, sparse = np.empty_like(centers), np.zeros(k), batch.is_sparse
    inputs = rows, sparse, batch.weights, order, offsets, centers, weights
    work = rows.n_features * (16 + (0 if sparse else 8 * len(rows) / k))
    run_blocks(partial(streaming.update_from_rows, *inputs, residuals, new_centers, costs), k, work)
    return (
        convert_means(new_centers, centers, spherical),
        np.bincount(labels, batch.weights, k),
        costs,
    )
