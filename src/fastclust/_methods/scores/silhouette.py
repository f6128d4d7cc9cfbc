"""Silhouettes (Rousseeuw 1987, "Silhouettes: a graphical aid to the interpretation and validation
of cluster analysis"), in memory that is linear in the number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.pairwise import sums
from fastclust._methods.distances import (
    METRICS,
    PrecomputedSpace,
    Space,
    VectorSpace,
    build_query_space,
    build_space,
)
from fastclust._methods.distances.space import split_range
from fastclust._methods.distances.vector import SparseSpace
from fastclust._methods.sampling import SpaceSampler, WeightedIndices
from fastclust._methods.scores.labels import Clusters, check_clusters, encode_labels
from fastclust._methods.scores.pruning import find_candidate_rows
from fastclust._methods.scores.spread import measure_spread
from fastclust._runtime.arrays import Array
from fastclust._runtime.progress import track_progress

SILHOUETTE_ROWS = 4_000
"""The sample size of a silhouette that only guides a search or summarizes a fit."""

_GUIDE_SEEDS = 8
_SQUARED_METRICS = ("sqeuclidean", "cosine", "correlation")
_OWN, _NEAREST = 1, 2  # rows of a state
_BLOCK_SIDE = 384
# With few blocks of costly pairs, threads would idle: blocks are halved, or the matrix is stored.
_MAX_MATRIX_ROWS, _MIN_COSTLY_PAIR_WORK = 1500, 48
_MAX_CENTER_ELEMENTS = 2**22
# Pruning must leave clearly less than the half of all pairs that symmetry leaves.
_MAX_UNPRUNED_FRACTION = 0.36
_WORK_PER_CLUSTER = 2**23  # the interpreter overhead of pruning, in multiply-adds


def compute_silhouette_values(space: Space, labels: Any) -> Array:
    """Return the silhouette of every row of `space` under `labels`."""
    clusters = check_clusters(labels, space.n_rows)
    space = space.rescale()
    if isinstance(space, PrecomputedSpace):
        space.check_zero_diagonal()
        state = _sum_full_rows(space, [clusters])[0]
    elif _has_closed_form(space, clusters):
        state = _sum_from_centers(space, clusters)
    else:
        state = _sum_pairs(space, clusters)
    return _compute_values(state, clusters.sizes[clusters.codes] - 1)


def draw_silhouette_rows(
    space: Space, labels: Array, rng: np.random.Generator, weights: Array | None
) -> WeightedIndices | None:
    """Draw a validated sample that represents every cluster, or return None for few rows."""
    if space.n_rows <= SILHOUETTE_ROWS:
        return None
    sampler = SpaceSampler(space, weights, [encode_labels(labels).codes])
    return sampler.draw_validated(SILHOUETTE_ROWS, _GUIDE_SEEDS, rng)


class SilhouetteSample:
    """Mean silhouettes of weighted rows, estimated from a validated sample if there are many.

    `weights` are positive. If they `are_counts`, a row stands for that many identical rows.
    """

    def __init__(
        self,
        space: Space,
        labels: Array,
        rng: np.random.Generator,
        weights: Array | None = None,
        are_counts: bool = False,
    ) -> None:
        self.indices: Array | slice = slice(None)
        if sample := draw_silhouette_rows(space, labels, rng, weights):
            self.indices, weights = sample
            space, are_counts = space.take(self.indices), False
        if isinstance(space, PrecomputedSpace):
            space.check_zero_diagonal()
        self.space, self.are_counts = space.rescale(), are_counts
        self.weights = np.ones(space.n_rows) if weights is None else weights

    def score(self, labelings: Sequence[Array], min_distance: float = 0) -> Array:
        """Return the mean silhouette of each labeling of all rows, or NaN where it is undefined.

        Two rows count as at least `min_distance` apart.
        """
        partitions = [encode_labels(labels[self.indices]) for labels in labelings]
        unit = self.weights.mean()
        weights = self.weights / unit
        own_weights = 1 / unit if self.are_counts else weights
        n_rows = self.weights.sum() if self.are_counts else len(weights)
        column_weights = weights if min_distance or np.ptp(weights) else None
        states = _sum_full_rows(self.space, partitions, column_weights, min_distance)
        means = np.full(len(partitions), np.nan)
        for index, (state, clusters) in enumerate(zip(states, partitions, strict=True)):
            if 1 < len(clusters) < n_rows:
                state[_OWN] -= min_distance * own_weights
                other_weights = np.bincount(clusters.codes, weights)[clusters.codes] - own_weights
                means[index] = np.average(_compute_values(state, other_weights), weights=weights)
        return means


def _allocate_state(n_rows: int) -> Array:
    """Return, per row: a running sum, the sum to its cluster, the minimum mean to another one."""
    return np.repeat([[0], [0], [np.inf]], n_rows, axis=1)


def _compute_values(state: Array, other_weights: Array) -> Array:
    """Return the silhouettes, given the weight of the other rows in each row's cluster."""
    _, own, nearest = state
    has_others = other_weights > 0
    own = own / np.where(has_others, other_weights, 1)
    larger = np.maximum(own, nearest)
    defined = has_others & (larger > 0) & np.isfinite(larger)
    return np.divide(nearest - own, larger, out=np.zeros(len(own)), where=defined)


def _compute_pruning_budget(space: Space, clusters: Clusters) -> float:
    """Return the maximum number of distances that may remain after pruning, or 0 to skip it."""
    if not (isinstance(space, VectorSpace) and space.code == METRICS["euclidean"].code):
        return 0
    n = space.n_rows
    overhead = len(clusters) * (_WORK_PER_CLUSTER / space.pair_work + 16 * n)
    budget = _MAX_UNPRUNED_FRACTION * n * n - overhead
    return budget if clusters.sizes @ clusters.sizes <= budget / 2 else 0


def _sum_pairs(space: Any, clusters: Clusters) -> Array:
    n, budget = space.n_rows, _compute_pruning_budget(space, clusters)
    if not budget and n <= _MAX_MATRIX_ROWS and space.pair_work >= _MIN_COSTLY_PAIR_WORK:
        return _sum_full_rows(PrecomputedSpace(space.compute_square(), "X"), [clusters])[0]
    order, bounds = clusters.argsort_rows(), clusters.compute_bounds()
    space, codes = space.take(order), clusters.codes[order]
    candidates = find_candidate_rows(space, codes, bounds, budget) if budget else None
    state = _allocate_state(n)
    if candidates is None:
        _sum_each_pair_once(space, codes, bounds, state)
    else:
        _sum_to_candidates(space, codes, bounds, candidates, state)
    state[:, order] = state.copy()
    return state


def _sum_each_pair_once(space: Space, codes: Array, bounds: Array, state: Array) -> None:
    """Compute each pair of rows once. Rows are sorted by cluster, so each needs one running sum.

    Block (i, j) updates the rows of both parts, and must follow blocks (i - 1, j) and (i, j - 1).
    So the blocks of one anti-diagonal run concurrently, in an order independent of the threads.
    """
    is_halved = space.n_rows < 10 * _BLOCK_SIDE and space.pair_work >= _MIN_COSTLY_PAIR_WORK
    parts = split_range(space.n_rows, space.choose_block_size(_BLOCK_SIDE // (1 + is_halved)))

    def sum_block(pair: tuple[slice, slice]) -> None:
        rows, columns = pair
        sums.add_block(
            space.compute_block(rows, columns), rows.start, columns.start, codes, bounds, state
        )

    with track_progress("silhouette", len(parts) * (len(parts) + 1) // 2) as advance:
        for diagonal in range(2 * len(parts) - 1):
            block_rows = range(max(0, diagonal - len(parts) + 1), diagonal // 2 + 1)
            space.run(
                sum_block,
                [(parts[block_row], parts[diagonal - block_row]) for block_row in block_rows],
            )
            advance(len(block_rows))


def _sum_to_candidates(
    space: Space, codes: Array, bounds: Array, candidates: list[Array], state: Array
) -> None:
    side, sizes = space.choose_block_size(_BLOCK_SIDE), np.diff(bounds)

    def sum_rows(task: tuple[int, Array]) -> Array:
        cluster, rows = task
        totals = np.zeros(len(rows))
        for part in split_range(sizes[cluster], side * side // len(rows)):
            members = slice(bounds[cluster] + part.start, bounds[cluster] + part.stop)
            sums.add_row_sums(space.compute_block(rows, members), totals)
        advance(1)
        return totals

    tasks = [
        (cluster, rows[part])
        for cluster, rows in enumerate(candidates)
        for part in split_range(len(rows), min(side, space.choose_strip_size(sizes[cluster] // 8)))
    ]
    with track_progress("silhouette", len(tasks)) as advance:
        for (cluster, rows), totals in zip(tasks, space.run(sum_rows, tasks), strict=True):
            own = codes[rows] == cluster
            state[_OWN, rows[own]] = totals[own]
            state[_NEAREST, rows] = np.minimum(
                state[_NEAREST, rows], np.where(own, np.inf, totals / sizes[cluster])
            )


def _sum_full_rows(
    space: Space,
    partitions: Sequence[Clusters],
    weights: Array | None = None,
    min_distance: float = 0,
) -> Array:
    """Compute or read each row's distances once, and sum them by cluster for every partition."""
    codes = np.array([clusters.codes for clusters in partitions])
    orders = np.array([clusters.argsort_rows() for clusters in partitions])
    bounds = np.zeros((len(partitions), max(map(len, partitions)) + 1), np.intp)
    cluster_weights = np.zeros(bounds.shape)
    for index, clusters in enumerate(partitions):
        bounds[index, : len(clusters) + 1] = clusters.compute_bounds()
        cluster_weights[index, : len(clusters)] = np.bincount(clusters.codes, weights)
    factors = None if weights is None else weights.astype(space.dtype)
    states = np.array([_allocate_state(space.n_rows) for _ in partitions])

    def sum_rows(rows: slice) -> None:
        is_stored = isinstance(space, PrecomputedSpace)
        strip = space.rows[rows] if is_stored else space.compute_block(rows, slice(None))
        sums.add_full_rows(
            strip, rows.start, codes, orders, bounds, cluster_weights, factors, min_distance, states
        )
        advance(len(strip))

    with track_progress("silhouette", space.n_rows) as advance:
        space.run(sum_rows, space.split_strips(space.n_rows))
    return states


def _has_closed_form(space: Space, clusters: Clusters) -> bool:
    if isinstance(space, VectorSpace):
        return space.metric in _SQUARED_METRICS
    is_small = len(clusters) * space.n_features <= _MAX_CENTER_ELEMENTS
    return isinstance(space, SparseSpace) and space.metric == "cosine" and is_small


def _sum_from_centers(space: Any, clusters: Clusters) -> Array:
    """Compute the state in closed form from the cluster centers.

    The mean squared distance to a cluster is that to its center plus the cluster's variance. For
    sparse unit rows, the mean cosine is the dot product with the center.
    """
    spread = measure_spread(Rows(space.rows, np.float64), clusters)
    state, is_zero = _allocate_state(space.n_rows), space.find_zero_rows(space.rows)
    if isinstance(space, VectorSpace):
        centers = build_space(spread.centers, "sqeuclidean").export_state()
        # A row of zeros lies at 1 from a unit row, and counts as one at right angles, at 2.
        variances = (
            spread.squares.sum(axis=1) + np.bincount(clusters.codes, is_zero)
        ) / clusters.sizes
    else:
        columns = np.ascontiguousarray(spread.centers.T)

    def sum_rows(rows: slice) -> None:
        codes = clusters.codes[rows]
        if isinstance(space, VectorSpace):
            means = build_query_space(centers, space.rows[rows]).compute_to_columns() + variances
        else:
            means = 1 - space.rows[rows] @ columns
            means[means < 4 * np.finfo(space.dtype).eps] = 0
        own = np.arange(len(codes)), codes
        state[_OWN, rows] = means[own] * clusters.sizes[codes]
        means[own] = np.inf
        state[_NEAREST, rows] = means.min(axis=1)

    space.run(sum_rows, space.split_strips(max(len(clusters), int(space.pair_work))))
    state[_OWN:, is_zero] = 0  # equally far from all clusters
    return state
