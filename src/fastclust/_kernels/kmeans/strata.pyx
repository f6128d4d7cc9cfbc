"""Stratified sampling, which has lower variance than independent draws.

Each row is an interval of length weight × rate, and one uniform point is drawn per unit length.
Both functions return the selected rows' indices, plus `offset`, and their new weights.
"""

from libc.stdint cimport uint64_t

import numpy as np

from fastclust._kernels.core.random cimport draw_bits, draw_uniform


def draw_uniform_rows(Py_ssize_t n_rows, double rate, uint64_t seed, uint64_t offset):
    """Sample `n_rows` rows of equal weight at `rate`, in time proportional to the sample size."""
    cdef Py_ssize_t max_count = <Py_ssize_t>(n_rows * rate) + 1, count = 0, unit, row
    cdef uint64_t stream = offset
    row_indices, new_weights = np.empty(max_count, np.intp), np.zeros(max_count)
    cdef Py_ssize_t[::1] rows = row_indices
    cdef double[::1] sample_weights = new_weights
    cdef double position
    seed ^= draw_bits(&stream)
    with nogil:
        for unit in range(max_count):
            position = (unit + draw_uniform(&seed)) / rate
            if position < n_rows:
                row = offset + <Py_ssize_t>position
                count += count == 0 or rows[count - 1] != row
                rows[count - 1] = row
                sample_weights[count - 1] += 1 / rate
    return row_indices[:count], new_weights[:count]


def draw_rows(const double[::1] rates, const double[::1] weights, uint64_t seed, uint64_t offset):
    """Sample rows at `rates` (n_rows) per unit of `weights` (n_rows, or None for 1)."""
    cdef Py_ssize_t n_rows = rates.shape[0], count = 0, unit = 0, first_unit, row
    cdef uint64_t stream = offset
    cdef bint weighted = weights is not None
    row_indices, new_weights = np.empty(n_rows, np.intp), np.empty(n_rows)
    cdef Py_ssize_t[::1] rows = row_indices
    cdef double[::1] sample_weights = new_weights
    seed ^= draw_bits(&stream)
    cdef double end = 0, point = draw_uniform(&seed), weight
    with nogil:
        for row in range(n_rows):
            weight = weights[row] if weighted else 1
            if not rates[row] * weight < 1:  # always selected, so it keeps its weight
                rows[count], sample_weights[count] = offset + row, weight
                count += weight > 0
                continue
            end, first_unit = end + rates[row] * weight, unit
            while point < end:
                unit += 1
                point = unit + draw_uniform(&seed)
            if unit > first_unit:
                rows[count], sample_weights[count] = offset + row, (unit - first_unit) / rates[row]
                count += 1
    return row_indices[:count].copy(), new_weights[:count].copy()
