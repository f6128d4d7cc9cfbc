"""The passes that input checks make over the data."""

from libc.math cimport NAN, fabs
from libc.stdint cimport int32_t, int64_t

from fastclust._kernels.core.vec cimport (
    BYTES, Vec, absolute, load, max_lanes, maximum, multiply_add, real, splat, sum_lanes,
)

ctypedef fused index:
    int32_t
    int64_t


def find_max_abs(const real[::1] values):
    """Return the largest absolute value, or NaN if any value is not finite."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), n = values.shape[0], i = 0
    cdef int v
    cdef Vec[real] maxima[4]
    cdef Vec[real] zeros[4]  # x * 0 is 0 for a finite x and NaN for any other
    cdef Vec[real] x, zero_vector = splat(<real>0)
    cdef double max_value = 0, zero = 0
    with nogil:
        for v in range(4):
            maxima[v] = zero_vector
            zeros[v] = zero_vector
        while i + 4 * lanes <= n:
            for v in range(4):
                x = load(&values[i])
                maxima[v] = maximum(maxima[v], absolute(x))
                zeros[v] = multiply_add(x, zero_vector, zeros[v])
                i += lanes
        for v in range(4):
            max_value = max(max_value, <double>max_lanes(maxima[v]))
            zero += sum_lanes(zeros[v])
        while i < n:
            max_value = max(max_value, fabs(values[i]))
            zero += values[i] * 0
            i += 1
    return max_value if zero == 0 else NAN


def is_canonical(
    const index[::1] indptr, const index[::1] indices, Py_ssize_t n_rows, Py_ssize_t n_features
):
    """Return True if `indptr` is non-decreasing and each row's `indices` are strictly increasing
    and in [0, `n_features`)."""
    cdef Py_ssize_t row, entry, first, stop
    cdef int is_valid = indptr.shape[0] == n_rows + 1 and indptr[0] == 0
    with nogil:
        for row in range(n_rows if is_valid else 0):
            first, stop = indptr[row], indptr[row + 1]
            if not first <= stop <= indices.shape[0]:
                is_valid = False
                break
            if first < stop:
                is_valid &= indices[first] >= 0 and indices[stop - 1] < n_features
            for entry in range(first + 1, stop):
                is_valid &= indices[entry - 1] < indices[entry]
    return is_valid != 0
