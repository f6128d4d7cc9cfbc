"""The choice of assigner, from the shape of the data and a probe of its rows.

Costs are per row and pass, in float32 multiply-adds of the direct formula, as measured with AVX2.
A word is 4 bytes of a row.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.kmeans import direct, quantized
from fastclust._methods.kmeans.assignment import (
    MIN_BOUND_BYTES,
    Assigner,
    BruteForceAssigner,
    FilteringAssigner,
    HamerlyAssigner,
    QuantizedAssigner,
    SparseAssigner,
    TriangleInequalityAssigner,
    count_pivots,
    probe_rows,
    write_squared_distances,
)
from fastclust._runtime.arrays import Array
from fastclust._runtime.shards import Shard

type AssignerClass = Callable[..., Assigner]

_MIN_ROWS, _MIN_WORK = 32, 2**20
_MAX_FILTERING_WORDS = 8
_MAX_QUANTIZED_FEATURES = 2**20
_MAX_TRIANGLE_CENTERS = 2048  # limits the table of center distances
_UNPRUNED_PASSES = 20  # bounds fail mostly in this many first passes

_READ_ROW, _READ_WORD = 100, 12
_COLUMN_MAJOR_GATHER_FACTOR, _COLUMN_MAJOR_WORD = 1.5, 30
_MARGIN_TEST, _MARGIN_UPDATE = 80, 150
_BOX_SORT, _BOX_ROW, _BOX_WORD = 1200, 30, 20
_QUANTIZED_SETUP, _QUANTIZED_PASS = 2**24, 2**21  # for all rows
_QUANTIZE_ROW, _QUANTIZE_FEATURE = 1800, 18
_PANEL, _PANEL_FEATURE = 400, 7
_BOUND_TEST, _UNPRUNED_ROW, _UNPRUNED_FEATURE = 300, 1700, 8
_TRIANGLE_PASS, _CENTER_PAIR = 4e6, 40  # for all rows
_TRIANGLE_ROW, _TRIANGLE_READ_FACTOR, _TRIANGLE_DISTANCE_FACTOR = 250, 1.5, 1.25
_MIN_PROBE_GAIN = 1.5  # the best-case speedup that justifies the probe

_forced_assigner: ContextVar[AssignerClass | None] = ContextVar("forced_assigner", default=None)


class Workload(NamedTuple):
    """All that the choice of assigner depends on, except for the values of the rows."""

    n_rows: int
    n_clusters: int
    n_features: int
    itemsize: int
    n_passes: int
    cache_budget: int
    is_sparse: bool
    is_column_major: bool


@contextmanager
def force_assigner(assigner_class: AssignerClass) -> Iterator[None]:
    """Use `assigner_class` for every assignment in this context, for tests and benchmarks."""
    token = _forced_assigner.set(assigner_class)
    try:
        yield
    finally:
        _forced_assigner.reset(token)


def create_assigner(
    shard: Shard, centers: Array, n_passes: int, current: Assigner | None = None
) -> Assigner:
    """Return the cheapest assigner for `n_passes` passes; `current` if it has that class."""
    rows, (k, n_features) = shard.rows, centers.shape
    shape = len(rows), k, n_features, centers.itemsize
    if (assigner_class := _forced_assigner.get()) is not None:
        _check_usable(assigner_class, rows)
    elif not rows.is_sparse and _is_small(*shape):
        assigner_class = (
            BruteForceAssigner  # building the workload would slow a one-row call by a sixth
        )
    else:
        layout = shard.is_sparse, direct.has_column_major_layout(rows)
        workload = Workload(*shape, n_passes, shard.cache_budget, *layout)
        assigner_class = plan_assignment(workload, lambda: _count_candidates(rows, centers))
    if current is not None and type(current) is assigner_class:
        return current
    if assigner_class is QuantizedAssigner:
        budget = shard.cache_budget if n_passes > 1 else 0
        return QuantizedAssigner(rows, centers, budget, regroup=n_passes > 4)
    return assigner_class(rows)


def plan_assignment(workload: Workload, count_candidates: Callable[[], float]) -> AssignerClass:
    """Return the class of least estimated cost for `workload`.

    `count_candidates` returns the mean number of centers that the triangle inequality leaves for a
    row. It is called only if it can change the result.
    """
    n_rows, k, n_features, itemsize, n_passes, budget, is_sparse, is_column_major = workload
    if is_sparse:
        return SparseAssigner
    if _is_small(n_rows, k, n_features, itemsize):
        return BruteForceAssigner
    n_words = n_features * itemsize / 4
    read, distance = _estimate_row_costs(n_features, itemsize)
    brute_force = read + k * distance
    costs: dict[AssignerClass, float] = {BruteForceAssigner: brute_force}

    # Fewer bounds fail as the centers converge, and more fail with more centers.
    active = min(1, _UNPRUNED_PASSES / n_passes)
    unpruned = min(0.95, 0.15 + 0.1 * math.log2(k)) * active
    gather = _COLUMN_MAJOR_GATHER_FACTOR if is_column_major else 1
    n_evaluations = 1 + (n_passes - 1) * unpruned * gather
    hamerly = (brute_force + _MARGIN_UPDATE) * n_evaluations / n_passes
    costs[HamerlyAssigner] = hamerly + _MARGIN_TEST

    if (
        n_words <= _MAX_FILTERING_WORDS
        and n_rows * (4 * n_words + 9) <= budget
        and n_rows >= 16 * k
    ):
        setup = _BOX_SORT + k * distance / 8
        costs[FilteringAssigner] = setup / n_passes + _BOX_WORD * n_words + _BOX_ROW

    if n_features < _MAX_QUANTIZED_FEATURES:
        products = -(-k // quantized.PANEL_SIZE) * (_PANEL + _PANEL_FEATURE * n_features)
        convert = _COLUMN_MAJOR_WORD * n_words * is_column_major + _QUANTIZED_PASS / n_rows
        quantize = _QUANTIZE_ROW + _QUANTIZE_FEATURE * n_features
        cost = quantize + products + convert + _QUANTIZED_SETUP / n_rows
        if n_passes > 1 and budget >= MIN_BOUND_BYTES * n_rows:
            retry = _UNPRUNED_ROW + _UNPRUNED_FEATURE * n_features + products / 4 + convert * 0.6
            cost = (cost + (n_passes - 1) * (_BOUND_TEST + retry * active)) / n_passes
        costs[QuantizedAssigner] = cost

    shared = (k * k * _CENTER_PAIR + _TRIANGLE_PASS) / n_rows
    overhead = _TRIANGLE_ROW + _TRIANGLE_READ_FACTOR * read + shared
    max_centers = min(_MAX_TRIANGLE_CENTERS, n_rows // 32, math.isqrt(budget // itemsize))
    if _MIN_PROBE_GAIN * overhead < min(costs.values()) and k <= max_centers:
        n_candidates = count_candidates()
        # The first pass starts from pivots, which are farther and so leave more candidates.
        first_pass = read / distance + count_pivots(k) + min(k, 1.5 * n_candidates)
        n_distances = first_pass + (n_passes - 1) * n_candidates
        distances = _TRIANGLE_DISTANCE_FACTOR * distance * n_distances / n_passes
        costs[TriangleInequalityAssigner] = overhead + distances
    return min(costs, key=costs.__getitem__)


def _estimate_row_costs(n_features: int, itemsize: int) -> tuple[float, float]:
    """Return the costs of reading a row, and of one distance to it."""
    n_words = n_features * itemsize / 4
    return _READ_ROW + _READ_WORD * n_words, n_words + itemsize / 2


def _is_small(n_rows: int, k: int, n_features: int, itemsize: int) -> bool:
    """Return True if a pass costs too little for any preprocessing to pay."""
    if n_rows < _MIN_ROWS:
        return True
    read, distance = _estimate_row_costs(n_features, itemsize)
    return n_rows * (read + k * distance) < _MIN_WORK


def _check_usable(assigner_class: AssignerClass, rows: Rows) -> None:
    """Raise ValueError if the kernels of `assigner_class` cannot read `rows`."""
    is_usable: dict[AssignerClass, bool] = {
        SparseAssigner: rows.is_sparse,
        FilteringAssigner: len(rows) >= _MIN_ROWS and rows.n_features <= _MAX_FILTERING_WORDS,
        QuantizedAssigner: len(rows) >= _MIN_ROWS and rows.n_features < _MAX_QUANTIZED_FEATURES,
    }
    if not is_usable.get(assigner_class, True):
        raise ValueError(
            f"{assigner_class.__name__} does not support {'CSR' if rows.is_sparse else 'dense'} "
            f"rows of shape {rows.data.shape}."
        )


def _count_candidates(rows: Rows, centers: Array) -> float:
    """Return the mean number of `centers` within twice a row's distance of its nearest one."""
    probe = probe_rows(rows)[:64]
    table = np.empty((len(probe), len(centers)), centers.dtype)
    write_squared_distances(probe, centers, table)
    # 5 instead of 4, because a tile has the candidates of its farthest row.
    nearest, limits = table.argmin(axis=1), 5 * table.min(axis=1, keepdims=True)
    write_squared_distances(centers[nearest], centers, table)
    return int(np.count_nonzero(table <= limits)) / len(probe)
