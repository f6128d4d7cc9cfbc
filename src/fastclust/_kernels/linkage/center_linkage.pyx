"""Müllner's generic algorithm, which always merges the closest pair, on cluster centers."""

from libc.math cimport INFINITY, rint, sqrt

from fastclust._kernels.core.argmin cimport argmin, pad_with_infinity
from fastclust._kernels.core.buffers cimport as_doubles, as_ints
from fastclust._kernels.core.progress cimport report_progress
from fastclust._kernels.core.tile cimport MAX_LANES, tile_rows
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, align_pointer, equal, less, load, lowest_bit, mask_bits, min_lanes,
    minimum, pair_dot, splat, store,
)
from fastclust._kernels.linkage.cluster_centers cimport (
    compute_center_distance, compute_center_distances, move_center,
)
from fastclust._kernels.linkage.lance_williams cimport WARD, Method, get_merge_weight
from fastclust._kernels.linkage.priority_queue cimport (
    MergeQueue, create_queue, get_queue_size, pop_closest_pair, set_nearest,
)

import numpy as np

cimport cython

cdef enum:
    TILE_PADDING = 4 * MAX_LANES  # buffers are read in whole tiles
    REPORT_INTERVAL = 1 << 23
    MAX_NORM = 16000  # of a quantized center; keeps scores below MAX_SCORE
    MAX_SCORE = 900000000
    EMPTY_SQUARE = 1500000000  # scores above MAX_SCORE, without int32 overflow


cdef class Centers:
    """The active clusters, in the first `count` slots. Subclasses implement the search."""

    cdef Method method
    cdef const double* rows  # a center is a row plus an offset
    cdef double* offsets
    cdef double* sizes
    cdef int* ids  # by slot
    cdef int* slots  # by cluster id
    cdef Py_ssize_t count, n_features, work
    cdef MergeQueue queue
    cdef list arrays  # owns the memory behind the pointers

    def __init__(self, int method, sizes, rows):
        cdef Py_ssize_t n = len(sizes), a
        self.method, self.count, self.n_features = <Method>method, n, rows.shape[1]
        self.rows, self.arrays = as_doubles(rows), [rows]
        self.offsets = <double*>self.allocate_zeros(
            n * (self.n_features + 2) * sizeof(double) + get_queue_size(n)
        )
        self.sizes = self.offsets + n * self.n_features
        self.ids = <int*>(self.sizes + n)
        self.slots, self.queue = self.ids + n, create_queue(self.sizes + 2 * n, n)
        cdef const double* initial_sizes = as_doubles(sizes)
        for a in range(n):
            self.sizes[a], self.ids[a], self.slots[a] = initial_sizes[a], a, a

    cdef void* allocate_zeros(self, size_t size) except NULL:
        array = np.zeros(size // sizeof(double) + 9)
        self.arrays.append(array)
        return align_pointer(as_doubles(array))

    cdef void write_center(self, Py_ssize_t slot) noexcept nogil:
        """Update the search's copy of the center in `slot`."""

    cdef void enqueue_nearest(self, Py_ssize_t cluster) noexcept nogil:
        """Find the nearest neighbor of `cluster` and store it in the queue."""

    cdef inline double compute_distance(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        a, b = a * self.n_features, b * self.n_features
        return compute_center_distance(
            self.rows + a, self.offsets + a, self.rows + b, self.offsets + b, self.n_features
        )

    cdef double merge(self, Py_ssize_t target, Py_ssize_t source) noexcept nogil:
        """Merge `source` into `target`, fill its slot with the last, and return their distance."""
        cdef Py_ssize_t a = target * self.n_features, b = source * self.n_features
        cdef Py_ssize_t free_slot = self.slots[source]
        cdef double merge_distance = self.compute_distance(target, source)
        if self.method == WARD:
            merge_distance /= 0.5 / self.sizes[target] + 0.5 / self.sizes[source]
        move_center(
            self.offsets + a, self.rows + a, self.offsets + a, self.rows + b, self.offsets + b,
            self.n_features, get_merge_weight(self.method, self.sizes[source], self.sizes[target]),
        )
        self.sizes[target] += self.sizes[source]
        self.count -= 1
        self.ids[free_slot] = self.ids[self.count]
        self.slots[self.ids[free_slot]] = free_slot
        self.write_center(free_slot)
        self.write_center(self.slots[target])
        return merge_distance

    def merge_closest(self, advance):
        """Return the pairs (n - 1, 2) and squared heights (n - 1,) of all merges."""
        cdef Py_ssize_t reported = self.count, a
        pairs, heights = np.empty((self.count - 1, 2), np.int32), np.empty(self.count - 1)
        cdef int* pair = as_ints(pairs)
        cdef double* height = as_doubles(heights)
        cdef bint is_valid
        with nogil:
            while self.count > 1:
                is_valid = pop_closest_pair(&self.queue, pair)
                a = pair[0]
                if is_valid:
                    height[0] = self.merge(a, pair[1])
                    pair, height = pair + 2, height + 1
                if self.count > 1:
                    self.enqueue_nearest(a)
                if self.work > REPORT_INTERVAL or self.count == 1:
                    report_progress(advance, reported - self.count)
                    self.work, reported = 0, self.count
        return pairs, heights


@cython.final
cdef class ExactCenters(Centers):
    """Ward, centroid or median linkage of few low-dimensional rows, by exhaustive search."""

    cdef double* tiles  # in the layout of compute_center_distances
    cdef double* half_inverse_sizes  # by slot
    cdef double* distances

    def __init__(self, int method, sizes, rows):
        Centers.__init__(self, method, sizes, rows)
        cdef Py_ssize_t padded = (self.count + 2 * TILE_PADDING) & -TILE_PADDING, a
        self.tiles = <double*>self.allocate_zeros(
            2 * padded * (self.n_features + 1) * sizeof(double)
        )
        self.half_inverse_sizes = self.tiles + 2 * padded * self.n_features
        self.distances = self.half_inverse_sizes + padded
        with nogil:
            for a in range(self.count):
                self.write_center(a)
                if a:
                    self.enqueue_among(a, a)

    cdef void write_center(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t size = tile_rows(<double>0), cluster = self.ids[slot], f
        cdef double* column = self.tiles + slot // size * 2 * size * self.n_features + slot % size
        for f in range(self.n_features):
            column[2 * f * size] = self.rows[cluster * self.n_features + f]
            column[(2 * f + 1) * size] = self.offsets[cluster * self.n_features + f]
        self.half_inverse_sizes[slot] = 0.5 / self.sizes[cluster]

    cdef inline void compute_distances(
        self, Py_ssize_t cluster, Py_ssize_t count, Py_ssize_t n_features, bint is_ward
    ) noexcept nogil:
        cdef const double* row = self.rows + cluster * n_features
        cdef const double* offset = self.offsets + cluster * n_features
        cdef const double* tiles = self.tiles
        cdef const double* half_inverse_sizes = self.half_inverse_sizes
        cdef double* distances = self.distances
        cdef Vec[double] half_inverse_size = splat(<double>half_inverse_sizes[self.slots[cluster]])
        cdef Py_ssize_t start = 0, _v
        while start < count:
            compute_center_distances(
                distances + start, row, offset, tiles + 2 * start * n_features, n_features
            )
            for _v in range(TILE_VECS):
                if is_ward:
                    store(
                        distances + start,
                        load(distances + start)
                        / (load(half_inverse_sizes + start) + half_inverse_size),
                    )
                start += BYTES // sizeof(double)

    cdef void enqueue_among(self, Py_ssize_t cluster, Py_ssize_t count) noexcept nogil:
        # A constant n_features unrolls the most common loops.
        if self.n_features == 1:
            self.compute_distances(cluster, count, 1, self.method == WARD)
        elif self.n_features == 2:
            self.compute_distances(cluster, count, 2, self.method == WARD)
        else:
            self.compute_distances(cluster, count, self.n_features, self.method == WARD)
        self.distances[self.slots[cluster]] = INFINITY
        pad_with_infinity(self.distances + count)
        cdef Py_ssize_t best = argmin(self.distances, count)
        set_nearest(&self.queue, cluster, self.ids[best], self.distances[best])

    cdef void enqueue_nearest(self, Py_ssize_t cluster) noexcept nogil:
        self.enqueue_among(cluster, self.count)


@cython.final
cdef class QuantizedCenters(Centers):
    """Centroid or median linkage, given each row's `nearest` row and `min_distances` (squared).

    A search reads all centers and is memory-bound, so it filters on int16 copies. Centers are
    projected onto the ball of `radius` around `origin` and then quantized. Projection never
    increases a distance, and quantization adds at most sqrt(n_features), so few exact distances are
    needed.
    """

    cdef const double* origin
    cdef double* position
    cdef int* tiles  # four vectors each; a lane holds two int16 features of one slot
    cdef int* squares
    cdef int* scores
    cdef Py_ssize_t n_pairs
    cdef double radius, scale

    def __init__(
        self, int method, sizes, rows, const int[:] nearest, const double[:] min_distances, origin,
        double radius,
    ):
        Centers.__init__(self, method, sizes, rows)
        cdef Py_ssize_t padded = (self.count + TILE_PADDING) & -TILE_PADDING, a
        self.arrays.append(origin)
        self.origin, self.n_pairs = as_doubles(origin), (self.n_features + 1) // 2
        self.radius, self.scale = radius, max(MAX_NORM - sqrt(self.n_features), 1.0) / radius
        self.position = <double*>self.allocate_zeros(2 * self.n_pairs * sizeof(double))
        self.squares = <int*>self.allocate_zeros(padded * (self.n_pairs + 2) * sizeof(int))
        self.scores, self.tiles = self.squares + padded, self.squares + 2 * padded
        for a in range(self.count, padded):
            self.squares[a] = EMPTY_SQUARE
        for a in range(self.count):
            self.write_center(a)
            set_nearest(&self.queue, a, nearest[a], min_distances[a])

    cdef inline int* get_tile_column(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t size = 4 * BYTES // sizeof(int)
        return self.tiles + slot // size * size * self.n_pairs + slot % size

    cdef void write_center(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t size = 4 * BYTES // sizeof(int), f, at = self.ids[slot] * self.n_features
        cdef double* position = self.position
        cdef double square_norm = 0
        cdef int low, high
        for f in range(self.n_features):
            position[f] = self.rows[at + f] - self.origin[f] + self.offsets[at + f]
            square_norm += position[f] * position[f]
        cdef double scale = self.scale * (self.radius / max(sqrt(square_norm), self.radius))
        self.squares[slot] = 0
        for f in range(self.n_pairs):
            low, high = <int>rint(position[2 * f] * scale), <int>rint(position[2 * f + 1] * scale)
            self.get_tile_column(slot)[f * size] = high * 65536 | low & 0xffff
            self.squares[slot] += low * low + high * high
        self.squares[self.count] = EMPTY_SQUARE

    cdef int compute_scores(self, Py_ssize_t slot) noexcept nogil:
        """Write `scores`, quantized squared distances minus squares[slot]; return the minimum."""
        cdef Py_ssize_t lanes = BYTES // sizeof(int), size = 4 * lanes, n_pairs = self.n_pairs
        cdef Py_ssize_t t, f, v
        cdef const int* center = self.get_tile_column(slot)
        cdef const int* tile = self.tiles
        cdef int* squares = self.squares
        cdef int* scores = self.scores
        cdef int own_square = squares[slot]
        cdef Vec[int] dots[4]
        cdef Vec[int] value, lowest = splat(<int>EMPTY_SQUARE)
        squares[slot] = EMPTY_SQUARE
        for t in range((self.count + size - 1) // size):
            for v in range(4):
                dots[v] = splat(<int>0)
            for f in range(n_pairs):
                value = splat(<int>center[f * size])
                for v in range(4):
                    dots[v] = pair_dot(load(tile + v * lanes), value, dots[v])
                tile += size
            for v in range(4):
                value = load(squares + t * size + v * lanes) - dots[v] - dots[v]
                store(scores + t * size + v * lanes, value)
                lowest = minimum(lowest, value)
        squares[slot] = own_square
        return min_lanes(lowest)

    cdef void enqueue_nearest(self, Py_ssize_t cluster) noexcept nogil:
        cdef Py_ssize_t lanes = BYTES // sizeof(int), slot = self.slots[cluster], j = 0, other, best
        cdef Vec[int] threshold = splat(self.compute_scores(slot))
        cdef unsigned hits
        cdef double distance, min_distance
        while not mask_bits(equal(load(self.scores + j), threshold)):
            j += lanes
        best = j + lowest_bit(mask_bits(equal(load(self.scores + j), threshold)))
        min_distance = self.compute_distance(cluster, self.ids[best])
        distance = sqrt(min_distance) * self.scale + sqrt(self.n_features) + 1
        distance = distance ** 2 - self.squares[slot]
        threshold = splat(<int>min(distance, <double>MAX_SCORE))
        for j in range((self.count + lanes - 1) // lanes):
            hits = mask_bits(less(load(self.scores + j * lanes), threshold))
            while hits:
                other = j * lanes + lowest_bit(hits)
                hits &= hits - 1
                distance = self.compute_distance(cluster, self.ids[other])
                self.work += self.n_features
                if distance < min_distance:
                    best, min_distance = other, distance
        self.work += self.count * (1 + self.n_features // 16)
        set_nearest(&self.queue, cluster, self.ids[best], min_distance)
