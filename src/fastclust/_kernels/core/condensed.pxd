# A condensed matrix is the upper triangle of a symmetric one, row by row.

cdef struct Block:
    Py_ssize_t top, bottom, left, right
    Py_ssize_t stride  # if the block is stored on its own; 0 within a condensed matrix


cdef inline Py_ssize_t row_offset(Py_ssize_t i, Py_ssize_t n) noexcept nogil:
    """The distance between i < j is at row_offset(i, n) + j."""
    return (i * (2 * n - i - 3) >> 1) - 1


cdef inline Py_ssize_t get_condensed_index(Py_ssize_t a, Py_ssize_t b, Py_ssize_t n) noexcept nogil:
    """Return the index of the distance between rows `a` and `b`, in either order."""
    return row_offset(min(a, b), n) + max(a, b)


cdef inline Py_ssize_t block_offset(Py_ssize_t i, Py_ssize_t n, const Block* block) noexcept nogil:
    return (i - block.top) * block.stride - block.left if block.stride else row_offset(i, n)


cdef inline Block view_block(object rows, object columns, object values) except *:
    """Two slices, in a condensed matrix or in a 2-D array of their own."""
    stride = values.shape[1] if values.ndim == 2 else 0
    return Block(rows.start, rows.stop, columns.start, columns.stop, stride)
