"""The next centers and covariances, from a pass's table of sums."""

from libc.math cimport exp2

import numpy as np

from fastclust._kernels.core.tile cimport squared_distance
from fastclust._kernels.fuzzy.sums cimport LOG_SCALE, TOTAL_WEIGHT, SUMS


def compute_means(
    const double[:, ::1] table, const double[:, ::1] centers, const double[::1] origin
):
    """Return the weighted means (c, d), and the decrease of the objective from `centers` to them.

    `table` and `origin` come from `FuzzyKernel`. A cluster of zero weight keeps its center.
    """
    cdef Py_ssize_t n_features = centers.shape[1], j, f
    result = np.empty((centers.shape[0], n_features))
    cdef double[:, ::1] means = result
    cdef double gain = 0, weight, squared_shift
    for j in range(centers.shape[0]):
        weight = table[j, <int>TOTAL_WEIGHT]
        if not weight > 0:
            means[j] = centers[j]
            continue
        for f in range(n_features):
            means[j, f] = table[j, <Py_ssize_t>SUMS + f] / weight
        for f in range(0 if origin is None else n_features):
            means[j, f] += origin[f]
        squared_shift = squared_distance(&means[j, 0], &centers[j, 0], n_features)
        gain += weight * exp2(table[j, <int>LOG_SCALE]) * squared_shift
    return result, gain


def compute_covariances(const double[:, ::1] table, const double[:, ::1] shifts):
    """Return the covariances (c, d, d) about the means, from the scatter matrices in `table`,
    which are about the centers. `shifts` (c, d) is the means minus the centers."""
    cdef Py_ssize_t n_features = shifts.shape[1], j, f, g
    result = np.empty((shifts.shape[0], n_features, n_features))
    cdef double[:, :, ::1] out = result
    cdef const double* scatter
    cdef double weight
    for j in range(shifts.shape[0]):
        scatter = &table[j, <Py_ssize_t>SUMS + n_features]
        weight = table[j, <int>TOTAL_WEIGHT] or 1
        for f in range(n_features):
            for g in range(f + 1):
                out[j, f, g] = scatter[f * n_features + g] / weight - shifts[j, f] * shifts[j, g]
                out[j, g, f] = out[j, f, g]
    return result
