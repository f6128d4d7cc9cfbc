"""Per-cluster sums of rows, for the scores that need only centers and sums of squares."""

from libc.math cimport sqrt
from libc.string cimport memset

import numpy as np

from fastclust._kernels.core.rows cimport RowView, Rows, convert_rows, is_direct
from fastclust._kernels.core.tile cimport allocate, release, squared_distance
from fastclust._kernels.core.vec cimport BYTES, Vec, load, multiply_add, splat, store


cdef inline Py_ssize_t get_batch_size(Py_ssize_t n_features) noexcept nogil:
    return max(2048 // n_features, 8)


cdef inline const double* read_next_row(
    double* batch, Py_ssize_t* position, const RowView* rows, Py_ssize_t row, Py_ssize_t stop,
    Py_ssize_t size,
) noexcept nogil:
    """Return `row` as float64, converting `size` rows at a time into `batch`. Rows must be
    requested in order, starting with position[0] = 0."""
    if is_direct(rows, <double>0):
        return <const double*>(rows.data + row * rows.row_stride)
    if position[0] == 0 or position[0] == size:
        convert_rows(batch, rows.n_features, 1, rows, NULL, row, min(size, stop - row))
        position[0] = 0
    position[0] += 1
    return batch + (position[0] - 1) * rows.n_features


def find_heaviest_rows(const Py_ssize_t[::1] codes, const double[::1] weights, Py_ssize_t k):
    """Return the index of a row of maximum weight in each of the `k` clusters in `codes` (n,)."""
    result = np.zeros(k, np.intp)
    cdef Py_ssize_t[::1] members = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(codes.shape[0]):
            members[codes[i]] = i
        for i in range(0 if weights is None else codes.shape[0]):
            if weights[i] > weights[members[codes[i]]]:
                members[codes[i]] = i
    return result


def sum_offsets(
    Rows rows, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t[::1] codes,
    const double[::1] weights, const double[:, ::1] origins,
):
    """Return the weighted sums (k, 2, d) of rows `start` to `stop` minus their cluster's row of
    `origins` (k, d), and of their squares. `codes` and `weights` (or None) have shape (n,)."""
    cdef Py_ssize_t n_features = origins.shape[1], lanes = BYTES // 8, i, f
    cdef Py_ssize_t size = get_batch_size(n_features), position = 0
    result = np.empty((origins.shape[0], 2, n_features))
    cdef double[:, :, ::1] out = result
    cdef double* batch = <double*>allocate(size * n_features * 8)
    cdef const double* row
    cdef const double* origin
    cdef double* sums
    cdef double* squares
    cdef double weight = 1, offset
    cdef Vec[double] offsets, weighted_offsets
    with nogil:
        # A new page that is read before it is written causes two page faults.
        memset(&out[0, 0, 0], 0, origins.shape[0] * 2 * n_features * 8)
        for i in range(start, stop):
            row = read_next_row(batch, &position, &rows.view, i, stop, size)
            origin, sums = &origins[codes[i], 0], &out[codes[i], 0, 0]
            squares = sums + n_features
            if weights is not None:
                weight = weights[i]
            f = 0
            while f + lanes <= n_features:
                offsets = load(row + f) - load(origin + f)
                weighted_offsets = offsets * splat(weight)
                store(sums + f, load(sums + f) + weighted_offsets)
                store(squares + f, multiply_add(weighted_offsets, offsets, load(squares + f)))
                f += lanes
            for _ in range(lanes - 1):
                if f == n_features:
                    break
                offset = row[f] - origin[f]
                sums[f] += weight * offset
                squares[f] += weight * offset * offset
                f += 1
    release(batch)
    return result


def recenter_sums(double[:, ::1] origins, double[:, :, ::1] sums, const double[::1] sizes):
    """Replace `origins` (k, d) by the means, and the squares in `sums` (k, 2, d) by those about
    the means, in place. `sizes` (k,) holds the cluster weights."""
    cdef Py_ssize_t c, f
    cdef double shift
    with nogil:
        for c in range(origins.shape[0]):
            for f in range(origins.shape[1]):
                shift = sums[c, 0, f] / sizes[c]
                origins[c, f] += shift
                sums[c, 1, f] = max(sums[c, 1, f] - shift * sums[c, 0, f], 0.0)


def sum_between_squares(const double[:, ::1] centers, const double[::1] sizes):
    """Return, per feature, Σ size × (center - global mean)² for `centers` (k, d), `sizes` (k,)."""
    cdef Py_ssize_t n_features = centers.shape[1], c, f
    result = np.zeros(n_features)
    cdef double[::1] squares = result, means = np.zeros(n_features)
    cdef double total = 0, offset
    with nogil:
        # Offsets from the first center are exactly zero in a constant column.
        for c in range(centers.shape[0]):
            total += sizes[c]
            for f in range(n_features):
                means[f] += sizes[c] * (centers[c, f] - centers[0, f])
        for f in range(n_features):
            means[f] /= total
        for c in range(centers.shape[0]):
            for f in range(n_features):
                offset = centers[c, f] - centers[0, f] - means[f]
                squares[f] += sizes[c] * offset * offset
    return result


def sum_distances(
    Rows rows, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t[::1] codes,
    const double[::1] weights, const double[:, ::1] centers,
):
    """Return each cluster's weighted sum of distances from rows `start` to `stop` to its row of
    `centers` (k, d). `codes` and `weights` (or None) have shape (n,)."""
    cdef Py_ssize_t n_features = centers.shape[1], size = get_batch_size(n_features), position = 0
    cdef Py_ssize_t i
    result = np.zeros(centers.shape[0])
    cdef double[::1] out = result
    cdef double* batch = <double*>allocate(size * n_features * 8)
    cdef const double* row
    cdef double weight = 1
    with nogil:
        for i in range(start, stop):
            row = read_next_row(batch, &position, &rows.view, i, stop, size)
            if weights is not None:
                weight = weights[i]
            out[codes[i]] += weight * sqrt(squared_distance(row, &centers[codes[i], 0], n_features))
    release(batch)
    return result


def measure_sparse(
    const double[::1] values, const Py_ssize_t[::1] indices, const Py_ssize_t[::1] indptr,
    Py_ssize_t n_features, const Py_ssize_t[::1] order, const Py_ssize_t[::1] bounds,
    const double[::1] weights,
):
    """Measure the clusters of CSR rows; cluster c is the rows order[bounds[c]:bounds[c + 1]].

    Return the CSR data of the means and of the sums of squared deviations, their shared unsorted
    indices and indptr, and each cluster's weighted sum of distances from its mean.
    """
    cdef Py_ssize_t k = bounds.shape[0] - 1, capacity = min(values.shape[0], k * n_features)
    result = (
        np.empty(capacity), np.empty(capacity), np.empty(capacity, np.intp),
        np.zeros(k + 1, np.intp), np.zeros(k),
    )
    cdef double[::1] means = result[0], squares = result[1], distance_sums = result[4]
    cdef Py_ssize_t[::1] features = result[2], starts = result[3]
    # An element is a feature that the current cluster stores; these are indexed by element.
    cdef Py_ssize_t[::1] elements = np.full(n_features, -1, np.intp)
    cdef Py_ssize_t[::1] counts = np.empty(capacity, np.intp)
    cdef double[::1] stored_weights = np.empty(capacity), zero_terms = np.empty(capacity)
    cdef Py_ssize_t c, i, j, e, row, end = 0
    cdef double weight, total_weight, zero_total, over_stored, over_zeros, square, origin
    with nogil:
        for c in range(k):
            # Sum about each element's first value (in `means`), so that no offset cancels.
            total_weight = 0
            for i in range(bounds[c], bounds[c + 1]):
                row = order[i]
                weight = weights[row]
                total_weight += weight
                for j in range(indptr[row], indptr[row + 1]):
                    e = elements[indices[j]]
                    if e < starts[c]:
                        e = elements[indices[j]] = end
                        end += 1
                        features[e], means[e] = indices[j], values[j]
                        counts[e], stored_weights[e], squares[e] = 0, 0, 0
                    counts[e] += 1
                    stored_weights[e] += weight
                    squares[e] += weight * (values[j] - means[e])
            starts[c + 1], zero_total = end, 0
            for e in range(starts[c], end):
                origin = means[e]
                if counts[e] == bounds[c + 1] - bounds[c]:
                    # No row has a zero here, so this mean, however large, enters no difference.
                    means[e], zero_terms[e] = origin + squares[e] / total_weight, 0
                else:
                    means[e] = (origin * stored_weights[e] + squares[e]) / total_weight
                    zero_terms[e] = means[e] * means[e]
                squares[e] = max(total_weight - stored_weights[e], 0.0) * zero_terms[e]
                zero_total += zero_terms[e]
            for i in range(bounds[c], bounds[c + 1]):
                row = order[i]
                weight, over_stored, over_zeros = weights[row], 0, zero_total
                for j in range(indptr[row], indptr[row + 1]):
                    e = elements[indices[j]]
                    square = (values[j] - means[e]) * (values[j] - means[e])
                    squares[e] += weight * square
                    over_stored += square
                    over_zeros -= zero_terms[e]
                distance_sums[c] += weight * sqrt(over_stored + max(over_zeros, 0.0))
    return result[0][:end], result[1][:end], result[2][:end], result[3], result[4]
