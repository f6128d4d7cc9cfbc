"""Detect drift in a stream, and redistribute the centers to follow it.

A center and its weight summarize past rows. Ward's formula gives the inertia that merging two such
summaries adds, so it also gives the gain of keeping a cluster's recent rows apart from its older
ones. Once that gain exceeds the cost of merging some two centers, the centers are rearranged.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastclust._methods.kmeans import KMeansOptions, fit_kmeans
from fastclust._methods.kmeans.lloyd import convert_means, run_lloyd
from fastclust._methods.kmeans.refine import find_cheapest_merges
from fastclust._methods.kmeans.step import assign_rows
from fastclust._methods.minibatch.start import merge_centers
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shards, make_shard

# Without drift, the gain of a split is about the loss of one row.
_NOISE_IN_ROW_LOSSES = 8
_MAX_USUAL_INERTIA = 2  # times what earlier batches predict
_SMOOTHING_ROWS = 64
_LLOYD_ITERATIONS = 3


@dataclass(frozen=True)
class DriftState:
    """Each cluster's checkpoint: its center and weight when it had at least half its weight."""

    centers: Array
    weights: Array
    gain_bounds: Array
    """Upper bounds on the gain of splitting each cluster at its checkpoint."""
    row_loss: float
    """A running mean of the weighted loss of a row."""
    min_merge_cost: float = 0.0
    """As last computed. It rarely falls, so it spares most steps the search over all pairs."""

    @classmethod
    def start(cls, centers: Array, weights: Array, row_loss: float) -> Self:
        return cls(centers.copy(), weights, np.zeros(len(centers)), row_loss)


def smooth_row_loss(row_loss: float, inertia: float, n_rows: int) -> float:
    """Return `row_loss` updated by a batch of `n_rows` with this `inertia`."""
    return (_SMOOTHING_ROWS * row_loss + inertia) / (_SMOOTHING_ROWS + n_rows)


def detect_drift(
    state: DriftState,
    centers: Array,
    weights: Array,
    update_costs: Array,
    inertia: float,
    n_rows: int,
) -> tuple[DriftState, bool]:
    """Return the state after a batch, and whether `redistribute_centers` may gain.

    `centers` and `weights` include the batch, whose `n_rows` had this `inertia` about the previous
    centers. `update_costs` is Ward's cost of merging each cluster's batch rows into it.
    """
    noise = _NOISE_IN_ROW_LOSSES * state.row_loss
    bounds, merge_cost = state.gain_bounds + update_costs, state.min_merge_cost
    if (max_bound := bounds.max()) > merge_cost + noise:
        indices = np.flatnonzero(bounds > merge_cost + noise)
        gains = _compute_gains(state, centers, weights, indices)
        bounds[indices] = np.minimum(bounds[indices], gains)
        max_bound = max(bounds.max(), update_costs.max())
    # A few distant rows in a batch hardly shift a mean, but they raise the inertia.
    gain = max(max_bound, inertia - _MAX_USUAL_INERTIA * state.row_loss * n_rows) - noise
    if gain > merge_cost:
        merge_cost = float(find_cheapest_merges(centers, weights)[1].min())
        if gain > merge_cost:
            return state, True
    row_loss = smooth_row_loss(state.row_loss, inertia, n_rows)
    state = DriftState(state.centers, state.weights, bounds, row_loss, merge_cost)
    if (has_doubled := weights > 2 * state.weights).any():
        state = replace(
            state,
            centers=np.where(has_doubled[:, None], centers, state.centers),
            weights=np.where(has_doubled, weights, state.weights),
            gain_bounds=np.where(has_doubled, 0, bounds),
        )
    return state, False


def _compute_gains(state: DriftState, centers: Array, weights: Array, indices: Array) -> Array:
    shifts = np.subtract(centers[indices], state.centers[indices], dtype=np.float64)
    old, total = state.weights[indices], weights[indices]
    factors = np.divide(total, total - old, out=np.zeros(len(old)), where=total > old) * old
    return np.asarray(factors * np.einsum("ij,ij->i", shifts, shifts))


def redistribute_centers(
    batch: Shards,
    state: DriftState,
    centers: Array,
    weights: Array,
    spherical: bool,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Cluster the summaries of the older rows, the recent rows and `batch` anew.

    `centers` and `weights` exclude the batch. Return those that include it.
    """
    k = len(centers)
    options = KMeansOptions(
        min(k, batch.n_rows), max_iter=_LLOYD_ITERATIONS, refine=False, spherical=spherical
    )
    summary = fit_kmeans(batch, options, rng).statistics
    recent_weights = weights - state.weights
    ratios = np.divide(state.weights, recent_weights, out=np.zeros(k), where=recent_weights > 0)
    recent = centers + ratios[:, None] * np.subtract(centers, state.centers, dtype=np.float64)
    points = np.concatenate([state.centers, recent, summary.means])
    point_weights = np.concatenate([state.weights, recent_weights, summary.weights])
    # Empty summaries take part only if there would be fewer than k otherwise.
    selected = np.argsort(-point_weights, kind="stable")[: max(k, np.count_nonzero(point_weights))]
    points, point_weights = points[selected], point_weights[selected]
    start = merge_centers(points, point_weights, k, spherical)
    statistics = run_lloyd(
        make_shard(points, point_weights), start, _LLOYD_ITERATIONS, 0, spherical=spherical
    ).statistics
    new_centers = convert_means(statistics.means, start.astype(centers.dtype), spherical)
    order = _match_indices(centers, weights, new_centers)
    return new_centers[order], statistics.weights[order]


def _match_indices(old_centers: Array, old_weights: Array, new_centers: Array) -> Array:
    """Order `new_centers` so that each has the index of the heaviest old center nearest to it."""
    by_weight = np.argsort(-old_weights, kind="stable")
    nearest = assign_rows(make_shard(old_centers), new_centers)[by_weight]
    matched, first = np.unique(nearest, return_index=True)
    order = np.full(len(old_centers), -1)
    order[by_weight[first]] = matched
    order[order < 0] = np.setdiff1d(np.arange(len(order)), matched)
    return order
