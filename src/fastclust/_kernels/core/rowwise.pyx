"""Row normalization and per-label sums of dense rows."""

from libc.math cimport frexp, ldexp, sqrt

from fastclust._kernels.core.buffers cimport as_doubles, as_indices, get_buffer
from fastclust._kernels.core.tile cimport allocate, release
from fastclust._kernels.core.vec cimport (
    BYTES, Vec, absolute, load, max_lanes, maximum, multiply_add, real, round_up, splat, sum_lanes,
)

import numpy as np


cdef inline double find_max_abs(const double* values, Py_ssize_t n_vectors) noexcept nogil:
    cdef Vec[double] max_values = splat(<double>0)
    cdef Py_ssize_t v
    for v in range(n_vectors):
        max_values = maximum(max_values, absolute(load(values + v * (BYTES // sizeof(double)))))
    return max_lanes(max_values)


cdef inline double sum_values(
    const double* values, Py_ssize_t n_vectors, bint squares
) noexcept nogil:
    cdef Vec[double] x, sums = splat(<double>0), other_sums = sums
    cdef Py_ssize_t v
    for v in range(n_vectors):
        x = load(values + v * (BYTES // sizeof(double)))
        sums, other_sums = multiply_add(x, x, other_sums) if squares else x + other_sums, sums
    return sum_lanes(sums + other_sums)


cdef Py_ssize_t write_normalized(
    const real* rows, real* out, Py_ssize_t n, Py_ssize_t n_features, bint centered
) except -1 nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(double), padded = round_up(n_features, lanes), i, f
    cdef Py_ssize_t first_zero = n
    cdef double* values = <double*>allocate(padded * sizeof(double))
    cdef double factor, shift, norm
    cdef int exponent = 0
    for f in range(n_features, padded):
        values[f] = 0
    for i in range(n):
        for f in range(n_features):
            values[f] = rows[i * n_features + f]
        norm = find_max_abs(values, padded // lanes)
        if not 1e-100 < norm < 1e100:
            # Scaling by a power of two is exact, and keeps the squares in the float range.
            frexp(norm, &exponent)
            factor = ldexp(1, -max(exponent, -1000))
            for f in range(n_features):
                values[f] *= factor
        if centered:
            shift = values[0]  # leaves a constant row exactly zero
            for f in range(n_features):
                values[f] -= shift
            shift = sum_values(values, padded // lanes, False) / n_features
            for f in range(n_features):
                values[f] -= shift
        norm = sqrt(sum_values(values, padded // lanes, True))
        if norm == 0:
            first_zero, norm = min(first_zero, i), 1
        for f in range(n_features):
            out[i * n_features + f] = <real>(values[f] / norm)
    release(values)
    return first_zero


def normalize_rows(rows, out, bint centered):
    """Write `rows` (n, n_features), scaled to unit norm, to `out`, which may be `rows`.

    If `centered`, subtract each row's mean first. Return the index of the first zero row, or n.
    """
    cdef Py_ssize_t n = rows.shape[0], n_features = rows.shape[1], size = rows.itemsize, first_zero
    cdef void* source = get_buffer(rows, b"fd", size)
    cdef void* target = get_buffer(out, b"fd", size)
    with nogil:
        if size == sizeof(float):
            first_zero = write_normalized(<float*>source, <float*>target, n, n_features, centered)
        else:
            first_zero = write_normalized(<double*>source, <double*>target, n, n_features, centered)
    return first_zero


def sum_by_label(rows, labels, weights, Py_ssize_t n_labels):
    """Return the float64 sums of `rows` (n, n_features) times `weights` (n,) by `labels` (n,)."""
    cdef Py_ssize_t n = rows.shape[0], n_features = rows.shape[1], size = rows.itemsize, i, f
    sums = np.zeros((n_labels, n_features))
    cdef const void* source = get_buffer(rows, b"fd", size)
    cdef const Py_ssize_t* row_labels = as_indices(labels)
    cdef const double* row_weights = as_doubles(weights)
    cdef double* elements = as_doubles(sums)
    cdef double* row_sum
    cdef double weight
    with nogil:
        for i in range(n):
            row_sum, weight = elements + row_labels[i] * n_features, row_weights[i]
            for f in range(n_features):
                if size == sizeof(float):
                    row_sum[f] += weight * (<const float*>source)[i * n_features + f]
                else:
                    row_sum[f] += weight * (<const double*>source)[i * n_features + f]
    return sums
