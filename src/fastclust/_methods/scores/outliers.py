"""Outliers, which would make "everything else" the best-scoring cluster."""

from collections.abc import Sequence

import numpy as np

from fastclust._methods.distances import Space
from fastclust._methods.scores.labels import encode_labels
from fastclust._runtime.arrays import Array

_MIN_BULK_FRACTION = 0.9
_MIN_BULK_ROWS = 6  # beside which a single row may be an outlier, though it exceeds 10%
_RADIUS_FACTOR = 4
_CENTER_CANDIDATES = 33
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def pick_probe_rows(weights: Array, count: int) -> Array:
    """Return `count` row indices by weight, in a fixed sequence that no period in the rows fits."""
    cumulative = weights.cumsum()
    positions = (0.5 + _GOLDEN_RATIO * np.arange(count)) % 1
    return np.asarray(cumulative.searchsorted(positions * cumulative[-1]))


def find_bulk(space: Space, weights: Array) -> tuple[int, float, Array]:
    """Return a central row, the radius around it that bounds the inliers, and the outlier mask.

    The radius is 4 times the one that holds 90% of the weight.
    """
    candidates = pick_probe_rows(weights, _CENTER_CANDIDATES)
    center = int(
        candidates[np.median(space.compute_block(candidates, candidates), axis=1).argmin()]
    )
    distances = space.compute_to_columns(np.array([center]))[:, 0]
    quantile = np.quantile(distances, _MIN_BULK_FRACTION, weights=weights, method="inverted_cdf")
    radius = _RADIUS_FACTOR * float(quantile) or np.inf
    return center, radius, distances > np.float64(radius)


def find_outliers(space: Space, weights: Array, labelings: Sequence[Array]) -> Array:
    """Return a mask of the distant rows, and of those that a labeling splits off a cluster that
    keeps 90% of the weight. `labelings` are in order of ascending k."""
    is_outlier = find_bulk(space.rescale(), weights)[2]
    total = float(weights.sum())
    min_bulk_weight = min(_MIN_BULK_FRACTION * total, max(total - 1, _MIN_BULK_ROWS))
    for labels in labelings:
        codes = encode_labels(labels).codes
        weight_in_clusters = np.bincount(codes, weights)
        if weight_in_clusters.max() < min_bulk_weight:
            break
        is_outlier |= codes != weight_in_clusters.argmax()
    return is_outlier
