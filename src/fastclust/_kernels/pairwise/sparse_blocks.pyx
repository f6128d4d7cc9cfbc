"""Blocks of distances between CSR rows, in time proportional to their shared features."""

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t

import numpy as np

from fastclust._kernels.core.rows cimport RowView, Rows, entry_column, entry_value, first_entry
from fastclust._kernels.core.vec cimport real

# A distance below this fraction of the two rows' norms has lost digits, and is recomputed.
cdef double CANCELLATION_THRESHOLD = 2.0 ** -10


cdef inline double compute_term(double difference, bint squared) noexcept nogil:
    return difference * difference if squared else fabs(difference)


cdef double compute_norm(const RowView* rows, Py_ssize_t row, bint squared) noexcept nogil:
    """Return the L1 norm of `row` or, if `squared`, its squared L2 norm."""
    cdef double total = 0
    cdef Py_ssize_t entry
    for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
        total += compute_term(entry_value(rows, entry), squared)
    return total


cdef double compute_direct_distance(
    const RowView* a, Py_ssize_t i, const RowView* b, Py_ssize_t j, bint squared
) noexcept nogil:
    """Return the distance between a[i] and b[j] by merging their sorted entries."""
    cdef Py_ssize_t s = first_entry(a, i), s_stop = first_entry(a, i + 1), column_a, column_b
    cdef Py_ssize_t t = first_entry(b, j), t_stop = first_entry(b, j + 1)
    cdef double total = 0, difference
    while s < s_stop or t < t_stop:
        column_a = entry_column(a, s) if s < s_stop else a.n_features
        column_b = entry_column(b, t) if t < t_stop else a.n_features
        difference = 0
        if column_a <= column_b:
            difference = entry_value(a, s)
            s += 1
        if column_b <= column_a:
            difference -= entry_value(b, t)
            t += 1
        total += compute_term(difference, squared)
    return total


def fill_distances(
    Rows points, const Py_ssize_t[::1] rows, Rows others, const Py_ssize_t[::1] columns,
    bint squared, bint take_root, real[:, :] out,
):
    """Set out[i, j] to the distance between points[rows[i]] and others[columns[j]].

    The distance is the sum of absolute or `squared` differences, or its square root if `take_root`.
    `out` (len(rows), len(columns)) is written.
    """
    cdef const RowView* a = &points.view
    cdef const RowView* b = &others.view
    cdef Py_ssize_t n_columns = columns.shape[0], n_entries = 0, i, j, f, entry, slot
    cdef double x, y, norm, total
    for j in range(n_columns):
        n_entries += first_entry(b, columns[j] + 1) - first_entry(b, columns[j])
    # An inverted index: postings[starts[f]:starts[f + 1]] are the `columns` that store feature f.
    cdef Py_ssize_t[::1] starts = np.zeros(b.n_features + 2, np.intp)
    cdef int32_t[::1] postings = np.empty(n_entries, np.int32)
    cdef double[::1] values = np.empty(n_entries)
    cdef double[::1] norms = np.empty(n_columns), overlaps = np.zeros(n_columns)
    with nogil:
        for j in range(n_columns):
            norms[j] = compute_norm(b, columns[j], squared)
            for entry in range(first_entry(b, columns[j]), first_entry(b, columns[j] + 1)):
                starts[entry_column(b, entry) + 2] += 1
        for f in range(b.n_features):
            starts[f + 2] += starts[f + 1]
        for j in range(n_columns):
            for entry in range(first_entry(b, columns[j]), first_entry(b, columns[j] + 1)):
                f = entry_column(b, entry) + 1
                postings[starts[f]], values[starts[f]] = j, entry_value(b, entry)
                starts[f] += 1
        for i in range(rows.shape[0]):
            for entry in range(first_entry(a, rows[i]), first_entry(a, rows[i] + 1)):
                f, x = entry_column(a, entry), entry_value(a, entry)
                for slot in range(starts[f], starts[f + 1]):
                    y = values[slot]
                    if squared:
                        overlaps[postings[slot]] += 2 * x * y
                    else:
                        overlaps[postings[slot]] += fabs(x) + fabs(y) - fabs(x - y)
            norm = compute_norm(a, rows[i], squared)
            for j in range(n_columns):
                total = norm + norms[j] - overlaps[j]
                if total < CANCELLATION_THRESHOLD * (norm + norms[j]):
                    total = compute_direct_distance(a, rows[i], b, columns[j], squared)
                out[i, j] = <real>(sqrt(total) if take_root else total)
                overlaps[j] = 0
