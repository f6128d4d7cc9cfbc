from libc.stdint cimport int32_t, int64_t

from fastclust._kernels.core.vec cimport real

cdef struct RowView:
    const char* data  # the elements, or a CSR matrix's stored values
    Py_ssize_t n_rows, n_features
    Py_ssize_t row_stride, column_stride  # in bytes
    Py_ssize_t n_padded  # this many first rows have 64 readable bytes from their start
    char code  # NumPy's character for the stored type
    int direct_size  # bytes per value if rows are contiguous floats that need no scaling, else 0
    double scale
    const double* row_scales  # or NULL
    const void* indptr  # NULL unless the rows are CSR
    const void* indices
    bint long_indices


cdef class Rows:
    cdef RowView view
    cdef readonly object data, dtype, row_scales


# Writes element (r, f) of `count` rows, scaled, to out[r * row_step + f * column_step]. Row r is
# first + r, or row_indices[first + r] if row_indices is not NULL.
cdef void convert_rows(
    real* out, Py_ssize_t row_step, Py_ssize_t column_step,
    const RowView* rows, const Py_ssize_t* row_indices, Py_ssize_t first, Py_ssize_t count,
) noexcept nogil


cdef inline bint is_direct(const RowView* rows, real like) noexcept nogil:
    return rows.direct_size == sizeof(real)


cdef inline const real* fetch_row(real* buffer, const RowView* rows, Py_ssize_t row) noexcept nogil:
    """Return the row as contiguous values: in place if possible, else converted into `buffer`."""
    if is_direct(rows, <real>0):
        return <const real*>(rows.data + row * rows.row_stride)
    convert_rows(buffer, 0, 1, rows, NULL, row, 1)
    return buffer


cdef inline double row_scale(const RowView* rows, Py_ssize_t row) noexcept nogil:
    return rows.scale if rows.row_scales == NULL else rows.scale * rows.row_scales[row]


# A CSR row's entries are first_entry(row) up to first_entry(row + 1). Multiply their values by
# row_scale().
cdef inline Py_ssize_t first_entry(const RowView* rows, Py_ssize_t row) noexcept nogil:
    if rows.long_indices:
        return (<const int64_t*>rows.indptr)[row]
    return (<const int32_t*>rows.indptr)[row]


cdef inline Py_ssize_t entry_column(const RowView* rows, Py_ssize_t entry) noexcept nogil:
    if rows.long_indices:
        return (<const int64_t*>rows.indices)[entry]
    return (<const int32_t*>rows.indices)[entry]


cdef inline double entry_value(const RowView* rows, Py_ssize_t entry) noexcept nogil:
    if rows.code == b"f":
        return (<const float*>rows.data)[entry]
    return (<const double*>rows.data)[entry]
