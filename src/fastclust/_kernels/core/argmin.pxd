# Vectorized argmin over an array that ends in the padding of `pad_with_infinity`.
from libc.math cimport INFINITY

from fastclust._kernels.core.vec cimport (
    BYTES, Vec, equal, load, lowest_bit, mask_bits, min_lanes, minimum, splat, store,
)

cdef enum:
    PADDING = 32  # the most values that a loop over a padded array reads per iteration


cdef inline void pad_with_infinity(double* values) noexcept nogil:
    """Write the padding that starts at `values`."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), v
    for v in range(4):
        store(values + v * lanes, splat(<double>INFINITY))


cdef inline Vec[double] find_minimum(const double* values, Py_ssize_t count) noexcept nogil:
    """Return the minimum of `count` values, broadcast to all lanes."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), j = 0, v
    cdef Vec[double] minima[4]
    for v in range(4):
        minima[v] = splat(<double>INFINITY)
    while j < count:
        for v in range(4):
            minima[v] = minimum(load(values + j + v * lanes), minima[v])
        j += 4 * lanes
    return splat(min_lanes(minimum(minimum(minima[0], minima[1]), minimum(minima[2], minima[3]))))


cdef inline unsigned compare_equal(const double* values, Vec[double] expected) noexcept nogil:
    """Return a bit mask of the elements of four vectors that equal `expected`."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), v
    cdef unsigned hits = 0
    for v in range(4):
        hits |= mask_bits(equal(load(values + v * lanes), expected)) << (v * lanes)
    return hits


cdef inline Py_ssize_t argmin(const double* values, Py_ssize_t count) noexcept nogil:
    """Return the first index of the minimum of `count` values."""
    cdef Vec[double] min_value = find_minimum(values, count)
    cdef Py_ssize_t j = 0
    while not compare_equal(values + j, min_value):
        j += 4 * BYTES // sizeof(double)
    return j + lowest_bit(compare_equal(values + j, min_value))


cdef inline Py_ssize_t argmin_by_id(
    const double* values, const int* ids, Py_ssize_t count
) noexcept nogil:
    """Return the index of the minimum of `count` values; ties go to the lowest of `ids`."""
    cdef Vec[double] min_value = find_minimum(values, count)
    cdef Py_ssize_t j = 0, best = -1, index
    cdef unsigned hits
    while j < count:
        hits = compare_equal(values + j, min_value)
        while hits:
            index = j + lowest_bit(hits)
            hits &= hits - 1
            if index < count and (best < 0 or ids[index] < ids[best]):
                best = index
        j += 4 * BYTES // sizeof(double)
    return max(best, 0)
