from fastclust._kernels.core.rows cimport RowView, convert_rows, is_direct
from fastclust._kernels.core.vec cimport prefetch, real

cdef enum:
    FETCHED = 32  # rows converted at once, so that column-major ones share their cache lines


cdef inline void fetch_rows(
    const real** values, real* buffer, const RowView* rows, const Py_ssize_t* row_indices,
    Py_ssize_t count,
) noexcept nogil:
    """Get pointers to up to FETCHED selected rows: in place if possible, else in `buffer`."""
    cdef Py_ssize_t i
    cdef bint in_place = is_direct(rows, <real>0)
    if not in_place:
        convert_rows(buffer, rows.n_features, 1, rows, row_indices, 0, count)
    for i in range(count):
        if in_place:
            values[i] = <const real*>(rows.data + row_indices[i] * rows.row_stride)
            prefetch(values[i])
        else:
            values[i] = buffer + i * rows.n_features


cdef inline void prefetch_row(const real* row, Py_ssize_t n_features) noexcept nogil:
    """Ask for a row's first cache lines; the processor follows a longer one by itself."""
    cdef Py_ssize_t line
    for line in range(1, min(n_features * <Py_ssize_t>sizeof(real) // 64 + 1, 8)):
        prefetch(<const char*>row + 64 * line)
