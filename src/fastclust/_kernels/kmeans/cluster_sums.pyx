"""Per-cluster sums, updated incrementally from the rows whose label changes."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from fastclust._kernels.core.fetch cimport FETCHED, fetch_rows, prefetch_row
from fastclust._kernels.core.rows cimport (
    RowView, Rows, entry_column, entry_value, first_entry, row_scale,
)
from fastclust._kernels.core.tile cimport allocate, release
from fastclust._kernels.core.vec cimport (
    BYTES, Vec, equal, load, load_as, lowest_bit, mask_bits, multiply_add, real, splat, store,
    sum_lanes,
)

# A sum is recomputed when it falls below this fraction of all that was added to it.
cdef double CANCELLATION_RATIO = 1e-3

cdef struct ClusterTotals:
    int64_t count
    uint64_t fingerprint
    double weight, square
    double removed_weight, removed_square
    double padding[2]  # pads to a cache line, to prevent false sharing


cdef inline uint64_t hash_row(uint64_t row) noexcept nogil:
    row = (row + 1) * 0x9E3779B97F4A7C15ULL
    return (row ^ row >> 29) * 0xBF58476D1CE4E5B9ULL


cdef inline double add_offset(
    double* total, const real* row, const double* anchor, double weight, Py_ssize_t n_features
) noexcept nogil:
    """Add `weight` * (`row` - `anchor`) to `total`; return the squared norm of the difference."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), f = 0
    cdef Vec[double] offset, squares = splat(<double>0)
    cdef double square = 0, difference
    if n_features >= lanes:
        while f + lanes <= n_features:
            offset = load_as(row + f, square) - load(anchor + f)
            store(total + f, multiply_add(offset, splat(weight), load(total + f)))
            squares = multiply_add(offset, offset, squares)
            f += lanes
        square = sum_lanes(squares)
    while f < n_features:
        difference = row[f] - anchor[f]
        total[f] += weight * difference
        square += difference * difference
        f += 1
    return square


cdef class ClusterSums:
    """Float64 sums for each block of rows and each cluster.

    Dense rows are summed as offsets from an anchor near their center, which prevents cancellation
    far from the origin. Sparse rows are anchored at zero, which keeps them sparse. `labels`
    (n_rows) is read again by each `update_block`.
    """

    cdef Rows rows
    cdef const double[::1] weights
    cdef const int[::1] labels
    cdef int[::1] summed_labels  # the label under which each row is summed, or -1
    cdef double[:, ::1] anchors
    cdef double[:, ::1] sums
    cdef char[:, ::1] totals
    cdef Py_ssize_t k, n_features
    cdef bint sparse

    def __init__(self, Rows rows, weights, labels, centers, Py_ssize_t n_blocks, bint sparse):
        self.rows, self.weights, self.labels, self.sparse = rows, weights, labels, sparse
        self.k, self.n_features = centers.shape
        self.summed_labels = np.full(len(rows), -1, np.intc)
        self.anchors = np.zeros((1, self.n_features)) if sparse else centers.astype(np.float64)
        self.sums = np.zeros((n_blocks, self.k * self.n_features + 8))
        self.totals = np.zeros((n_blocks, (self.k + 1) * sizeof(ClusterTotals)), np.int8)

    cdef inline ClusterTotals* get_totals(
        self, Py_ssize_t block, Py_ssize_t cluster
    ) noexcept nogil:
        return <ClusterTotals*>&self.totals[block, 0] + cluster

    cdef double add_entries(self, double* total, Py_ssize_t row, double weight) noexcept nogil:
        cdef const RowView* rows = &self.rows.view
        cdef double value, square = 0, scale = row_scale(rows, row)
        cdef Py_ssize_t entry
        for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
            value = entry_value(rows, entry) * scale
            total[entry_column(rows, entry)] += weight * value
            square += value * value
        return square

    def update_block(self, Py_ssize_t block):
        """Update the sums for the rows of `block` whose labels changed since the last call."""
        cdef Py_ssize_t n_rows = self.labels.shape[0], n_blocks = self.sums.shape[0]
        cdef Py_ssize_t start = n_rows * block // n_blocks, stop = n_rows * (block + 1) // n_blocks
        cdef void* buffer = allocate(
            0 if self.sparse else FETCHED * self.n_features * sizeof(double)
        )
        cdef bint is_float32 = self.rows.dtype.itemsize == 4
        with nogil:
            if is_float32:
                apply_changes(self, <float*>buffer, block, start, stop)
            else:
                apply_changes(self, <double*>buffer, block, start, stop)
        release(buffer)

    cdef ClusterTotals merge_blocks(self, Py_ssize_t cluster, double* offsets) noexcept nogil:
        cdef ClusterTotals merged = self.get_totals(0, cluster)[0]
        cdef const ClusterTotals* part
        cdef const double* sums
        cdef Py_ssize_t block, f
        memcpy(offsets, &self.sums[0, cluster * self.n_features], self.n_features * sizeof(double))
        for block in range(1, self.sums.shape[0]):
            part = self.get_totals(block, cluster)
            sums = &self.sums[block, cluster * self.n_features]
            merged.count += part.count
            merged.fingerprint += part.fingerprint
            merged.weight += part.weight
            merged.square += part.square
            merged.removed_weight += part.removed_weight
            merged.removed_square += part.removed_square
            for f in range(self.n_features):
                offsets[f] += sums[f]
        return merged

    def write_statistics(
        self, const real[:, ::1] centers, double[:, ::1] means, double[:, ::1] table,
        Py_ssize_t start, Py_ssize_t stop,
    ):
        """Write the statistics of clusters `start` to `stop`, given `centers` (k, n_features).

        `means` (k, n_features) is written. So is `table` (6, k), whose rows are the count, weight,
        sum of squares about the mean, inertia about the center, label hash, and whether the sums
        have cancelled. Return the numbers of cancelled and of empty clusters, and the inertia.
        """
        cdef Py_ssize_t cluster, f, n_cancelled = 0, n_empty = 0
        cdef ClusterTotals merged
        cdef const double* anchor
        cdef double within_ss, inertia = 0, to_anchor = 0, to_center = 0
        with nogil:
            for cluster in range(start, stop):
                merged = self.merge_blocks(cluster, &means[cluster, 0])
                anchor = &self.anchors[0 if self.sparse else cluster, 0]
                if merged.count and merged.weight > 0:
                    finish_mean(
                        &means[cluster, 0], &to_anchor, &to_center, anchor, &centers[cluster, 0],
                        merged.weight, self.n_features,
                    )
                else:
                    for f in range(self.n_features):
                        means[cluster, f] = centers[cluster, f]
                if not merged.count:
                    for f in range(table.shape[0]):
                        table[f, cluster] = 0
                    n_empty += 1
                    continue
                within_ss = max(merged.square - merged.weight * to_anchor, 0.0)
                table[0, cluster], table[1, cluster] = merged.count, merged.weight
                table[2, cluster] = within_ss
                table[3, cluster] = within_ss + merged.weight * to_center
                table[4, cluster] = merged.fingerprint >> 11
                table[5, cluster] = merged.weight < CANCELLATION_RATIO * merged.removed_weight or (
                    (merged.square if self.sparse else within_ss)
                    < CANCELLATION_RATIO * (merged.square + merged.removed_square)
                )
                n_cancelled += table[5, cluster] != 0
                inertia += table[3, cluster]
        return n_cancelled, n_empty, inertia

    def reset_clusters(self, mask, means):
        """Clear the clusters in `mask` (k) and anchor them at `means`, so that they are
        recomputed."""
        summed_labels = np.asarray(self.summed_labels)
        summed_labels[mask[summed_labels]] = -1
        if not self.sparse:
            np.asarray(self.anchors)[mask] = means[mask]
        for block in range(self.sums.shape[0]):
            np.asarray(self.sums[block, :self.k * self.n_features]).reshape(self.k, -1)[mask] = 0
            np.asarray(self.totals[block]).reshape(self.k + 1, -1)[:self.k][mask] = 0


cdef inline void finish_mean(
    double* mean, double* to_anchor, double* to_center, const double* anchor, const real* center,
    double weight, Py_ssize_t n_features,
) noexcept nogil:
    """Convert the summed offsets in `mean` to the mean; write its squared distances `to_anchor` and
    `to_center`."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), f = 0
    cdef Vec[double] offsets, shifts, anchor_squares = splat(0.0), center_squares = splat(0.0)
    cdef double offset, shift
    while f + lanes <= n_features:
        offsets = load(mean + f) / splat(weight)
        shifts = load(anchor + f) - load_as(center + f, weight) + offsets
        anchor_squares = multiply_add(offsets, offsets, anchor_squares)
        center_squares = multiply_add(shifts, shifts, center_squares)
        store(mean + f, load(anchor + f) + offsets)
        f += lanes
    to_anchor[0], to_center[0] = sum_lanes(anchor_squares), sum_lanes(center_squares)
    while f < n_features:
        offset = mean[f] / weight
        shift = anchor[f] - center[f] + offset
        to_anchor[0] += offset * offset
        to_center[0] += shift * shift
        mean[f] = anchor[f] + offset
        f += 1


cdef inline Py_ssize_t find_changes(
    Py_ssize_t* changed, const int* labels, const int* summed_labels, Py_ssize_t* cursor,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(int), count = 0, row = cursor[0]
    cdef unsigned differing
    while row + lanes <= stop and count + lanes <= FETCHED:
        differing = mask_bits(~equal(load(labels + row), load(summed_labels + row)))
        while differing:
            changed[count] = row + lowest_bit(differing)
            count += 1
            differing &= differing - 1
        row += lanes
    while row < stop and row + lanes > stop and count < FETCHED:
        changed[count] = row
        count += labels[row] != summed_labels[row]
        row += 1
    cursor[0] = row
    return count


cdef void apply_changes(
    ClusterSums state, real* buffer, Py_ssize_t block, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t changed[FETCHED]
    cdef Py_ssize_t n_features = state.n_features, count, i, row, sign, cluster
    cdef const int* labels = &state.labels[0]
    cdef int* summed_labels = &state.summed_labels[0]
    cdef bint weighted = state.weights is not None
    cdef const double* anchors = &state.anchors[0, 0]
    cdef double* sums = &state.sums[block, 0]
    cdef ClusterTotals* totals = state.get_totals(block, 0)
    cdef ClusterTotals* cluster_totals
    cdef const real* values[FETCHED]
    cdef double weight, square
    while start < stop:
        count = find_changes(changed, labels, summed_labels, &start, stop)
        if not state.sparse:
            fetch_rows(&values[0], buffer, &state.rows.view, &changed[0], count)
        for i in range(count):
            row = changed[i]
            weight = state.weights[row] if weighted else 1
            if not state.sparse:
                prefetch_row(values[min(i + 3, count - 1)], n_features)
            for sign in range(-1, 2, 2):
                cluster = summed_labels[row] if sign < 0 else labels[row]
                if cluster < 0 or weight == 0:
                    continue
                if state.sparse:
                    square = state.add_entries(sums + cluster * n_features, row, sign * weight)
                else:
                    square = add_offset(
                        sums + cluster * n_features, values[i], anchors + cluster * n_features,
                        sign * weight, n_features,
                    )
                cluster_totals = totals + cluster
                cluster_totals.count += sign
                cluster_totals.fingerprint += <uint64_t>sign * hash_row(row)
                cluster_totals.weight += sign * weight
                cluster_totals.square += sign * weight * square
                if sign < 0:
                    cluster_totals.removed_weight += weight
                    cluster_totals.removed_square += weight * square
            summed_labels[row] = labels[row]
