"""Detection of rows with too many missing values to be clustered directly.

Under Gower's distance and "nan_euclidean", a row with few values is near every row that agrees on
those few. It would become a medoid, or bridge distinct clusters. Methods therefore cluster the
other rows, and assign the incomplete ones afterwards.
"""

import numpy as np

from fastclust._methods.distances.space import Space, split_range
from fastclust._runtime.arrays import Array

_MIN_COVERAGE = 0.666  # two thirds, less a margin for the rounding of weights
_REFERENCE_ROWS = 1024
_MAX_PATTERNS = 32
_MIN_GROUP_SIZE = 5  # fewer rows, complete or not, are no evidence of a cluster


def find_complete_rows(space: Space, min_count: int = 2) -> Array | None:
    """Return the ascending indices of the rows to cluster, or None for all rows.

    A row is left out if it has under two thirds as many values as the upper quartile of the rows,
    unless it belongs to a cluster of such rows. No row is left out if fewer than `min_count` would
    remain.
    """
    coverage = space.measure_coverage()
    if coverage is None:
        return None
    is_complete = coverage >= _MIN_COVERAGE * np.quantile(coverage, 0.75, method="higher")
    complete, incomplete = np.flatnonzero(is_complete), np.flatnonzero(~is_complete)
    if not len(incomplete) or len(complete) < _MIN_GROUP_SIZE:
        return None
    if len(incomplete) >= _MIN_GROUP_SIZE:
        reference = _subsample(complete)
        complete = np.union1d(complete, _find_distant_rows(space, incomplete, reference))
        complete = np.union1d(complete, _find_separate_patterns(space, incomplete, reference))
    return complete if min_count <= len(complete) < space.n_rows else None


def find_representatives(space: Space, min_count: int = 2) -> Array | None:
    """Return each row's own index or, if `find_complete_rows` leaves it out, that of the nearest
    complete row. Return None if no row is left out."""
    complete = find_complete_rows(space, min_count)
    if complete is None:
        return None
    representatives = np.arange(space.n_rows)
    incomplete = np.delete(representatives, complete)
    representatives[incomplete], distances = _find_nearest(space, incomplete, complete)
    # A row that shares no column with any other has no distances; this raises the error for it.
    space.compute_block(incomplete[np.isinf(distances)][:1], complete)
    return representatives


def _subsample(indices: Array) -> Array:
    return indices[:: 1 + len(indices) // _REFERENCE_ROWS]


def _find_distant_rows(space: Space, incomplete: Array, reference: Array) -> Array:
    """Return the `incomplete` rows that are far from all `reference` rows, if there are several."""
    neighbor_distances = _find_nearest(space, reference, reference, skip_duplicates=True)[1]
    radius = 2 * np.quantile(neighbor_distances, 0.95, method="lower")
    distant = incomplete[_find_nearest(space, incomplete, reference)[1] > radius]
    return distant if len(distant) >= _MIN_GROUP_SIZE else distant[:0]


def _find_separate_patterns(space: Space, incomplete: Array, reference: Array) -> Array:
    """Return the groups of rows that lack the same columns and do not mix with `reference`.

    This is a nearest-neighbor two-sample test, in which all distances use the group's columns.
    """
    masks = np.packbits(np.isnan(space.rows[incomplete]), axis=1)
    _, patterns, counts = np.unique(masks, axis=0, return_inverse=True, return_counts=True)
    frequent = np.argsort(-counts, kind="stable")[:_MAX_PATTERNS]
    is_separate = np.zeros(len(counts), bool)
    for pattern in frequent[counts[frequent] >= _MIN_GROUP_SIZE]:
        group = _subsample(incomplete[patterns == pattern])
        within = _find_nearest(space, group, group, skip_duplicates=True)[1]
        nearer_fraction = np.mean(within < _find_nearest(space, group, reference)[1])
        expected_if_mixed = len(group) / (len(group) + len(reference))
        is_separate[pattern] = nearer_fraction > (1 + expected_if_mixed) / 2
    return incomplete[is_separate[patterns]]


def _find_nearest(
    space: Space, queries: Array, targets: Array, *, skip_duplicates: bool = False
) -> tuple[Array, Array]:
    """Return each query row's nearest row among `targets`, and its distance.

    Two rows with no column in common count as infinitely distant.
    """
    space = space.allow_undefined()
    indices, distances = np.empty(len(queries), np.intp), np.empty(len(queries))

    def search_strip(part: slice) -> None:
        block = space.compute_block(queries[part], targets)
        block[~(block > 0) if skip_duplicates else np.isnan(block)] = np.inf
        indices[part], distances[part] = targets[block.argmin(axis=1)], block.min(axis=1)

    space.run(search_strip, split_range(len(queries), space.choose_strip_size(len(targets))))
    return indices, distances
