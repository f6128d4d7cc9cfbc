from fastclust._kernels.core.tile cimport MAX_LANES
from fastclust._kernels.core.vec cimport BYTES, Vec, load, prefetch, real, store, transpose


cdef inline void transpose_block(
    real* target, Py_ssize_t target_stride, const real* source, Py_ssize_t source_stride,
    Py_ssize_t m, Py_ssize_t n,
) noexcept nogil:
    """Element (j, i) of the target becomes element (i, j) of the source, which is m × n."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), i, j, r
    cdef Vec[real] square[MAX_LANES]
    cdef const real* start
    for i in range(m // lanes):
        for j in range(n // lanes):
            for r in range(BYTES // sizeof(real)):
                start = source + (i * lanes + r) * source_stride + j * lanes
                prefetch(start + 8 * source_stride)
                square[r] = load(start)
            transpose(&square[0])
            for r in range(BYTES // sizeof(real)):
                store(target + (j * lanes + r) * target_stride + i * lanes, square[r])
    for j in range(n):
        for i in range(m - m % lanes if j < n - n % lanes else 0, m):
            target[j * target_stride + i] = source[i * source_stride + j]
