# Squared distances with lanes over features. For few points, reading wide rows in place is faster
# than transposing them into tiles. The results still have lanes over rows.
from libc.stdlib cimport llabs

from fastclust._kernels.core.rows cimport RowView, convert_rows, is_direct
from fastclust._kernels.core.tile cimport MAX_LANES
from fastclust._kernels.core.vec cimport (
    BYTES, Mask, Vec, count_from, less_index, load, load_once, multiply_add, prefetch, real, splat,
    splat_index, sum_each, where,
)

cdef enum:
    MAX_POINTS = 16
    ROW_BLOCK = 4


cdef inline bint is_column_major(const RowView* rows) noexcept nogil:
    return 0 < llabs(rows.row_stride) < llabs(rows.column_stride)


cdef inline bint is_rowwise(const RowView* rows, Py_ssize_t n_points, real like) noexcept nogil:
    """Return True if `n_points` is too few to amortize the transposition of a tile."""
    cdef Py_ssize_t n_vecs = rows.n_features * sizeof(real) // BYTES
    return rows.n_features > 65536 or (
        n_vecs >= 3 and n_points <= min(n_vecs, <Py_ssize_t>MAX_POINTS)
        and not is_column_major(rows)
    )


cdef inline const real* get_row_pointer(
    const RowView* rows, const Py_ssize_t* row_indices, Py_ssize_t index, real like
) noexcept nogil:
    return <const real*>(
        rows.data + (index if row_indices == NULL else row_indices[index]) * rows.row_stride
    )


cdef inline void fetch_group(
    const real** values, real* buffer, const RowView* rows, const Py_ssize_t* row_indices,
    Py_ssize_t first, Py_ssize_t stop,
) noexcept nogil:
    """Write to `values` a row pointer per lane, selected as in `load_tile`, then as many pointers
    to prefetch. Padding lanes repeat the last row. `buffer` holds one vector per feature."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), last = stop - 1, r
    cdef bint in_place = is_direct(rows, <real>0)
    if not in_place:
        convert_rows(buffer, rows.n_features, 1, rows, row_indices, first, min(lanes, stop - first))
    for r in range(lanes):
        values[lanes + r] = get_row_pointer(
            rows, row_indices, min(first + ROW_BLOCK + r, last), <real>0
        )
        if in_place:
            values[r] = get_row_pointer(rows, row_indices, min(first + r, last), <real>0)
        else:
            values[r] = buffer + min(r, last - first) * rows.n_features


cdef inline void sum_squares(
    Vec[real]* squares, const real** rows, int n_rows, const real* points, int n_points,
    Py_ssize_t n_features, const real* prefetch_a, const real* prefetch_b,
) noexcept nogil:
    """Write `squares`: the lanes of squares[p * lanes + r] sum to the distance of row r to point
    p."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), f = 0, last = n_features - lanes
    cdef Vec[real] sums[2 * ROW_BLOCK]
    cdef Vec[real] point[2]
    cdef Vec[real] value, difference, zeros = splat(<real>0)
    cdef int p, r
    # The last vector overlaps the one before it instead of reading past the row.
    cdef Mask[real] overlap = less_index(
        count_from(0, <real>0), splat_index((lanes - n_features % lanes) % lanes, <real>0)
    )
    for p in range(n_points):
        for r in range(n_rows):
            difference = where(
                overlap, zeros, load(rows[r] + last) - load(points + p * n_features + last)
            )
            sums[p * n_rows + r] = difference * difference
    while f < last:
        prefetch(prefetch_a + f)
        prefetch(prefetch_b + f)
        for p in range(n_points):
            point[p] = load(points + p * n_features + f)
        for r in range(n_rows):
            value = load_once(rows[r] + f)
            for p in range(n_points):
                difference = value - point[p]
                sums[p * n_rows + r] = multiply_add(difference, difference, sums[p * n_rows + r])
        f += lanes
    for p in range(n_points):
        for r in range(n_rows):
            squares[p * lanes + r] = sums[p * n_rows + r]


cdef inline void compute_rowwise_distances(
    Vec[real]* totals, const real** rows, const real* points, int n_points, Py_ssize_t n_features
) noexcept nogil:
    """Write to lane r of totals[p] the distance of row r of `fetch_group` to point p. `n_points` is
    at most MAX_POINTS."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real)
    cdef int n_rows = min(<int>(BYTES // sizeof(real)), <int>ROW_BLOCK), group, p
    cdef Vec[real] squares[MAX_POINTS * MAX_LANES]
    cdef Vec[real]* target
    cdef const real** group_rows
    cdef const real* next_a
    cdef const real* next_b
    cdef int n_prefetched = 1 if n_points >= 2 * n_rows - 1 else 2
    for group in range(lanes // n_rows):
        group_rows, p = rows + group * n_rows, 0
        while p < n_points:
            # Prefetches are spread over the points, to overlap with the arithmetic.
            next_a = group_rows[lanes + p // 2 * n_prefetched % n_rows]
            next_b = group_rows[lanes + (p // 2 * n_prefetched + n_prefetched - 1) % n_rows]
            target = &squares[p * lanes + group * n_rows]
            if p + 1 < n_points:
                sum_squares(
                    target, group_rows, n_rows, points + p * n_features, 2, n_features, next_a,
                    next_b,
                )
            else:
                sum_squares(
                    target, group_rows, n_rows, points + p * n_features, 1, n_features, next_a,
                    next_b,
                )
            p += 2
    for p in range(n_points):
        totals[p] = sum_each(&squares[p * lanes])
