"""Greedy k-means++ (Arthur and Vassilvitskii, 2007), with one candidate pool for several seeds.

A candidate's gain can only decrease as seeds are added, so only the best one's is recomputed
(Minoux, "Accelerated greedy algorithms for maximizing submodular set functions", 1978).
"""

from libc.math cimport INFINITY

import numpy as np

from fastclust._kernels.core.csr cimport sparse_dots
from fastclust._kernels.core.rows cimport (
    RowView, Rows, convert_rows, entry_column, entry_value, first_entry, row_scale,
)
from fastclust._kernels.core.tile cimport (
    MAX_LANES, SQUARED_DIFFERENCE, allocate, load_tile, release, tile_bytes, tile_product,
    tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, load, maximum, minimum, multiply_add, real, round_up, splat, store,
    sum_lanes,
)
from fastclust._kernels.kmeans.rowwise cimport (
    MAX_POINTS, compute_rowwise_distances, fetch_group, is_rowwise,
)

cdef enum:
    BUCKET = 64  # rows per entry of the cumulative sum that candidates are drawn from
    TILED_POINTS = 4
    SPARSE_LANES = 8
    SPARSE_VECS = (SPARSE_LANES * 8 + BYTES - 1) // BYTES

# A pool is discarded when the inertia falls to this fraction, as its distribution is then outdated.
cdef double STALE_RATIO = 0.8

BUCKET_SIZE = BUCKET


cdef class Seeder:
    """Holds each row's squared distance to the seeds so far, and to each candidate."""

    cdef Rows rows
    cdef bint sparse, is_float32
    cdef Py_ssize_t n_rows, padded_size, n_candidates
    cdef readonly Py_ssize_t n_seeds
    cdef Py_ssize_t[::1] seeds, candidates
    cdef double[::1] totals  # cumulative weight × distance, per bucket
    cdef double[::1] gains
    cdef double[:, ::1] columns  # sparse candidates, expanded
    cdef char[::1] points  # dense candidates
    cdef char[:, ::1] table  # rows: the weights, the minimum distances, then each candidate's

    def __init__(self, Rows rows, weights, bint sparse, seeds, Py_ssize_t pool_size):
        """Store `weights` (n_rows or a scalar, at most 1). Row indices are written to `seeds`
        (k)."""
        self.rows, self.sparse, self.n_rows, self.seeds = rows, sparse, len(rows), seeds
        self.padded_size, self.is_float32 = round_up(self.n_rows, BUCKET), rows.dtype.itemsize == 4
        pool_size = round_up(pool_size, TILED_POINTS)
        table = np.empty((2 + pool_size, self.padded_size), rows.dtype)
        table[:, self.n_rows:], table[0, :self.n_rows], table[1] = 0, weights, 1
        self.table = table.view(np.int8)
        self.totals, self.gains = np.empty(self.padded_size // BUCKET), np.empty(pool_size)
        self.candidates = np.empty(pool_size, np.intp)
        if sparse:
            self.columns = np.zeros((rows.n_features, SPARSE_LANES))
        else:
            self.points = np.zeros(pool_size * rows.n_features * rows.dtype.itemsize, np.int8)

    def draw_candidates(self, const double[::1] uniforms):
        """Draw a candidate for each of `uniforms`. The first seed is drawn by weight alone."""
        self.n_candidates = uniforms.shape[0]
        if self.is_float32:
            sample_candidates(self, &uniforms[0], <float>0)
        else:
            sample_candidates(self, &uniforms[0], <double>0)

    def measure_candidates(self, Py_ssize_t start, Py_ssize_t stop):
        """Compute the distances for buckets `start` to `stop`. Not thread-safe for sparse rows."""
        cdef void* scratch = allocate(0 if self.sparse else tile_bytes(self.rows.view.n_features))
        with nogil:
            if self.is_float32:
                measure_range(
                    self, <float*>scratch, start * BUCKET, min(stop * BUCKET, self.n_rows)
                )
            else:
                measure_range(
                    self, <double*>scratch, start * BUCKET, min(stop * BUCKET, self.n_rows)
                )
        release(scratch)

    def choose_seeds(self, Py_ssize_t max_count):
        """Select up to `max_count` candidates as seeds, each with the largest inertia decrease."""
        with nogil:
            if self.is_float32:
                select_seeds(self, max_count, <float>0)
            else:
                select_seeds(self, max_count, <double>0)


cdef inline real* get_distances(Seeder seeder, Py_ssize_t candidate, real like) noexcept nogil:
    return <real*>&seeder.table[2 + candidate, 0]


cdef inline real* get_min_distances(Seeder seeder, real like) noexcept nogil:
    return <real*>&seeder.table[1, 0]


cdef inline real* get_weights(Seeder seeder, real like) noexcept nogil:
    return <real*>&seeder.table[0, 0]


cdef void sample_candidates(Seeder seeder, const double* uniforms, real like) noexcept nogil:
    cdef const RowView* rows = &seeder.rows.view
    cdef real* min_dist = get_min_distances(seeder, like)
    cdef Py_ssize_t i
    if seeder.n_seeds == 0:
        update_min_distances(seeder, min_dist)
    for i in range(seeder.n_candidates):
        seeder.candidates[i] = draw_row(seeder, get_weights(seeder, like), min_dist, uniforms[i])
    if not seeder.sparse:
        convert_rows(
            <real*>&seeder.points[0], rows.n_features, 1, rows, &seeder.candidates[0], 0,
            seeder.n_candidates,
        )


cdef Py_ssize_t draw_row(
    Seeder seeder, const real* weights, const real* min_dist, double uniform
) noexcept nogil:
    """Sample a row index with probability proportional to weight × squared distance (D² sampling).
    If all distances are 0, return any row with positive weight."""
    cdef Py_ssize_t low = 0, high = seeder.totals.shape[0] - 1, middle, i, row = -1
    cdef double target = uniform * seeder.totals[high]
    while low < high:
        middle = (low + high) // 2
        if seeder.totals[middle] > target:
            high = middle
        else:
            low = middle + 1
    target -= seeder.totals[low - 1] if low else 0
    for i in range(low * BUCKET, (low + 1) * BUCKET):
        if weights[i] * min_dist[i] > 0 and (target >= 0 or row < 0):
            row = i
            target -= weights[i] * min_dist[i]
    if row < 0:
        row = <Py_ssize_t>(uniform * seeder.n_rows)
        for i in range(row, row + seeder.n_rows):
            if weights[i % seeder.n_rows] > 0:
                return i % seeder.n_rows
    return row


cdef void measure_range(
    Seeder seeder, real* scratch, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t first = 0
    if seeder.sparse:
        while first < seeder.n_candidates:
            measure_sparse(seeder, get_distances(seeder, first, <real>0), first, start, stop)
            first += SPARSE_LANES
    elif is_rowwise(&seeder.rows.view, seeder.n_candidates, <real>0):
        measure_rowwise(seeder, scratch, start, stop)
    else:
        measure_tiles(seeder, scratch, start, stop)


cdef void measure_tiles(
    Seeder seeder, real* tile, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(<real>0), lanes = BYTES // sizeof(real)
    cdef Py_ssize_t padded_size = seeder.padded_size
    cdef Py_ssize_t n_features = seeder.rows.view.n_features, first
    cdef const real* candidates = <real*>&seeder.points[0]
    cdef real* table = get_distances(seeder, 0, <real>0)
    cdef const real* points[TILED_POINTS]
    cdef Vec[real] distances[TILED_POINTS * TILE_VECS]
    cdef int p, v
    while start < stop:
        load_tile(tile, &seeder.rows.view, NULL, start, min(size, stop - start))
        first = 0
        while first < seeder.n_candidates:
            for p in range(TILED_POINTS):
                points[p] = candidates + (first + p) * n_features
            tile_product(distances, tile, points, TILED_POINTS, n_features, SQUARED_DIFFERENCE)
            for p in range(TILED_POINTS):
                for v in range(TILE_VECS):
                    store(
                        table + (first + p) * padded_size + start + v * lanes,
                        distances[p * TILE_VECS + v],
                    )
            first += TILED_POINTS
        start += size


cdef void measure_rowwise(
    Seeder seeder, real* buffer, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), n_features = seeder.rows.view.n_features
    cdef Py_ssize_t n_points, j
    cdef const real* points = <real*>&seeder.points[0]
    cdef const real* values[2 * MAX_LANES]
    cdef Vec[real] distances[MAX_POINTS]
    while start < stop:
        fetch_group(&values[0], buffer, &seeder.rows.view, NULL, start, stop)
        for j in range(seeder.n_candidates):
            if j % MAX_POINTS == 0:
                n_points = min(seeder.n_candidates - j, <Py_ssize_t>MAX_POINTS)
                compute_rowwise_distances(
                    distances, values, points + j * n_features, n_points, n_features
                )
            store(get_distances(seeder, j, <real>0) + start, distances[j % MAX_POINTS])
        start += lanes


cdef void measure_sparse(
    Seeder seeder, real* table, Py_ssize_t first, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(double), row
    cdef const double* columns = &seeder.columns[0, 0]
    cdef Vec[double] dots[SPARSE_VECS]
    cdef double products[SPARSE_LANES]
    cdef double norms[SPARSE_LANES]
    cdef double square
    cdef int count = min(seeder.n_candidates - first, <Py_ssize_t>SPARSE_LANES), p
    for p in range(count):
        norms[p] = scatter_row(seeder, p, seeder.candidates[first + p], 1)
    for row in range(start, stop):
        square = sparse_dots(dots, SPARSE_VECS, &seeder.rows.view, row, columns, SPARSE_LANES)
        for p in range(SPARSE_VECS):
            store(&products[p * lanes], dots[p])
        for p in range(count):
            table[p * seeder.padded_size + row] = max(square + norms[p] - 2 * products[p], 0.0)
    for p in range(count):
        scatter_row(seeder, p, seeder.candidates[first + p], 0)


cdef double scatter_row(Seeder seeder, int column, Py_ssize_t row, double factor) noexcept nogil:
    cdef const RowView* rows = &seeder.rows.view
    cdef double value, square = 0, scale = factor * row_scale(rows, row)
    cdef Py_ssize_t entry
    for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
        value = entry_value(rows, entry) * scale
        seeder.columns[entry_column(rows, entry), column] = value
        square += value * value
    return square


cdef double compute_gain(Seeder seeder, const real* distances) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), i = 0
    cdef const real* weights = get_weights(seeder, <real>0)
    cdef const real* min_dist = get_min_distances(seeder, <real>0)
    cdef Vec[real] sums[4]
    cdef Vec[real] decrease, zeros = splat(<real>0)
    cdef int v
    for v in range(4):
        sums[v] = zeros
    while i < seeder.padded_size:
        for v in range(4):
            decrease = maximum(load(min_dist + i) - load(distances + i), zeros)
            sums[v] = multiply_add(decrease, load(weights + i), sums[v])
            i += lanes
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef double update_min_distances(Seeder seeder, const real* distances) noexcept nogil:
    """Lower the minimum distances to `distances`; return the inertia."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), bucket, v, i
    cdef const real* weights = get_weights(seeder, <real>0)
    cdef real* min_dist = get_min_distances(seeder, <real>0)
    cdef double total = 0
    cdef Vec[real] losses, nearer
    for bucket in range(seeder.totals.shape[0]):
        losses = splat(<real>0)
        for v in range(BUCKET // lanes):
            i = bucket * BUCKET + v * lanes
            nearer = minimum(load(distances + i), load(min_dist + i))
            store(min_dist + i, nearer)
            losses = multiply_add(load(weights + i), nearer, losses)
        total += sum_lanes(losses)
        seeder.totals[bucket] = total
    return total


cdef void select_seeds(Seeder seeder, Py_ssize_t max_count, real like) noexcept nogil:
    cdef double* gains = &seeder.gains[0]
    cdef double inertia = seeder.totals[seeder.totals.shape[0] - 1]
    cdef Py_ssize_t seed_index, i, best = 0, recomputed
    if seeder.n_seeds == 0:
        for i in range(seeder.padded_size):
            get_min_distances(seeder, like)[i] = INFINITY
    for i in range(seeder.n_candidates):
        gains[i] = (
            compute_gain(seeder, get_distances(seeder, i, like)) if seeder.n_candidates > 1 else 0
        )
    for seed_index in range(max_count):
        recomputed = -1
        while True:
            for i in range(seeder.n_candidates):
                best = i if gains[i] > gains[best] else best
            if seed_index == 0 or best == recomputed:
                break
            gains[best], recomputed = compute_gain(seeder, get_distances(seeder, best, like)), best
        if seed_index and not gains[best] > 0:
            return
        seeder.seeds[seeder.n_seeds], gains[best] = seeder.candidates[best], 0
        seeder.n_seeds += 1
        if update_min_distances(seeder, get_distances(seeder, best, like)) < STALE_RATIO * inertia:
            return
