"""Duplicate rows, which make every distinct value look like a perfect cluster."""

from typing import NamedTuple

import numpy as np

from fastclust._methods.distances import Space
from fastclust._methods.duplicates import find_duplicates
from fastclust._methods.scores.outliers import pick_probe_rows
from fastclust._runtime.arrays import Array, Matrix

_PROBE_ROWS = 64
_MIN_REPEATED_FRACTION = 0.1
_MIN_MULTIPLICITY = 2
_MAX_SKEW = 4
_MIN_GRID_POINTS = 4
_MAX_LEVELS = 10
_MIN_LEVEL_BALANCE = 0.75  # count of the rarest level over the mean count
_SPIKE_FACTOR, _REFERENCE_RANK = 8, 32


class Duplicates(NamedTuple):
    multiplicity: float = 1
    """The factor by which duplicates overstate the size of the sample."""
    resolution: float = 0
    """The step of the grid that the rows were rounded to, if any."""


def measure_duplicates(space: Space, weights: Array, counts: Array, max_k: int) -> Duplicates:
    """Estimate why rows repeat, from the distances of some probe rows to all others.

    Row i is drawn by `weights[i]` and stands for `counts[i]` identical rows. At most `max_k`
    distinct rows that are not on a grid are clusters in their own right, and need no correction.
    """
    distances = space.compute_block(pick_probe_rows(weights, _PROBE_ROWS), slice(None))
    is_equal = distances == 0
    probe_counts = np.array([counts[mask].sum() for mask in is_equal]).clip(counts.min())
    # Unequal counts shrink the effective sample further, but one frequent row must not decide.
    mean_count = 1 / float(np.mean(1 / probe_counts))
    multiplicity = min(max(mean_count, float(np.median(probe_counts))), _MAX_SKEW * mean_count)
    distinct = np.unique(is_equal.argmax(axis=1), return_index=True)[1]
    if np.mean(probe_counts[distinct] >= 2) < _MIN_REPEATED_FRACTION or is_equal.all():
        return Duplicates()
    steps = np.where(is_equal, np.inf, distances)[distinct].min(axis=1)
    step = float(np.quantile(steps, 0.5, method="lower"))
    n_on_grid = np.count_nonzero(np.abs(steps - step) <= 1e-3 * step)
    if n_on_grid < max(_MIN_GRID_POINTS, len(distinct) / 4):
        has_few_rows = len(distinct) <= max_k and probe_counts[distinct].sum() > 0.9 * counts.sum()
        is_negligible = has_few_rows or multiplicity < _MIN_MULTIPLICITY
        return Duplicates() if is_negligible else Duplicates(multiplicity)
    # A few adjacent, equally frequent levels are categories, not a rounded distribution.
    are_levels = (
        len(distinct) <= _MAX_LEVELS
        and probe_counts.min() >= _MIN_LEVEL_BALANCE * counts.sum() / len(distinct)
        and distances.max() <= len(distinct) * step
    )
    return Duplicates() if are_levels else Duplicates(resolution=step)


def find_spikes(rows: Matrix, weights: Array | None) -> Array:
    """Return a mask of the rows that repeat far more often than the others, as defaults do.

    Such a spike has no variance, so BIC would split it off the cluster that surrounds it.
    """
    n_rows = rows.shape[0]
    if not isinstance(rows, np.ndarray):
        rows = (rows @ np.random.default_rng(0).random(rows.shape[1]))[:, None]
    first = find_duplicates(np.ascontiguousarray(rows))
    first = np.arange(n_rows) if first is None else first
    totals = np.bincount(first, weights)
    if np.count_nonzero(totals) < 3 * _REFERENCE_RANK:
        return np.zeros(n_rows, bool)
    reference = np.partition(totals, -_REFERENCE_RANK)[-_REFERENCE_RANK]
    return np.asarray(totals[first] >= _SPIKE_FACTOR * reference)
