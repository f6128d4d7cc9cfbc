"""The nearest-neighbor chain and generic algorithms on a condensed matrix.

Both are from Müllner, "Modern hierarchical, agglomerative clustering algorithms" (2011).

Half of the distances of a cluster lie in a matrix column, one per cache line. They are therefore
gathered once into a cached row, with an element for every cluster, and searches and updates run
over whole rows. Of two clusters, the one created later holds their distance; the row of the other
is refreshed on its next use. The matrix is written only when the row of a union is evicted.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy, memmove

from fastclust._kernels.core.argmin cimport PADDING, argmin, pad_with_infinity
from fastclust._kernels.core.buffers cimport as_doubles, as_ints
from fastclust._kernels.core.condensed cimport get_condensed_index, row_offset
from fastclust._kernels.core.progress cimport report_progress
from fastclust._kernels.core.tile cimport allocate, release
from fastclust._kernels.core.vec cimport (
    BYTES, Vec, align_pointer, equal, load, lowest_bit, mask_bits, maximum, prefetch, round_up,
    splat, store,
)
from fastclust._kernels.linkage.lance_williams cimport (
    AVERAGE, CENTROID, COMPLETE, MEDIAN, WARD, WEIGHTED, Method, get_merge_weight, update_distances,
)
from fastclust._kernels.linkage.priority_queue cimport (
    MergeQueue, create_queue, get_queue_size, pop_closest_pair, set_nearest,
)

import numpy as np

cimport cython

cdef enum:
    PREFETCH_DISTANCE = 16  # in elements of a column
    REPORT_INTERVAL = 1 << 22

cdef struct Cluster:
    double* row  # its cached distances, or NULL
    int created_at, refreshed_at  # n_merges at its creation, and at the last refresh of its row
    bint on_chain

cdef struct IndexList:
    int* ids
    Py_ssize_t count


cdef inline void append_index(IndexList* indices, int value) noexcept nogil:
    indices.ids[indices.count] = value
    indices.count += 1


cdef inline void remove_index(IndexList* indices, int value) noexcept nogil:
    cdef int* position = indices.ids
    while not mask_bits(equal(load(position), splat(value))):
        position += BYTES // sizeof(int)
    position += lowest_bit(mask_bits(equal(load(position), splat(value))))
    indices.count -= 1
    memmove(position, position + 1, (indices.ids + indices.count - position) * sizeof(int))


cdef inline void update_row(
    Method method, double* row, const double* other, const double* sizes, Py_ssize_t j,
    Py_ssize_t n, double merge_distance, double size_a, double size_b,
) noexcept nogil:
    cdef double weight_a = get_merge_weight(method, size_a, size_b)
    cdef double weight_b = get_merge_weight(method, size_b, size_a)
    while j < n:
        store(row + j, update_distances(
            method, load(row + j), load(other + j), merge_distance, size_a, size_b, weight_a,
            weight_b, load(sizes + j),
        ))
        j += BYTES // sizeof(double)


@cython.final
cdef class MatrixClusters:
    """Clusters of initial `sizes` (n,) with a condensed `matrix`. Run one algorithm, once.

    Unless `square_scale` is 0, values are multiplied by it and squared; for Ward's method the
    results must be squared distances between centers. If `cache_size` is at least n / 2 + 2 rows,
    `matrix` is never written.
    """

    cdef Method method
    cdef double* matrix
    cdef double square_scale
    cdef bint is_weighted  # whether Ward's costs differ from the squared distances
    cdef Py_ssize_t n, n_merges, n_free, work, reported
    cdef Cluster* clusters
    cdef IndexList singletons  # in ascending order
    cdef IndexList unions, cached  # in order of creation; in order of caching
    cdef int last_used
    cdef Py_ssize_t start  # rows are used from this index on; all lower clusters are merged
    cdef double** free_rows
    cdef Py_ssize_t* offsets
    cdef double* sizes
    cdef double* half_inverse_sizes
    cdef double* masks  # +inf for clusters merged into another, otherwise -inf
    cdef double* scratch  # one extra row
    cdef int* _pairs
    cdef double* _heights
    cdef object arrays  # owns the memory behind the pointers
    cdef readonly object pairs, heights

    def __init__(self, int method, sizes, matrix, double square_scale, Py_ssize_t cache_size):
        cdef Py_ssize_t n = len(sizes), a
        # A stride of an odd number of cache lines avoids cache set conflicts.
        cdef Py_ssize_t stride = round_up(n + PADDING, 16) + 8
        self.method = <Method>method
        self.matrix = as_doubles(matrix)
        self.square_scale = square_scale
        self.n, self.n_free = n, cache_size
        self.pairs, self.heights = np.empty((n - 1, 2), np.int32), np.empty(n - 1)
        self._pairs, self._heights = as_ints(self.pairs), as_doubles(self.heights)
        memory = np.empty((cache_size + 11) * stride + cache_size + 8)
        self.arrays = matrix, memory
        self.sizes = <double*>align_pointer(as_doubles(memory))
        self.half_inverse_sizes, self.masks = self.sizes + stride, self.sizes + 2 * stride
        self.scratch, self.offsets = self.sizes + 3 * stride, <Py_ssize_t*>self.sizes + 4 * stride
        self.singletons = IndexList(<int*>(self.sizes + 5 * stride), n)
        self.unions = IndexList(<int*>(self.sizes + 6 * stride), 0)
        self.cached = IndexList(<int*>(self.sizes + 7 * stride), 0)
        self.clusters = <Cluster*>(self.sizes + 8 * stride)
        self.free_rows = <double**>(self.sizes + (cache_size + 11) * stride)
        for a in range(cache_size):
            self.free_rows[a] = self.sizes + (cache_size + 10 - a) * stride
        cdef const double* initial_sizes = as_doubles(sizes)
        for a in range(n):
            self.clusters[a] = Cluster(NULL, 0, 0, False)
            self.singletons.ids[a], self.offsets[a] = a, row_offset(a, n)
            self.sizes[a] = initial_sizes[a]
            self.half_inverse_sizes[a] = 0.5 / initial_sizes[a]
            self.masks[a] = -INFINITY
            self.is_weighted |= method == WARD and initial_sizes[a] != 1
        for a in range(n, n + PADDING):
            self.sizes[a], self.half_inverse_sizes[a], self.masks[a] = 1, 1, INFINITY
            self.singletons.ids[a] = 0

    cdef void load_row(self, int a, double* row) noexcept nogil:
        """Write to `row` the costs from `a` to singletons, and infinity for merged clusters."""
        cdef const double* column = self.matrix + a
        cdef const Py_ssize_t* offsets = self.offsets
        cdef const int* singletons = self.singletons.ids
        cdef Py_ssize_t n = self.n, count = self.singletons.count, i, b
        for i in range(count):
            b = singletons[i]
            if b >= a:
                break
            prefetch(column + offsets[singletons[i + PREFETCH_DISTANCE]])
            row[b] = column[offsets[b]]
        memcpy(row + a + 1, column + offsets[a] + 1, (n - a - 1) * sizeof(double))
        # The matrix entries of an evicted union are already costs.
        if self.clusters[a].created_at or not (self.square_scale or self.is_weighted):
            self.convert_to_costs(a, row, False, False)
        elif self.is_weighted:
            self.convert_to_costs(a, row, self.square_scale != 0, True)
        else:
            self.convert_to_costs(a, row, True, False)
        for i in range(PADDING):
            row[n + i] = INFINITY
        self.work += n

    cdef inline void convert_to_costs(
        self, int a, double* row, bint squares, bint is_weighted
    ) noexcept nogil:
        cdef const double* masks = self.masks
        cdef const double* half_inverse_sizes = self.half_inverse_sizes
        cdef Vec[double] value, square_scale = splat(self.square_scale)
        cdef Vec[double] half_inverse_size = splat(<double>half_inverse_sizes[a])
        cdef Py_ssize_t n = self.n, j = self.start
        while j < n:
            value = load(row + j)
            if squares:
                value = (value * square_scale) * (value * square_scale)
            if is_weighted:
                value = value / (load(half_inverse_sizes + j) + half_inverse_size)
            store(row + j, maximum(value, load(masks + j)))
            j += BYTES // sizeof(double)

    cdef void evict_row(self) noexcept nogil:
        """Evict the oldest cached row of a singleton, or else write back that of a union."""
        cdef Py_ssize_t i, a = self.cached.ids[self.cached.ids[0] == self.last_used], b
        for i in range(self.cached.count):
            b = self.cached.ids[i]
            if not self.clusters[b].created_at and b != self.last_used:
                self.release_row(b)
                return
        cdef const double* row = self.clusters[a].row
        for b in self.singletons.ids[: self.singletons.count]:
            self.matrix[get_condensed_index(a, b, self.n)] = row[b]
        for b in self.unions.ids[: self.unions.count]:
            if b == a:
                break
            self.matrix[get_condensed_index(a, b, self.n)] = row[b]
        self.release_row(a)

    cdef inline void release_row(self, int a) noexcept nogil:
        remove_index(&self.cached, a)
        self.free_rows[self.n_free] = self.clusters[a].row
        self.clusters[a].row = NULL
        self.n_free += 1

    cdef double* fetch_row(self, int a) noexcept nogil:
        """Return the costs from `a` to all clusters; infinite to itself and to merged ones."""
        cdef Cluster* clusters = self.clusters
        cdef double* row = clusters[a].row
        cdef const int* pairs = self._pairs
        cdef const int* unions = self.unions.ids
        cdef Py_ssize_t created_at = clusters[a].created_at
        cdef Py_ssize_t refreshed_at = clusters[a].refreshed_at, i, b, upcoming
        if row == NULL:
            if not self.n_free:
                self.evict_row()
            self.n_free -= 1
            row = clusters[a].row = self.free_rows[self.n_free]
            append_index(&self.cached, a)
            self.load_row(a, row)
            refreshed_at = 0
        else:
            for i in range(refreshed_at, self.n_merges):
                row[pairs[2 * i + 1]] = INFINITY
        for i in range(self.unions.count - 1, -1, -1):
            b = unions[i]
            if clusters[b].created_at <= refreshed_at:
                break
            upcoming = unions[max(i - PREFETCH_DISTANCE, 0)]
            prefetch(<void*>(<size_t>clusters[upcoming].row + a * sizeof(double)))
            if clusters[b].row != NULL and clusters[b].created_at > created_at:
                row[b] = clusters[b].row[a]
            elif b != a:
                row[b] = self.matrix[get_condensed_index(a, b, self.n)]
        row[a], clusters[a].refreshed_at, self.last_used = INFINITY, self.n_merges, a
        return row

    cdef int find_nearest(self, const double* row, int a) noexcept nogil:
        cdef int b = self.start + argmin(row + self.start, self.n - self.start)
        if not row[b] < INFINITY:  # all distances overflowed, or `a` is the only cluster
            for b in range(self.n):
                if b != a and self.masks[b] < 0:
                    break
        self.work += self.n // 4
        return b

    cdef int merge(self, int target, int source, object advance) except -1 nogil:
        cdef double* row = self.fetch_row(target)
        cdef const double* other = self.fetch_row(source)
        cdef double* sizes = self.sizes
        cdef double merge_distance = row[source], p = sizes[target], q = sizes[source]
        if self.method == WEIGHTED or self.method == MEDIAN:
            p = q = 1
        # A constant method specializes each loop to a few instructions.
        if self.method == WARD:
            update_row(WARD, row, other, sizes, self.start, self.n, merge_distance, p, q)
        elif self.method == COMPLETE:
            update_row(COMPLETE, row, other, sizes, self.start, self.n, merge_distance, p, q)
        elif self.method < CENTROID:
            update_row(AVERAGE, row, other, sizes, self.start, self.n, merge_distance, p, q)
        else:
            update_row(CENTROID, row, other, sizes, self.start, self.n, merge_distance, p, q)
        sizes[target] += sizes[source]
        remove_index(&self.unions if self.clusters[target].created_at else &self.singletons, target)
        remove_index(&self.unions if self.clusters[source].created_at else &self.singletons, source)
        append_index(&self.unions, target)
        self.clusters[target].created_at = self.clusters[target].refreshed_at = self.n_merges + 1
        self.masks[source] = INFINITY
        self.release_row(source)
        self._pairs[2 * self.n_merges], self._pairs[2 * self.n_merges + 1] = target, source
        self._heights[self.n_merges] = merge_distance
        self.n_merges += 1
        if self.work > REPORT_INTERVAL or self.n_merges == self.n - 1:
            report_progress(advance, self.n_merges - self.reported)
            self.work, self.reported = 0, self.n_merges
        return 0

    def follow_chain(self, advance):
        """Merge by the nearest-neighbor chain, for reducible methods. Heights are not sorted."""
        cdef int* chain = <int*>self.scratch
        cdef Cluster* clusters = self.clusters
        cdef Py_ssize_t length = 0
        cdef int first = 0, tip, nearest, previous
        cdef const double* row
        with nogil:
            while self.n_merges < self.n - 1:
                if length == 0:
                    while self.masks[first] > 0:
                        first += 1
                    self.start = first & -8
                    chain[0], clusters[first].on_chain, length = first, True, 1
                tip = chain[length - 1]
                row = self.fetch_row(tip)
                nearest = self.find_nearest(row, tip)
                if length > 1:
                    previous = chain[length - 2]
                    # Only rounding can make an earlier cluster of the chain the nearest.
                    if row[previous] <= row[nearest] or clusters[nearest].on_chain:
                        length -= 2
                        clusters[tip].on_chain = clusters[previous].on_chain = False
                        self.merge(max(tip, previous), min(tip, previous), advance)
                        continue
                chain[length], clusters[nearest].on_chain = nearest, True
                length += 1

    def merge_closest(self, advance):
        """Merge by the generic algorithm, for centroid or median linkage."""
        cdef void* memory = allocate(get_queue_size(self.n))
        cdef MergeQueue queue = create_queue(memory, self.n)
        cdef double* row = self.scratch
        cdef double distance
        cdef int pair[2]
        cdef int a, b, count
        try:
            with nogil:
                for a in range(self.n - 1):
                    count = self.n - a - 1
                    memcpy(row, self.matrix + self.offsets[a] + a + 1, count * sizeof(double))
                    pad_with_infinity(row + count)
                    b = argmin(row, count)
                    distance = row[b] * self.square_scale
                    set_nearest(
                        &queue, a, a + 1 + b, distance * distance if self.square_scale else row[b]
                    )
                    if a % 1024 == 1023:
                        report_progress(advance, 0)
                while self.n_merges < self.n - 1:
                    if pop_closest_pair(&queue, pair):
                        self.merge(pair[0], pair[1], advance)
                    row = self.fetch_row(pair[0])
                    b = self.find_nearest(row, pair[0])
                    set_nearest(&queue, pair[0], b, row[b])
        finally:
            release(memory)
