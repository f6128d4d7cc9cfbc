"""Implementations of the assignment step. All of them give the same labels."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from fastclust._kernels.core.rows import Rows
from fastclust._kernels.kmeans import (
    direct,
    filtering,
    measures,
    quantized,
    sparse,
    triangle_inequality,
)
from fastclust._kernels.pairwise import blocks
from fastclust._methods.distances import METRICS
from fastclust._runtime.arrays import Array
from fastclust._runtime.threads import run_blocks, run_tasks

MIN_BOUND_BYTES = 36  # per row: one upper bound and the smallest set of lower bounds

_BOX_PART_ROWS = 2**18  # rows sorted together; they fit in the cache
_TRIANGLE_PART_ROWS = 128  # per center and task, so that most tiles are full
_PROBE_SIZE = 128
_CENTER_WORK = 16  # the cost of copying or converting one element of a center


class Assigner(Protocol):
    def assign(self, centers: Array, labels: Array) -> None:
        """Update `labels` in place. After the first call, they must hold the previous result."""


class BruteForceAssigner:
    """Computes every distance, by the direct formula."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def assign(self, centers: Array, labels: Array) -> None:
        _assign_directly(self.rows, centers, labels, None, None)


class HamerlyAssigner:
    """For few centers: skips the rows whose margin exceeds the centers' shifts (Hamerly)."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.margins = rows, np.empty(len(rows))
        self.previous: Array | None = None

    def assign(self, centers: Array, labels: Array) -> None:
        previous, self.previous = self.previous, centers
        decrements = (
            None if previous is None else measures.compute_bound_decrements(previous, centers)
        )
        _assign_directly(self.rows, centers, labels, self.margins, decrements)


def _assign_directly(
    rows: Rows, centers: Array, labels: Array, margins: Array | None, decrements: Array | None
) -> None:
    work = (len(centers) + 8) * (rows.n_features + 2)
    run_blocks(partial(direct.assign, rows, centers, labels, margins, decrements), len(rows), work)


class FilteringAssigner:
    """For few features: filters the centers by the bounding boxes of sorted rows (Kanungo)."""

    def __init__(self, rows: Rows) -> None:
        probe = probe_rows(rows)
        lowest, highest = probe.min(axis=0), probe.max(axis=0)
        extent = float((highest - lowest).max()) or 1.0
        n_rows = len(rows)
        n_parts = 1 if n_rows < _BOX_PART_ROWS // 8 else -(-n_rows // (2 * _BOX_PART_ROWS)) * 2

        def build_part(part: int) -> filtering.BoxIndex:
            boxes = filtering.BoxIndex(
                rows, n_rows * part // n_parts, n_rows * (part + 1) // n_parts
            )
            boxes.build(rows, lowest - extent / 8, extent * 1.25)
            return boxes

        self.parts = run_tasks(build_part, range(n_parts))

    def assign(self, centers: Array, labels: Array) -> None:
        run_tasks(lambda boxes: boxes.assign(centers, labels), self.parts)


class TriangleInequalityAssigner:
    """For tens of features: compares a cluster's rows only with the centers near its own."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.bins: Array | None = None

    def assign(self, centers: Array, labels: Array) -> None:
        rows, k = self.rows, len(centers)
        distances = np.full((k, k + -k % 16), np.inf, centers.dtype)
        write_squared_distances(centers, centers, distances[:, :k])
        pivots = None
        if self.bins is None:
            self.bins = np.zeros(len(rows), np.uint8)
            pivots = _choose_pivots(distances, count_pivots(k))
        bins = self.bins

        def assign_part(part: int) -> None:
            start, stop = len(rows) * part // n_parts, len(rows) * (part + 1) // n_parts
            if pivots is not None:
                direct.assign(rows, centers[pivots], labels, None, None, start, stop)
                labels[start:stop] = pivots.take(labels[start:stop])
            triangle_inequality.assign(rows, centers, distances, labels, bins, start, stop)

        n_parts = -(-len(rows) // (2 * max(_TRIANGLE_PART_ROWS * k, 8192))) * 2
        run_tasks(assign_part, range(n_parts))


class QuantizedAssigner:
    """For many features: int16 products, and as many bounds per row as `budget` bytes allow."""

    def __init__(self, rows: Rows, centers: Array, budget: int, regroup: bool = True) -> None:
        self.rows = rows
        self.previous: Array | None = None
        self.upper_bounds: Array | None = None
        self.lower_bounds: Array | None = None
        panel = quantized.PANEL_SIZE
        k, n_panels = len(centers), -(-len(centers) // panel)
        order = np.full(n_panels * panel, -1, np.intc)
        order[:k] = np.arange(k)
        panels_per_group = 1
        max_groups = (budget // len(rows) - 4) // (2 * panel) * panel
        if max_groups > 0:
            panels_per_group = 0 if len(order) <= max_groups else -(-n_panels // max_groups)
            n_groups = -(-n_panels // panels_per_group) if panels_per_group else k
            self.upper_bounds = np.empty(len(rows), np.float32)
            self.lower_bounds = np.zeros((len(rows), n_groups + -n_groups % panel), np.uint16)
            if regroup:
                order[:k] = _order_by_locality(centers, max(panels_per_group, 1) * panel)
        probe = probe_rows(rows)
        origin = probe.mean(axis=0)
        probe -= origin
        radius = 2 * float(np.sqrt(np.einsum("ij,ij->i", probe, probe).max()))
        # Below this radius, the square of a quantization step would underflow.
        radius = max(radius, 1e6 * float(np.sqrt(np.finfo(rows.dtype).tiny)))
        self.quantized_centers = quantized.QuantizedCenters(origin, radius, order, panels_per_group)

    def assign(self, centers: Array, labels: Array) -> None:
        rows, quantized_centers, center_bounds = self.rows, self.quantized_centers, None
        previous, self.previous = self.previous, centers
        quantized_centers.set_centers(centers, centers if previous is None else previous)
        work = (len(centers) // 2 + 16) * (rows.n_features + 8)
        if previous is None or self.lower_bounds is None:
            labels.fill(-1)
        elif len(rows) >= 256 * len(centers):
            center_bounds = self._bound_center_distances(centers, self.lower_bounds.shape[1], work)
        bounds = self.upper_bounds, self.lower_bounds, center_bounds
        run_blocks(
            lambda *block: quantized_centers.assign(rows, centers, labels, *bounds, *block),
            len(rows),
            work,
        )

    def _bound_center_distances(self, centers: Array, n_bounds: int, work: float) -> Array:
        """Return lower bounds on the distances from `centers` to the others of each group."""
        k, as_rows = len(centers), Rows(centers, centers.dtype)
        center_bounds = np.zeros((k, n_bounds), np.uint16)
        state = np.full(k, -1, np.intc), np.empty(k, np.float32), center_bounds, None
        run_blocks(
            lambda *block: self.quantized_centers.assign(as_rows, centers, *state, *block), k, work
        )
        center_bounds[state[0] != np.arange(k)] = 0  # a duplicate center got the label of its copy
        return center_bounds


class SparseAssigner:
    """For CSR rows: multiplies them by the transposed centers, with lanes over the centers."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.columns: Array | None = None
        self.previous: Array | None = None
        self.margins: Array | None = None

    def assign(self, centers: Array, labels: Array) -> None:
        previous, self.previous, decrements = self.previous, centers, None
        # A single pass needs no margins, and few would survive the centers' first shift.
        if previous is not None:
            self.margins = np.zeros(len(labels)) if self.margins is None else self.margins
            decrements = measures.compute_bound_decrements(previous, centers)
        self.run_kernel(sparse.assign, centers, labels, self.margins, decrements)

    def run_kernel(self, kernel: Callable[..., None], centers: Array, *state: Array | None) -> None:
        """Call `kernel` on blocks of rows, with the transposed `centers` and `state`."""
        rows, (k, n_features) = self.rows, centers.shape
        padded_k = k + -k % (sparse.LANE_BYTES // centers.itemsize)
        if self.columns is None:
            self.columns = np.empty((n_features, padded_k), centers.dtype)
        columns = self.columns
        if rows.data.nnz < n_features // 8:
            used = rows.data.indices[: rows.data.nnz]
            columns[used, :k], columns[used, k:] = centers[:, used].T, 0
        else:
            work = k * _CENTER_WORK
            run_blocks(
                lambda *block: sparse.transpose_centers(centers, columns, *block), n_features, work
            )
        norms = np.full(padded_k, np.inf, centers.dtype)
        norms[:k] = compute_squared_norms(centers)
        run_blocks(
            lambda *block: kernel(rows, centers, columns, norms, *state, *block),
            len(rows),
            (rows.data.nnz / len(rows) + 4) * (padded_k + 16) * 2,
        )


def compute_squared_norms(centers: Array) -> Array:
    norms = np.empty(len(centers))
    run_blocks(
        lambda start, stop: sparse.write_squared_norms(centers[start:stop], norms[start:stop]),
        len(centers),
        centers.shape[1] * _CENTER_WORK,
    )
    return norms


def write_squared_distances(points: Array, centers: Array, out: Array) -> Array:
    """Write the squared distances between `points` and `centers` to `out`, and return it."""
    as_rows, metric = Rows(centers, centers.dtype), METRICS["sqeuclidean"].code
    run_blocks(
        lambda start, stop: blocks.fill(points[start:stop], as_rows, metric, 2.0, out[start:stop]),
        len(points),
        centers.size,
    )
    return out


def count_pivots(k: int) -> int:
    """Return how many of `k` centers are tried for a row's initial label."""
    return min(k, 4 * math.ceil(k**0.5 / 2))


def _choose_pivots(distances: Array, count: int) -> Array:
    """Choose `count` centers greedily, so that every center is near one of them."""
    pivot_distances = np.sqrt(distances[:, : len(distances)][:: -(-len(distances) // 256)])
    nearest = np.full(len(distances), np.inf, distances.dtype)
    chosen = np.empty(count, np.intc)
    for index in range(count):
        best = np.minimum(pivot_distances, nearest).sum(axis=1).argmin()
        np.minimum(nearest, pivot_distances[best], out=nearest)
        chosen[index] = best * -(-len(distances) // 256)
    return chosen


def probe_rows(rows: Rows) -> Array:
    """Return a few of `rows`, spaced by the golden ratio to avoid aliasing with periodic data."""
    count = min(_PROBE_SIZE, len(rows) // 8)
    return rows.take((np.arange(count) * 0.6180339887 % 1 * len(rows)).astype(np.intp))


def _order_by_locality(centers: Array, group_size: int) -> Array:
    """Return an order of `centers` in which each run of `group_size` is spatially compact."""
    order = np.arange(len(centers))
    ranges = [(0, len(centers))]
    while ranges:
        start, stop = ranges.pop()
        if stop - start <= group_size:
            continue
        points = centers[order[start:stop]]
        points -= points.mean(axis=0)
        points /= np.abs(points).max() or 1
        # Two steps of power iteration approximate the principal axis.
        projections = np.einsum("ij,ij->i", points, points)
        for _ in range(2):
            direction = np.einsum("i,ij->j", projections / (np.abs(projections).max() or 1), points)
            projections = np.einsum("ij,j->i", points, direction)
        order[start:stop] = order[start:stop][np.argsort(projections, kind="stable")]
        middle = start + -(-(stop - start) // group_size) // 2 * group_size
        ranges += [(start, middle), (middle, stop)]
    return order
