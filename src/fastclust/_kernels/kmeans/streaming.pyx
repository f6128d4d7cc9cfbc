"""Running means, updated from a batch's cluster statistics or, if it is small, from its rows."""

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from fastclust._kernels.core.csr cimport squared_length
from fastclust._kernels.core.rows cimport (
    RowView, Rows, entry_column, entry_value, fetch_row, first_entry, row_scale,
)
from fastclust._kernels.core.tile cimport allocate, release, squared_distance
from fastclust._kernels.core.vec cimport real


def update_from_rows(
    Rows rows, bint sparse, const double[::1] weights, const Py_ssize_t[::1] order,
    const Py_ssize_t[::1] offsets, const real[:, ::1] centers, const double[::1] center_weights,
    real[:, ::1] residuals, real[:, ::1] out, double[::1] costs, Py_ssize_t start, Py_ssize_t stop,
):
    """Write to `out` (k, n_features) the running means of clusters `start` to `stop`.

    `centers` (k, n_features) have `center_weights` (k). The rows of cluster j are
    order[offsets[j]:offsets[j + 1]]; dense ones are summed relative to the first. `residuals` (k,
    n_features, or None; updated in place) holds the centers' rounding errors. `costs` (k; written
    for clusters with rows) gets Ward's cost of the update.
    """
    cdef Py_ssize_t n_features = centers.shape[1], j, i, f, row, entry
    cdef double* sums = <double*>allocate(n_features * (sizeof(double) + 2 * sizeof(real)))
    cdef real* anchor = <real*>(sums + n_features)
    cdef const RowView* view = &rows.view
    cdef const real* values
    cdef double added_weight, weight, old_fraction, factor, mean
    cdef real* new_center
    cdef real* residual
    with nogil:
        memset(sums, 0, n_features * (sizeof(double) + sizeof(real)))
        for j in range(start, stop):
            added_weight = 0
            for i in range(offsets[j], offsets[j + 1]):
                row = order[i]
                weight = 1 if weights is None else weights[row]
                if sparse:
                    factor = weight * row_scale(view, row)
                    for entry in range(first_entry(view, row), first_entry(view, row + 1)):
                        sums[entry_column(view, entry)] += factor * entry_value(view, entry)
                else:
                    values = fetch_row(anchor + n_features, view, row)
                    if added_weight == 0:
                        memcpy(anchor, values, n_features * sizeof(real))
                    for f in range(n_features):
                        sums[f] += weight * (<double>values[f] - anchor[f])
                added_weight += weight
            values = &centers[j, 0]
            if added_weight < 1e-300:
                memcpy(&out[j, 0], values, n_features * sizeof(real))
                if added_weight:
                    memset(sums, 0, n_features * sizeof(double))
                continue
            old_fraction = center_weights[j] / (center_weights[j] + added_weight)
            factor = 1 / added_weight
            new_center = &out[j, 0]
            for f in range(n_features):
                sums[f] = anchor[f] + sums[f] * factor
                new_center[f] = sums[f]
            costs[j] = (
                old_fraction * added_weight * squared_distance(values, new_center, n_features)
            )
            if residuals is None:
                for f in range(n_features):
                    new_center[f], sums[f] = sums[f] + old_fraction * (values[f] - sums[f]), 0
            else:
                residual = &residuals[j, 0]
                for f in range(n_features):
                    mean = sums[f] + old_fraction * (values[f] - sums[f] + residual[f])
                    new_center[f], residual[f], sums[f] = mean, mean - <real>mean, 0
    release(sums)


def update_from_statistics(
    const real[:, ::1] centers, const double[::1] center_weights, statistics, double weight_factor,
    bint spherical, real[:, ::1] new_centers, double[::1] new_weights,
):
    """Write the running means to `new_centers` (k, n_features) and their weights to `new_weights`
    (k).

    `centers` have `center_weights` (k), and the weights in `statistics` are multiplied by
    `weight_factor`. Return the inertia decrease at the batch's own means, the part of it expected
    from sampling noise, and the between-cluster sum of squares.
    """
    cdef const double[:, ::1] means = statistics.means
    cdef const double[:] counts = statistics.counts, added_weights = statistics.weights
    cdef const double[:] within_ss = statistics.within_ss, inertias = statistics.inertias
    cdef Py_ssize_t k = centers.shape[0], n_features = centers.shape[1], j, f
    cdef double* running_mean = <double*>allocate(2 * n_features * sizeof(double))
    cdef double* grand_mean = running_mean + n_features  # the mean of the clusters so far
    cdef const double* mean
    cdef const real* center
    cdef double gain = 0, noise_gain = 0, between_ss = 0, total_weight = 0, fraction, length
    with nogil:
        memset(grand_mean, 0, n_features * sizeof(double))
        for j in range(k):
            mean, center = &means[j, 0], &centers[j, 0]
            new_weights[j] = center_weights[j] + weight_factor * added_weights[j]
            fraction = center_weights[j] / new_weights[j] if new_weights[j] > 0 else 0
            for f in range(n_features):
                running_mean[f] = mean[f] + fraction * (center[f] - mean[f])
            length = sqrt(squared_length(running_mean, n_features)) if spherical else 1
            if length == 1:
                for f in range(n_features):
                    (&new_centers[j, 0])[f] = running_mean[f]
            else:
                for f in range(n_features):
                    (&new_centers[j, 0])[f] = running_mean[f] / length if length > 0 else center[f]
            if not added_weights[j] > 0:
                continue
            gain += inertias[j] - within_ss[j]
            if spherical:  # a center is constrained to the unit sphere
                length = sqrt(squared_length(mean, n_features))
                gain -= added_weights[j] * (1 - length) * (1 - length)
            noise_gain += within_ss[j] / max(counts[j] - 1, 1.0)
            fraction = added_weights[j] / (total_weight + added_weights[j])
            between_ss += total_weight * fraction * squared_distance(grand_mean, mean, n_features)
            total_weight += added_weights[j]
            for f in range(n_features):
                grand_mean[f] += fraction * (mean[f] - grand_mean[f])
    release(running_mean)
    return gain, noise_gain, between_ss
