"""Select the linkage algorithm from the method, the metric and the shape.

`neighbors.planning.force_implementations` overrides the selection, for tests and benchmarks.
"""

from enum import StrEnum, auto

from fastclust._methods.linkage.merges import LinkageMethod
from fastclust._methods.neighbors.planning import select_implementation
from fastclust._methods.neighbors.row_search import SQEUCLIDEAN, Points

# Measured crossovers, above which the algorithms on neighbor lists are faster.
_MIN_UNCACHED_ROWS = 2000  # with fewer, a column of the condensed matrix stays in the cache
_MAX_PRIM_PAIR_WORK = 48
_MAX_PRIM_ROWS, _MAX_LOW_DIMENSION_PRIM_ROWS, _LOW_DIMENSION = 4000, 2500, 4
_MAX_EXACT_CENTER_ROWS, _MAX_EXACT_CENTER_FEATURES = 1000, 6
_MAX_MATRIX_ROWS, _MATRIX_ROWS_PER_FEATURE = 1200, 2
_MAX_SQUARED_MATRIX_ROWS, _HIGH_DIMENSION = 600, 48
# The same, against algorithms that compute each distance more than once.
_MAX_MULTIPASS_MATRIX_ROWS, _MULTIPASS_ROWS_PER_FEATURE = 3200, 16


class Algorithm(StrEnum):
    PRIM = auto()
    # From rows:
    EXACT_CENTERS = auto()
    FULL_MATRIX = auto()
    BORUVKA = auto()
    CENTER_CHAINS = auto()
    QUANTIZED_CENTERS = auto()
    MEMBER_CHAINS = auto()
    # From a condensed matrix:
    SLINK = auto()
    CONTRACTION = auto()
    ROW_CACHE = auto()


def plan_linkage(method: LinkageMethod, n: int, points: Points | None = None) -> Algorithm:
    """Select the algorithm for `n` `points`, or for a condensed matrix if `points` is None."""
    if points is not None:
        return select_implementation(_list_row_candidates(method, n, points))
    is_cached = n < _MIN_UNCACHED_ROWS
    if method.name == "single":
        return select_implementation({Algorithm.PRIM: is_cached, Algorithm.SLINK: True})
    if method.is_reducible:
        return select_implementation({Algorithm.ROW_CACHE: is_cached, Algorithm.CONTRACTION: True})
    return Algorithm.ROW_CACHE


def _list_row_candidates(method: LinkageMethod, n: int, points: Points) -> dict[Algorithm, bool]:
    """Map each applicable algorithm, in order of preference, to whether `n` is in its range."""
    n_features = points.rows.shape[1]
    candidates: dict[Algorithm, bool] = {}
    if method.name == "single":
        max_rows = _MAX_LOW_DIMENSION_PRIM_ROWS if n_features <= _LOW_DIMENSION else _MAX_PRIM_ROWS
        candidates[Algorithm.PRIM] = n <= max_rows and points.pair_work <= _MAX_PRIM_PAIR_WORK
        scalable = Algorithm.BORUVKA
    elif method.name == "complete" or points.metric != SQEUCLIDEAN:
        scalable = Algorithm.MEMBER_CHAINS
    else:
        scalable = Algorithm.CENTER_CHAINS if method.is_reducible else Algorithm.QUANTIZED_CENTERS

    max_rows = _MAX_MATRIX_ROWS
    if method.is_squared:
        candidates[Algorithm.EXACT_CENTERS] = (
            n <= _MAX_EXACT_CENTER_ROWS and n_features <= _MAX_EXACT_CENTER_FEATURES
        )
        if n_features < _HIGH_DIMENSION:
            max_rows = _MAX_SQUARED_MATRIX_ROWS
    max_rows = max(max_rows, _MATRIX_ROWS_PER_FEATURE * n_features)
    if scalable in (Algorithm.MEMBER_CHAINS, Algorithm.QUANTIZED_CENTERS):
        multipass_rows = min(_MULTIPASS_ROWS_PER_FEATURE * n_features, _MAX_MULTIPASS_MATRIX_ROWS)
        max_rows = max(max_rows, multipass_rows)
    candidates[Algorithm.FULL_MATRIX] = n <= max_rows
    candidates[scalable] = True
    return candidates
