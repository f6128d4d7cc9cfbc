# The metrics of metric.pxd for one pair of rows, with lanes over features.
from libc.math cimport fabs, pow, sqrt

from fastclust._kernels.core.metric cimport (
    CANBERRA, CHEBYSHEV, CITYBLOCK, EUCLIDEAN, HAMMING, JACCARD, SQEUCLIDEAN, Metric,
)
from fastclust._kernels.core.tile cimport (
    ABSOLUTE_DIFFERENCE, DOT, LARGEST_DIFFERENCE, MAX_LANES, UNEQUAL, Term, add_term,
    squared_distance,
)
from fastclust._kernels.core.vec cimport BYTES, Vec, load, max_lanes, splat, sum_lanes


cdef inline double reduce_term(
    const double* a, const double* b, Py_ssize_t n_features, Term term
) noexcept nogil:
    """Return the sum, or for LARGEST_DIFFERENCE the maximum, of `term` over the features."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), f = 0, i
    cdef double remainder[2][MAX_LANES]
    cdef Vec[double] total = splat(<double>0)
    while f + lanes <= n_features:
        total = add_term(total, load(a + f), load(b + f), term)
        f += lanes
    for i in range(lanes):
        remainder[0][i] = a[f + i] if f + i < n_features else 0
        remainder[1][i] = b[f + i] if f + i < n_features else 0
    total = add_term(total, load(&remainder[0][0]), load(&remainder[1][0]), term)
    return max_lanes(total) if term == LARGEST_DIFFERENCE else sum_lanes(total)


cdef inline double compute_pair_distance(
    const double* a, const double* b, Py_ssize_t n_features, Metric metric, double p
) noexcept nogil:
    """Return the distance between rows `a` and `b` under any `metric` except COSINE."""
    cdef double value, total = 0
    cdef Py_ssize_t f
    if metric == CITYBLOCK:
        return reduce_term(a, b, n_features, ABSOLUTE_DIFFERENCE)
    if metric == HAMMING:
        return reduce_term(a, b, n_features, UNEQUAL) / n_features
    if metric == CANBERRA:
        for f in range(n_features):
            value = fabs(a[f] - b[f]) / (fabs(a[f]) + fabs(b[f]))
            total += value if value > 0 else 0
        return total
    if metric == EUCLIDEAN or metric == SQEUCLIDEAN or metric == JACCARD:
        value = squared_distance(a, b, n_features)
        if metric == JACCARD:
            return value / max(value + reduce_term(a, b, n_features, DOT), 1.0)
        return sqrt(value) if metric == EUCLIDEAN else value
    value = reduce_term(a, b, n_features, LARGEST_DIFFERENCE)
    if metric == CHEBYSHEV or value == 0:
        return value
    for f in range(n_features):
        total += pow(fabs(a[f] - b[f]) / value, p)
    return value * pow(total, 1 / p)
