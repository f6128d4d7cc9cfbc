"""Lower triangular factors of the adaptive norm, one per cluster."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport exp, fabs, log, sqrt

import numpy as np

cdef double RIDGE = 1e-6  # times a cluster's mean variance, added to the diagonal


def compute_adaptive_factors(const double[:, :, ::1] covariances, const double[::1] standardizer):
    """Return the factors of the inverse `covariances` (c, d, d), scaled to a determinant of 1.

    Columns whose `standardizer` (d,) is zero are ignored. The ridge keeps a singular cluster's
    factor finite, and is added after standardization so that it does not depend on the units.
    """
    cdef Py_ssize_t n_features = standardizer.shape[0], cluster, i, j
    result = np.zeros((covariances.shape[0], n_features, n_features))
    cdef double[:, :, ::1] factors = result
    cdef double[:, ::1] upper = np.empty((n_features, n_features))
    cdef double ridge
    for cluster in range(covariances.shape[0]):
        PyErr_CheckSignals()
        with nogil:
            # The covariance of a cluster that has shrunk to a point is rounding error of either
            # sign. The ridge grows until it dominates that error.
            ridge = RIDGE
            while not try_cholesky(upper, covariances[cluster], standardizer, ridge):
                ridge *= 100
            invert_transposed(factors[cluster], upper)
            for i in range(n_features):
                for j in range(i + 1):
                    factors[cluster, i, j] *= standardizer[j] if standardizer[i] else 0
    return normalize_volumes(result)


cdef bint try_cholesky(
    double[:, ::1] upper, const double[:, ::1] covariance, const double[::1] scales, double ridge
) noexcept nogil:
    """Write the Cholesky factor U of the standardized `covariance`, scaled to a mean variance of
    1, plus `ridge` to `upper`. Return False if that matrix is not positive-definite."""
    cdef Py_ssize_t n_features = scales.shape[0], n_used = 0, i, j, k
    cdef double trace = 0, pivot
    for i in range(n_features):
        trace += covariance[i, i] * scales[i] * scales[i]
        n_used += scales[i] != 0
    cdef bint is_point = ridge > 1e3 or not 0 < trace < 1e308
    for i in range(n_features):
        for j in range(i, n_features):
            pivot = 0 if is_point else covariance[i, j] * scales[i] * scales[j] / trace * n_used
            upper[i, j] = pivot + (ridge if i == j else 0)
    for k in range(n_features):
        if not ridge / 2 < upper[k, k] < 1e308:
            return False
        pivot = sqrt(upper[k, k])
        for j in range(k, n_features):
            upper[k, j] /= pivot
        for i in range(k + 1, n_features):
            subtract_multiple(&upper[i, i], &upper[k, i], upper[k, i], n_features - i)
    return True


cdef void invert_transposed(double[:, ::1] out, const double[:, ::1] upper) noexcept nogil:
    """Write the inverse of the transpose of `upper` to `out`, which must be all zero."""
    cdef Py_ssize_t i, k
    for i in range(upper.shape[0]):
        out[i, i] = 1
        for k in range(i):
            subtract_multiple(&out[i, 0], &out[k, 0], upper[k, i], k + 1)
        for k in range(i + 1):
            out[i, k] /= upper[i, i]


cdef inline void subtract_multiple(
    double* out, const double* values, double multiplier, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] -= multiplier * values[i]


def normalize_volumes(array):
    """Scale each factor in `array` (c, d, d) in place, to a determinant of 1 over its non-zero
    diagonal entries, and return `array`."""
    cdef double[:, :, ::1] factors = array
    cdef Py_ssize_t n_features = factors.shape[1], cluster, n_used, i, j
    cdef double log_determinant, scale
    for cluster in range(factors.shape[0]):
        log_determinant, n_used = 0, 0
        for i in range(n_features):
            if factors[cluster, i, i]:
                log_determinant += log(fabs(factors[cluster, i, i]))
                n_used += 1
        scale = exp(log_determinant / max(n_used, 1))
        for i in range(n_features):
            for j in range(i + 1):
                factors[cluster, i, j] /= scale
    return array


def compute_shapes(const double[:, :, ::1] factors, const double[::1] standardizer):
    """Return the `factors` (c, d, d) for standardized columns, each with a Frobenius norm of 1."""
    cdef Py_ssize_t n_features = factors.shape[1], cluster, i, j
    result = np.zeros((factors.shape[0], n_features, n_features))
    cdef double[:, :, ::1] shapes = result
    cdef double squares, scale
    for cluster in range(factors.shape[0]):
        squares = 0
        for i in range(n_features):
            for j in range(i + 1):
                shapes[cluster, i, j] = factors[cluster, i, j] / (standardizer[j] or 1)
                squares += shapes[cluster, i, j] * shapes[cluster, i, j]
        scale = sqrt(squares) or 1
        for i in range(n_features):
            for j in range(i + 1):
                shapes[cluster, i, j] /= scale
    return result
