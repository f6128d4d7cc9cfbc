"""Sums of distances by cluster, for silhouettes."""

from fastclust._kernels.core.rows cimport Rows
from fastclust._kernels.core.tile cimport (
    MAX_TILE_ROWS, allocate, load_tile, release, tile_bytes, tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, load, load_as, maximum, real, splat, store, sum_lanes,
)

# The rows of a silhouette state, which has one column per point.
cdef enum:
    RUNNING  # the sum of distances to the current cluster
    OWN  # the sum of distances to the point's own cluster
    NEAREST  # the minimum mean distance to another cluster


cdef inline double sum_values(const real* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(double), i = 0
    cdef Vec[double] even = splat(<double>0), odd = even
    cdef double rest = 0
    while i + 2 * lanes <= count:
        even = even + load_as(values + i, <double>0)
        odd = odd + load_as(values + i + lanes, <double>0)
        i += 2 * lanes
    while i < count:
        rest += values[i]
        i += 1
    return sum_lanes(even + odd) + rest


def add_row_sums(const real[:, ::1] block, double[::1] out):
    """Add the sum of each row of `block` (m, n) to `out` (m,)."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(block.shape[0]):
            out[i] += sum_values(&block[i, 0], block.shape[1])


cdef inline void finish_cluster(
    double[:, ::1] state, Py_ssize_t point, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    if start <= point < stop:
        state[OWN, point] = state[RUNNING, point]
    else:
        state[NEAREST, point] = min(state[NEAREST, point], state[RUNNING, point] / (stop - start))
    state[RUNNING, point] = 0


def add_block(
    const real[:, ::1] block, Py_ssize_t first_row, Py_ssize_t first_column,
    const Py_ssize_t[::1] codes, const Py_ssize_t[::1] bounds, double[:, ::1] state,
):
    """Add `block` (m, n), the distances from points `first_row`, ... to points `first_column`, ...,
    to the `state` (3, n_points) of both sets, in place.

    Points are sorted by cluster `codes` (n_points,): cluster c is bounds[c] to bounds[c + 1]. Each
    point must receive its distances in increasing order of the other point's index.
    """
    cdef Py_ssize_t m = block.shape[0], n = block.shape[1], i, j, c, start, stop
    cdef double* running = &state[RUNNING, first_column]
    cdef const real* row
    with nogil:
        for i in range(m):
            row = &block[i, 0]
            for c in range(codes[first_column], codes[first_column + n - 1] + 1):
                start, stop = max(bounds[c], first_column), min(bounds[c + 1], first_column + n)
                state[RUNNING, first_row + i] += sum_values(
                    row + start - first_column, stop - start
                )
                if stop == bounds[c + 1]:
                    finish_cluster(state, first_row + i, bounds[c], stop)
            if first_row == first_column:
                continue
            for j in range(n):
                running[j] += row[j]
            c = codes[first_row + i]
            if first_row + i + 1 == bounds[c + 1]:
                for j in range(n):
                    finish_cluster(state, first_column + j, bounds[c], bounds[c + 1])


cdef inline void sum_members(
    double* out, const real* tile, const Py_ssize_t* members, Py_ssize_t count
) noexcept nogil:
    """Write to `out`, for each row of `tile`, the sum of its values in the columns `members`."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), size = tile_rows(<real>0), t = 0
    cdef Vec[double] sums[2 * TILE_VECS]
    cdef const real* first_values
    cdef const real* second_values
    cdef int v
    for v in range(size // lanes):
        sums[v] = splat(<double>0)
    while t + 2 <= count:
        first_values, second_values = tile + members[t] * size, tile + members[t + 1] * size
        for v in range(size // lanes):
            sums[v] = sums[v] + (
                load_as(first_values + v * lanes, <double>0)
                + load_as(second_values + v * lanes, <double>0)
            )
        t += 2
    for v in range(size // lanes):
        if t < count:
            sums[v] = sums[v] + load_as(tile + members[t] * size + v * lanes, <double>0)
        store(out + v * lanes, sums[v])


cdef inline void weight_tile(
    real* tile, const real* weights, Py_ssize_t n_columns, real min_distance
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), column
    cdef Vec[real] weight, lower_bound = splat(min_distance)
    for column in range(n_columns):
        weight = splat(weights[column])
        for _ in range(TILE_VECS):
            store(tile, maximum(load(tile), lower_bound) * weight)
            tile += lanes


def add_full_rows(
    const real[:, ::1] strip, Py_ssize_t first_row, const Py_ssize_t[:, ::1] codes,
    const Py_ssize_t[:, ::1] orders, const Py_ssize_t[:, ::1] bounds,
    const double[:, ::1] cluster_weights, const real[::1] weights, real min_distance,
    double[:, :, ::1] states,
):
    """Write `states` (n_partitions, 3, n) for points `first_row`, ... from `strip` (m, n), their
    distances to all points. `codes` and `orders` have shape (n_partitions, n).

    In partition p, cluster c is the points orders[p, bounds[p, c]:bounds[p, c + 1]], and its
    sum of distances is divided by cluster_weights[p, c]. Unless `weights` is None, each distance is
    raised to `min_distance` and multiplied by the weight of its column.
    """
    cdef Rows rows = Rows(strip.base, strip.base.dtype)
    cdef Py_ssize_t n = strip.shape[1], first = 0, count, p, c, size, r, point
    cdef double totals[MAX_TILE_ROWS]
    cdef double weight
    cdef bint is_weighted = weights is not None
    cdef real* tile = <real*>allocate(tile_bytes(n))
    with nogil:
        while first < strip.shape[0]:
            count = min(tile_rows(<real>0), strip.shape[0] - first)
            load_tile(tile, &rows.view, NULL, first, count)
            if is_weighted:
                weight_tile(tile, &weights[0], n, min_distance)
            for p in range(codes.shape[0]):
                c = 0
                while bounds[p, c] < n:
                    size = bounds[p, c + 1] - bounds[p, c]
                    weight = cluster_weights[p, c]
                    sum_members(totals, tile, &orders[p, bounds[p, c]], size)
                    for r in range(count):
                        point = first_row + first + r
                        if codes[p, point] == c:
                            states[p, OWN, point] = totals[r]
                        elif totals[r] < states[p, NEAREST, point] * weight:
                            states[p, NEAREST, point] = totals[r] / weight
                    c += 1
            first += count
    release(tile)
