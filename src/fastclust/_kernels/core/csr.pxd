# Products of CSR rows with dense points.
from libc.stdint cimport int32_t

from fastclust._kernels.core.rows cimport RowView, entry_column, entry_value, first_entry, row_scale
from fastclust._kernels.core.vec cimport (
    BYTES, Vec, lane, load, load_as, multiply_add, real, splat, sum_lanes,
)

cdef enum:
    FEW_VECS = 2  # whose sums, one entry at a time, would wait for each other


cdef inline bint is_plain(const RowView* rows, real like) noexcept nogil:
    """Whether CSR rows have 32-bit indices, and values that need no converting or scaling."""
    cdef bint same_type = (rows.code == b"f") == (sizeof(real) == 4)
    return same_type and not rows.long_indices and rows.scale == 1 and rows.row_scales == NULL


# Pass a constant for `plain`, which spares the loops over entries their tests and conversions.
cdef inline Py_ssize_t column_at(const RowView* rows, Py_ssize_t entry, bint plain) noexcept nogil:
    return (<const int32_t*>rows.indices)[entry] if plain else entry_column(rows, entry)


cdef inline real value_at(
    const RowView* rows, Py_ssize_t entry, double scale, bint plain, real like
) noexcept nogil:
    return (<const real*>rows.data)[entry] if plain else <real>(entry_value(rows, entry) * scale)


cdef inline void add_entry(
    Vec[real]* dots, Vec[real]* square, int n_vecs, real value, const real* column
) noexcept nogil:
    cdef int v
    square[0] = multiply_add(splat(value), splat(value), square[0])
    for v in range(n_vecs):
        dots[v] = multiply_add(splat(value), load(column + v * (BYTES // sizeof(real))), dots[v])


cdef inline double sum_entries(
    Vec[real]* dots, int n_vecs, const RowView* rows, Py_ssize_t row, const real* columns,
    Py_ssize_t stride, bint plain,
) noexcept nogil:
    cdef Py_ssize_t entry = first_entry(rows, row), stop = first_entry(rows, row + 1), odd
    cdef double scale = row_scale(rows, row)
    cdef Vec[real] others[FEW_VECS]
    cdef Vec[real] square[1]
    cdef Vec[real] other_square[1]
    cdef real value
    cdef int v
    square[0] = other_square[0] = splat(<real>0)
    for v in range(n_vecs):
        dots[v] = splat(<real>0)
    if n_vecs <= FEW_VECS and entry < stop:
        for v in range(n_vecs):
            others[v] = splat(<real>0)
        # An odd entry is taken without a branch, which short rows would mispredict.
        odd = (stop - entry) & 1
        value = odd * value_at(rows, entry, scale, plain, <real>0)
        add_entry(dots, square, n_vecs, value, columns + column_at(rows, entry, plain) * stride)
        entry += odd
        while entry < stop:
            add_entry(
                others, other_square, n_vecs, value_at(rows, entry, scale, plain, <real>0),
                columns + column_at(rows, entry, plain) * stride,
            )
            add_entry(
                dots, square, n_vecs, value_at(rows, entry + 1, scale, plain, <real>0),
                columns + column_at(rows, entry + 1, plain) * stride,
            )
            entry += 2
        for v in range(n_vecs):
            dots[v] = dots[v] + others[v]
    while entry < stop:
        value = value_at(rows, entry, scale, plain, <real>0)
        add_entry(dots, square, n_vecs, value, columns + column_at(rows, entry, plain) * stride)
        entry += 1
    return lane(square[0] + other_square[0], 0)


cdef inline double sparse_dots(
    Vec[real]* dots, int n_vecs, const RowView* rows, Py_ssize_t row, const real* columns,
    Py_ssize_t stride,
) noexcept nogil:
    """A CSR row's products with `n_vecs` vectors of points, whose feature f is at
    columns[f * stride]. Returns the row's squared length."""
    if is_plain(rows, <real>0):
        return sum_entries(dots, n_vecs, rows, row, columns, stride, True)
    return sum_entries(dots, n_vecs, rows, row, columns, stride, False)


cdef inline void sum_offsets(
    double* offsets, int n_points, const RowView* rows, Py_ssize_t row, const real* points,
    bint plain,
) noexcept nogil:
    cdef double value, square = 0, scale = row_scale(rows, row)
    cdef Py_ssize_t entry
    cdef int p
    for p in range(n_points):
        offsets[p] = 0
    for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
        value = value_at(rows, entry, scale, plain, <real>0)
        square += value * value
        for p in range(n_points):
            offsets[p] += value * points[p * rows.n_features + column_at(rows, entry, plain)]
    for p in range(n_points):
        offsets[p] = square - 2 * offsets[p]


cdef inline void sparse_offsets(
    double* offsets, int n_points, const RowView* rows, Py_ssize_t row, const real* points
) noexcept nogil:
    """|x - c|² - |c|² in float64, for a CSR row x and a few points c, one behind the other."""
    if is_plain(rows, <real>0):
        sum_offsets(offsets, n_points, rows, row, points, True)
    else:
        sum_offsets(offsets, n_points, rows, row, points, False)


cdef inline double squared_length(const real* point, Py_ssize_t n_features) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(double), f = 0
    cdef Vec[double] squares[4]
    cdef Vec[double] values
    cdef double rest = 0
    cdef int v
    for v in range(4):
        squares[v] = splat(0.0)
    while f + 4 * lanes <= n_features:
        for v in range(4):
            values = load_as(point + f, rest)
            squares[v] = multiply_add(values, values, squares[v])
            f += lanes
    while f < n_features:
        rest += <double>point[f] * point[f]
        f += 1
    return sum_lanes((squares[0] + squares[1]) + (squares[2] + squares[3])) + rest
