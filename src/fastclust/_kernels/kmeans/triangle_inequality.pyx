"""Nearest centers from initial labels: only centers within twice a row's distance of its initial
center can be nearer (Phillips, "Acceleration of k-means and related clustering algorithms", 2002).

Rows are sorted by label and by binned distance, so that a whole tile shares one candidate list.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t
from libc.string cimport memset

from fastclust._kernels.core.error_bounds cimport get_rounding_bound, get_underflow_bound
from fastclust._kernels.core.rows cimport RowView, Rows
from fastclust._kernels.core.tile cimport (
    MAX_TILE_ROWS, SQUARED_DIFFERENCE, allocate, load_tile, release, tile_bytes, tile_product,
    tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Index, Vec, as_bits, index_lane, less_equal, load, lowest_bit, mask_bits,
    max_lanes, maximum, prefetch, real, splat, store_index,
)
from fastclust._kernels.kmeans.nearest cimport find_nearest_in_tile

cdef enum:
    BIN_BITS = 2  # a bin is a float's exponent and this many bits of its mantissa
    N_BINS = 8 << BIN_BITS


def assign(
    Rows rows, const real[:, ::1] centers, const real[:, ::1] center_distances, int[::1] labels,
    uint8_t[::1] bins, Py_ssize_t start, Py_ssize_t stop,
):
    """Assign rows `start` to `stop` to their nearest `centers` (k, n_features).

    `labels` and the distance `bins` (both n_rows) are updated in place. `center_distances` (k, k
    rounded up to a multiple of 16) holds squared distances, padded with infinity.
    """
    cdef Py_ssize_t k = centers.shape[0], count = stop - start, label, first = 0, last
    cdef real* tile = <real*>allocate(
        tile_bytes(centers.shape[1])
        + (count + k * N_BINS + 1) * sizeof(Py_ssize_t) + k * sizeof(int)
    )
    cdef Py_ssize_t* order = <Py_ssize_t*>(<char*>tile + tile_bytes(centers.shape[1]))
    cdef Py_ssize_t* ends = order + count
    cdef int* candidates = <int*>(ends + k * N_BINS + 1)
    cdef RowView view = rows.view
    with nogil:
        sort_rows(order, ends, &labels[0], &bins[0], k, start, stop)
        for label in range(k):
            last = ends[(label + 1) * N_BINS - 1]
            if last > first:
                assign_cluster(
                    &labels[0], &bins[0], tile, candidates, &view, order, first, last, count,
                    &centers[0, 0], k, label, &center_distances[label, 0],
                )
            first = last
    release(tile)


cdef void sort_rows(
    Py_ssize_t* order, Py_ssize_t* ends, const int* labels, const uint8_t* bins, Py_ssize_t k,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t row, key
    memset(ends, 0, (k * N_BINS + 1) * sizeof(Py_ssize_t))
    for row in range(start, stop):
        ends[labels[row] * N_BINS + bins[row] + 1] += 1
    for key in range(k * N_BINS):
        ends[key + 1] += ends[key]
    for row in range(start, stop):
        key = labels[row] * N_BINS + bins[row]
        order[ends[key]] = row
        ends[key] += 1


cdef inline Py_ssize_t list_candidates(
    int* candidates, const real* center_distances, Py_ssize_t k, real limit
) noexcept nogil:
    cdef Py_ssize_t count = 0, first = 0
    cdef unsigned bits
    while first < k:
        bits = mask_bits(less_equal(load(center_distances + first), splat(limit)))
        while bits:
            candidates[count] = first + lowest_bit(bits)
            count += 1
            bits &= bits - 1
        first += BYTES // sizeof(real)
    return count


cdef void assign_cluster(
    int* labels, uint8_t* bins, real* tile, int* candidates, const RowView* rows,
    const Py_ssize_t* order, Py_ssize_t first, Py_ssize_t last, Py_ssize_t n_ordered,
    const real* centers, Py_ssize_t k, Py_ssize_t label, const real* center_distances,
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(<real>0), lanes = BYTES // sizeof(real)
    cdef Py_ssize_t n_features = rows.n_features
    cdef Py_ssize_t count, n_candidates, r, v, line
    cdef Py_ssize_t n_lines = n_features * rows.direct_size // 64 + 2
    cdef const real* own_center = centers + label * n_features
    cdef Vec[real] min_dist[TILE_VECS]
    cdef Index[real] nearest[TILE_VECS]
    cdef Vec[real] farthest
    cdef double limit
    cdef int tile_labels[MAX_TILE_ROWS]
    cdef int tile_bins[MAX_TILE_ROWS]
    cdef int first_bin = find_first_bin(center_distances, k)
    while first < last:
        count = min(size, last - first)
        load_tile(tile, rows, order, first, count)
        for r in range(first + size, min(first + size + count, n_ordered)):
            for line in range(n_lines):
                prefetch(rows.data + order[r] * rows.row_stride + 64 * line)
        tile_product(min_dist, tile, &own_center, 1, n_features, SQUARED_DIFFERENCE)
        farthest = min_dist[0]
        for v in range(1, TILE_VECS):
            farthest = maximum(farthest, min_dist[v])
        limit = max_lanes(farthest) * (4 + 16 * get_rounding_bound(n_features, <real>0))
        n_candidates = list_candidates(
            candidates, center_distances, k,
            <real>(limit + 8 * get_underflow_bound(n_features, <real>0)),
        )
        if n_candidates > 1:
            find_nearest_in_tile(
                nearest, min_dist, tile, centers, n_features, candidates, n_candidates
            )
            for v in range(TILE_VECS):
                store_index(&tile_labels[v * lanes], nearest[v])
            for r in range(count):
                labels[order[first + r]] = tile_labels[r]
        for v in range(TILE_VECS):
            store_index(&tile_bins[v * lanes], compute_bins(min_dist[v]))
        for r in range(count):
            bins[order[first + r]] = min(max(tile_bins[r] - first_bin, 0), N_BINS - 1)
        first += count


cdef inline Index[real] compute_bins(Vec[real] squares) noexcept nogil:
    return as_bits(squares) >> ((23 if real is float else 52) - BIN_BITS)


cdef inline int find_first_bin(const real* center_distances, Py_ssize_t k) noexcept nogil:
    """Return the bin of the largest squared distance at which no other center is a candidate."""
    cdef real nearest = INFINITY
    cdef Py_ssize_t j
    for j in range(k):
        nearest = center_distances[j] if 0 < center_distances[j] < nearest else nearest
    cdef Vec[real] quarter = splat(<real>(nearest / 4))
    return index_lane(compute_bins(quarter), 0)
