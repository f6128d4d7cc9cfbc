"""Dithering, which keeps the neighbor graph connected across the levels of rounded columns.

Where a column's step exceeds the distance between neighbors, each level is a component of its own.
Uniform noise as wide as the step restores the density that the rounding hid.
"""

from copy import copy

import numpy as np

from fastclust._methods.distances import Space, VectorSpace
from fastclust._methods.distances.gower import GowerSpace
from fastclust._methods.spectral.nodes import Nodes
from fastclust._runtime.arrays import Array

_NORM_METRICS = ("euclidean", "seuclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski")
_SAMPLED_ROWS = 2048
_MIN_CONFINED_FRACTION = 0.03  # of the rows; all their neighbors are on their own level
_MAX_STEP_RATIO = 1.75  # between consecutive steps; a larger step separates clusters
_MIN_LEVELS = 5  # with fewer, a step must also be small beside the other columns' spread
_MAX_RELATIVE_STEP = 1.0


def dither_columns(nodes: Nodes) -> Nodes:
    """Add noise to the columns whose levels disconnect the graph, or else return `nodes` itself."""
    columns = _find_coarse_columns(nodes)
    if not columns:
        return nodes
    # A fixed seed keeps the graph independent of random_state.
    space, rng = copy(nodes.space), np.random.default_rng(0)
    space.rows = space.others = space.rows.copy()
    for column in columns:
        values = space.rows[:, column]
        lower, upper = _compute_level_bounds(values)
        values += (rng.random(len(values)) * (upper + lower) - lower) / 2
    return nodes.replace_space(space)


def _get_ordered_columns(space: Space) -> Array:
    """Return the indices of the columns whose differences enter the metric as they are."""
    if isinstance(space, GowerSpace):
        return np.flatnonzero([c["kind"] not in ("category", "presence") for c in space.scheme])
    is_norm = isinstance(space, VectorSpace) and space.metric in _NORM_METRICS
    return np.arange(space.n_features if is_norm else 0)


def _find_coarse_columns(nodes: Nodes) -> list[int]:
    """Return the columns whose step confines the neighbors of many nodes to one level."""
    columns, X, k = _get_ordered_columns(nodes.space), nodes.space.rows, nodes.n_neighbors
    if not len(columns):
        return []
    sample = np.random.default_rng(0).choice(len(nodes), min(len(nodes), _SAMPLED_ROWS), False)
    rows = X[sample][:, columns].astype(np.float64)
    offsets = rows - X[nodes.neighbors.indices[sample, k - 1]][:, columns]
    min_count = max(_MIN_CONFINED_FRACTION * len(sample), 2 * k)
    candidates = np.flatnonzero(np.count_nonzero(offsets == 0, axis=0) >= min_count)
    if not len(candidates):
        return []
    radii = np.hypot.reduce(np.nan_to_num(offsets), axis=1, initial=0)
    differences = np.nan_to_num(rows[1:] - rows[:-1])  # between random pairs of rows

    coarse_columns = []
    for index in candidates:
        values = rows[:, index]
        if not np.fmax.reduce(values) - np.fmin.reduce(values) > radii.min():
            continue
        steps = np.minimum(*_compute_level_bounds(values))
        is_confined = (offsets[:, index] == 0) & (steps > radii)
        if is_confined.sum() < min_count:
            continue
        if len(np.unique(values[is_confined])) < _MIN_LEVELS:
            distances = np.hypot.reduce(np.delete(differences, index, 1), axis=1, initial=0)
            if np.median(steps[is_confined]) > _MAX_RELATIVE_STEP * np.median(distances):
                continue
        coarse_columns.append(int(columns[index]))
    return coarse_columns


def _compute_level_bounds(values: Array) -> tuple[Array, Array]:
    """Return the step from each of `values` to the level below, and to the level above."""
    is_present = ~np.isnan(values)
    levels = np.unique(values[is_present])
    if len(levels) < 2:
        return np.zeros(len(values)), np.zeros(len(values))
    steps = np.diff(levels)
    padded = np.pad(steps, 1, mode="edge")
    adjacent = np.minimum(padded[:-2], padded[2:])
    steps = np.pad(np.where(steps > _MAX_STEP_RATIO * adjacent, adjacent, steps), 1, mode="edge")
    indices = np.searchsorted(levels, np.where(is_present, values, levels[0]))
    return steps[indices], steps[indices + 1]
