"""Mini-batch k-means on a complete data set.

The effect of one batch shrinks as the centers accumulate weight. Batches are therefore grouped into
rounds of growing length, each of which is drawn and assigned at once.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastclust._kernels.kmeans import measures
from fastclust._methods.kmeans.sampling import draw_sample
from fastclust._methods.kmeans.statistics import count_row_elements
from fastclust._methods.minibatch.options import MiniBatchOptions
from fastclust._methods.minibatch.start import choose_initial_centers
from fastclust._methods.minibatch.update import Update, reassign_centers, update_centers
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import track_progress
from fastclust._runtime.shards import Shards

_FIRST_ROWS_PER_CENTER = 12
_GROWTH = 0.5  # a round's length, relative to all earlier steps
_WEIGHT_DECAY = 0.5  # per round, because earlier rounds were assigned to worse centers
_MAX_ROUND_ELEMENTS = 2**25  # copied for one round
_REASSIGNING_ROUNDS = 12  # later reassignments would not have time to converge
_MIN_RELATIVE_GAIN = 0.03  # times reference_inertia * sqrt(min(1, n_sampled / n_rows))
_MAX_STEP_FACTOR = 10  # the most steps without improvement that one step counts as
_SMALL_BATCH_COUNT = 16
_FULL_DATA_PASSES = 4  # the expected passes once a round takes all rows
_SAMPLING_WORK = 2**22  # a cheaper pass is faster than drawing a batch
_ELEMENTS_PER_ENTRY = 16  # center elements updated in the time of one sparse entry


@dataclass(frozen=True)
class MiniBatchResult:
    centers: Array
    weights: Array
    history: Array
    """A smoothed estimate of the inertia at each step."""
    total_weight: float
    """Of all rows, as estimated in the last round."""
    stopped_by: str | None
    """The option whose rule ended the fit, or None if `max_iter` did."""


def fit_minibatch(
    shards: Shards, options: MiniBatchOptions, rng: np.random.Generator
) -> MiniBatchResult:
    """Update the centers by rounds of batches from `shards`, until a rule in `options` holds."""
    k, n_rows, spherical = options.n_clusters, shards.n_rows, options.spherical
    batch_size = min(options.batch_size, n_rows)
    max_steps = options.max_iter * n_rows // batch_size
    max_no_improvement = (
        math.inf if options.max_no_improvement is None else options.max_no_improvement
    )
    centers = choose_initial_centers(shards, options, rng)
    weights = np.zeros(k)
    accumulated_weight = estimate = n_no_improvement = 0.0
    history: list[float] = []
    steps = n_rounds = 0
    stopped_by = None
    with track_progress("mini-batches", None) as advance:
        while steps < max_steps and not stopped_by:
            length = min(_compute_round_length(shards, k, batch_size, steps), max_steps - steps)
            size = length * batch_size
            if shards.local and 2 * size > n_rows:
                # A sample this large saves little time over all rows, which have no sampling noise.
                batch, size, decay, n_passes = shards.local, n_rows, 0.0, _FULL_DATA_PASSES
            else:
                batch, decay, n_passes = draw_sample(shards, size, rng), _WEIGHT_DECAY, 1
            update = update_centers(
                batch, centers, decay * weights, spherical, size / n_rows, n_passes
            )
            statistics = update.statistics
            steps = steps + length
            total_weight = update.statistics.weights.sum()
            added_weight = size / n_rows * total_weight
            accumulated_weight = decay * accumulated_weight + added_weight
            estimate += added_weight / accumulated_weight * (statistics.inertia - estimate)
            history += [estimate] * length
            n_rounds += 1

            expected_gain = update.gain - (update.noise_gain if size < n_rows else 0)
            sampled_fraction = min(1, steps * batch_size / n_rows)
            threshold = _MIN_RELATIVE_GAIN * math.sqrt(sampled_fraction) * update.reference_inertia
            n_no_improvement += length * _compute_step_factor(update, n_rows / batch_size)
            if expected_gain > threshold:
                n_no_improvement = 0
            if n_no_improvement >= max(max_no_improvement, 1):
                stopped_by = "max_no_improvement"
            elif options.tol and (
                measures.sum_center_shifts(centers, update.centers)
                <= length * options.tol * statistics.compute_variance()
            ):
                stopped_by = "tol"
            elif n_rounds <= _REASSIGNING_ROUNDS and steps < max_steps:
                ratio = options.reassignment_ratio
                update = reassign_centers(batch, centers, update, ratio, spherical, rng)
            centers, weights = update.centers, update.weights
            del batch, update, statistics
            advance(length)
            if options.on_round is not None:
                options.on_round(steps, estimate)
    return MiniBatchResult(centers, weights, np.array(history), float(total_weight), stopped_by)


def _compute_step_factor(update: Update, n_batches: float) -> float:
    """Return how many steps without improvement each step of `update` counts as.

    `max_no_improvement` guards against sampling noise, which is small if the batch's own means
    would gain little. If `n_batches` is large, the extra steps are a negligible cost.
    """
    max_factor = _MAX_STEP_FACTOR * min(1, _SMALL_BATCH_COUNT / n_batches)
    min_gain = _MIN_RELATIVE_GAIN * update.statistics.inertia
    return max(max_factor if update.gain * max_factor <= min_gain else min_gain / update.gain, 1)


def _compute_round_length(shards: Shards, k: int, batch_size: int, steps: int) -> int:
    """Return the number of batches in the round after `steps` steps: at most a third of the rows,
    or all of them."""
    n_rows, min_rows = shards.n_rows, max(batch_size, _FIRST_ROWS_PER_CENTER * k)
    is_cheap = n_rows * (k + 16) * (shards.n_features + 16) < _SAMPLING_WORK
    if 3 * min_rows > n_rows or (shards.local and (is_cheap or steps * batch_size >= 2 * n_rows)):
        return -(-n_rows // batch_size)
    target_rows = _GROWTH * steps * batch_size
    max_rows = max(_MAX_ROUND_ELEMENTS / shards.n_features, 256 * k)
    if shards.is_sparse:
        # Updating the dense centers should not take longer than reading the round's rows.
        entries = count_row_elements(shards)
        target_rows = max(target_rows, k * shards.n_features / (_ELEMENTS_PER_ENTRY * entries))
        max_rows = n_rows
    return max(
        round(min_rows / batch_size), int(min(target_rows, max_rows, n_rows / 3) / batch_size)
    )
