"""Distances from rows to their assigned centers, and between centers."""

from libc.math cimport INFINITY, sqrt

import numpy as np

from fastclust._kernels.core.error_bounds cimport get_rounding_bound, get_underflow_bound
from fastclust._kernels.core.fetch cimport FETCHED, fetch_rows
from fastclust._kernels.core.rows cimport Rows
from fastclust._kernels.core.tile cimport (
    MAX_TILE_ROWS, SQUARED_DIFFERENCE, allocate, load_tile, release, squared_distance, tile_bytes,
    tile_product, tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Index, Vec, count_from, equal_index, index_lane, lane, load, real, splat,
    splat_index, where,
)
from fastclust._kernels.kmeans.nearest cimport CENTER_BLOCK, reset_ranking, update_ranking


cdef inline real compute_squared_distance(
    const real* a, const real* b, Py_ssize_t n_features
) noexcept nogil:
    cdef real total = 0
    cdef Py_ssize_t f
    if n_features >= <Py_ssize_t>(BYTES // sizeof(real)):
        return squared_distance(a, b, n_features)
    for f in range(n_features):
        total += (a[f] - b[f]) * (a[f] - b[f])
    return total


def write_assigned_distances(
    Rows rows, const real[:, ::1] centers, const int[::1] labels, double[::1] out, Py_ssize_t start
):
    """Write to `out` (count) the squared distances from rows `start` onward to their assigned
    `centers` (k, n_features). `labels` has shape (n_rows)."""
    cdef Py_ssize_t n_features = centers.shape[1], done = 0, count, i
    cdef real* buffer = <real*>allocate(FETCHED * n_features * sizeof(real))
    cdef Py_ssize_t row_indices[FETCHED]
    cdef const real* values[FETCHED]
    with nogil:
        while done < out.shape[0]:
            count = min(out.shape[0] - done, <Py_ssize_t>FETCHED)
            for i in range(count):
                row_indices[i] = start + done + i
            fetch_rows(&values[0], buffer, &rows.view, &row_indices[0], count)
            for i in range(count):
                out[done + i] = compute_squared_distance(
                    values[i], &centers[labels[row_indices[i]], 0], n_features
                )
            done += count
    release(buffer)


def sum_center_shifts(const real[:, ::1] before, const real[:, ::1] after):
    """Return the sum of squared distances between `before` and `after`, both (k, n_features)."""
    cdef double total = 0
    cdef Py_ssize_t j
    for j in range(before.shape[0]):
        total += squared_distance(&before[j, 0], &after[j, 0], before.shape[1])
    return total


def compute_between_ss(const double[:, ::1] means, const double[::1] weights):
    """Return the weighted sum of squares of `means` (k, n_features) about their weighted mean, and
    the sum of `weights` (k)."""
    cdef Py_ssize_t k = means.shape[0], n_features = means.shape[1], j, f
    cdef double[::1] grand_mean = np.zeros(n_features)
    cdef double total_weight = 0, between_ss = 0, fraction
    for j in range(k):
        total_weight += weights[j]
    for j in range(k):
        fraction = weights[j] / total_weight
        for f in range(n_features):
            grand_mean[f] += fraction * means[j, f]
    for j in range(k):
        if weights[j]:
            between_ss += weights[j] * squared_distance(&means[j, 0], &grand_mean[0], n_features)
    return between_ss, total_weight


def compute_bound_decrements(const real[:, ::1] before, const real[:, ::1] after):
    """Return each center's shift plus the largest shift of any other center, rounded up. `before`
    and `after` have shape (k, n_features)."""
    cdef Py_ssize_t n_features = before.shape[1], j
    cdef double largest = 0, second = 0, square
    decrements = np.empty(before.shape[0])
    cdef double[::1] out = decrements
    for j in range(out.shape[0]):
        square = squared_distance(&before[j, 0], &after[j, 0], n_features)
        square *= 1 + 4 * get_rounding_bound(n_features, <real>0)
        out[j] = sqrt(square + get_underflow_bound(n_features, <real>0))
        second, largest = max(second, min(largest, out[j])), max(largest, out[j])
    for j in range(out.shape[0]):
        out[j] += second if out[j] == largest else largest
    return decrements


def find_cheapest_merges(
    Rows centers, const real[::1] inverse_weights, Py_ssize_t[::1] partners, double[::1] costs,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Find the merge of least Ward cost for each of `centers` from `start` to `stop`.

    `inverse_weights` (k) is read. `partners` (k) and `costs` (k) are written.
    """
    cdef Py_ssize_t size = tile_rows(<real>0), lanes = BYTES // sizeof(real), count, first, j, r
    cdef Py_ssize_t k = centers.view.n_rows, n_features = centers.view.n_features
    cdef real* tile = <real*>allocate(tile_bytes(n_features))
    cdef real tile_inverses[MAX_TILE_ROWS]
    cdef const real* points[CENTER_BLOCK]
    cdef Vec[real] distances[CENTER_BLOCK * TILE_VECS]
    cdef Vec[real] min_costs[TILE_VECS]
    cdef Index[real] best[TILE_VECS]
    cdef Vec[real] cost
    cdef int p, v
    with nogil:
        while start < stop:
            count = min(size, stop - start)
            load_tile(tile, &centers.view, NULL, start, count)
            for r in range(size):
                tile_inverses[r] = inverse_weights[min(start + r, k - 1)]
            reset_ranking(best, min_costs, <Vec[real]*>NULL, TILE_VECS)
            for first in range((k - 1) // CENTER_BLOCK + 1):
                for p in range(CENTER_BLOCK):
                    j = min(first * CENTER_BLOCK + p, k - 1)
                    points[p] = <const real*>centers.view.data + j * n_features
                tile_product(distances, tile, points, CENTER_BLOCK, n_features, SQUARED_DIFFERENCE)
                for p in range(CENTER_BLOCK):
                    j = min(first * CENTER_BLOCK + p, k - 1)
                    for v in range(TILE_VECS):
                        cost = where(
                            equal_index(
                                count_from(start + v * lanes, <real>0), splat_index(j, <real>0)
                            ),
                            splat(<real>INFINITY),
                            distances[p * TILE_VECS + v]
                            / (load(&tile_inverses[v * lanes]) + splat(<real>inverse_weights[j])),
                        )
                        update_ranking(best, min_costs, <Vec[real]*>NULL, v, cost, j)
            for r in range(count):
                partners[start + r] = index_lane(best[r // lanes], r % lanes)
                costs[start + r] = lane(min_costs[r // lanes], r % lanes)
            start += size
    release(tile)
