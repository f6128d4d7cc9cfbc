"""Compute the distances between clusters from the distances between their members.

Cluster c consists of members[starts[c]:starts[c + 1]]. The distance between two clusters is the
maximum over pairs of members if `use_max`, and otherwise the mean by member `weights`.
"""

from libc.string cimport memset

from fastclust._kernels.core.buffers cimport as_doubles
from fastclust._kernels.core.condensed cimport Block, block_offset, row_offset, view_block
from fastclust._kernels.core.metric cimport Metric, metric_tile
from fastclust._kernels.core.panel cimport PANEL_POINTS, PANEL_ROWS, count_panel_tiles
from fastclust._kernels.core.rows cimport Rows
from fastclust._kernels.core.tile cimport allocate, load_tile, release, tile_bytes, tile_rows
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, load, maximum, multiply_add, splat, store,
)


cdef inline Vec[double] accumulate(
    Vec[double] total, Vec[double] values, double weight, bint use_max
) noexcept nogil:
    return maximum(total, values) if use_max else multiply_add(values, splat(weight), total)


cdef inline void accumulate_columns(
    double* out, double* totals, const Py_ssize_t* labels, const double* weights, Py_ssize_t first,
    Py_ssize_t last, bint use_max,
) noexcept nogil:
    """Reduce `totals`, one cluster's distances to members, into `out` by the members' `labels`."""
    cdef Py_ssize_t j
    if use_max:
        for j in range(first, last):
            out[labels[j]] = max(out[labels[j]], totals[j])
    else:
        for j in range(first, last):
            out[labels[j]] += weights[j] * totals[j]


def contract_rows(
    const double[:, ::1] points, Rows rows, int metric, double p, const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] starts, const Py_ssize_t[::1] labels, const double[::1] weights,
    bint use_max, out, clusters, others,
):
    """Write the distances from the slice `clusters` to the later clusters in the slice `others`.

    `out` is a condensed matrix or the 2-D block itself, and must be zero on entry. `rows` views
    `points` (n, n_features). `labels` and `weights` (n,) are in the order of `members`.
    """
    cdef Py_ssize_t n_features = points.shape[1], size = tile_rows(<double>0)
    cdef Py_ssize_t m = starts.shape[0] - 1
    cdef Py_ssize_t n_tiles = count_panel_tiles(n_features, <double>0)
    cdef Py_ssize_t step = tile_bytes(n_features) // sizeof(double), lanes = BYTES // sizeof(double)
    cdef Block block = view_block(clusters, others, out)
    cdef double* elements = as_doubles(out)
    cdef Py_ssize_t first = starts[block.left], count, n_used, row, end, i, t, v, c
    cdef Vec[double] distances[PANEL_POINTS * TILE_VECS]
    cdef const double* sources[PANEL_POINTS]
    cdef Vec[double] total[TILE_VECS]
    # totals[0] carries over the cluster that the previous points left incomplete.
    cdef double totals[PANEL_POINTS + 1][PANEL_ROWS]
    cdef bint is_last[PANEL_POINTS]
    cdef double point_weights[PANEL_POINTS]
    cdef double* tiles = <double*>allocate(n_tiles * tile_bytes(n_features))
    with nogil:
        while first < starts[block.right]:
            count = min(n_tiles * size, starts[block.right] - first)
            n_used = (count + size - 1) // size
            for t in range(n_used):
                load_tile(
                    tiles + t * step, &rows.view, &members[0], first + t * size,
                    min(size, count - t * size),
                )
            memset(totals[0], 0, sizeof(totals[0]))
            row, end = starts[block.top], starts[min(block.bottom, labels[first + count - 1])]
            while row < end:
                for i in range(PANEL_POINTS):
                    c = min(row + i, end - 1)
                    sources[i], point_weights[i] = &points[members[c], 0], weights[c]
                    is_last[i] = starts[labels[c] + 1] == row + i + 1
                for t in range(n_used):
                    metric_tile(
                        &distances[0], tiles + t * step, sources, PANEL_POINTS, n_features,
                        <Metric>metric, p,
                    )
                    for v in range(TILE_VECS):
                        total[v] = load(&totals[0][t * size + v * lanes])
                    for i in range(PANEL_POINTS):
                        for v in range(TILE_VECS):
                            total[v] = accumulate(
                                total[v], distances[i * TILE_VECS + v], point_weights[i], use_max
                            )
                            if is_last[i]:
                                store(&totals[i + 1][t * size + v * lanes], total[v])
                                total[v] = splat(<double>0)
                    for v in range(TILE_VECS):
                        store(&totals[0][t * size + v * lanes], total[v])
                for i in range(PANEL_POINTS):
                    if is_last[i]:
                        c = labels[row + i]
                        accumulate_columns(
                            elements + block_offset(c, m, &block), totals[i + 1], &labels[first],
                            &weights[first], max(row + i + 1 - first, 0), count, use_max,
                        )
                row += PANEL_POINTS
            first += count
    release(tiles)


def contract_band(
    const double[::1] matrix, double square_scale, const Py_ssize_t[::1] members,
    const Py_ssize_t[::1] starts, const Py_ssize_t[::1] labels, const double[::1] weights,
    bint use_max, double[:, ::1] band, Py_ssize_t top,
):
    """Write to row r of `band` (n_band, n_clusters) the partial distances of cluster `top` + r.

    These cover the pairs in which that cluster has the lower member, so only whole rows of the
    condensed `matrix` are read. Each cluster's `members` must ascend. `labels` and `weights` (n,)
    are in the order of `matrix`.
    """
    cdef Py_ssize_t n = members.shape[0], lanes = BYTES // sizeof(double), r, i, a, j, lowest
    cdef double* totals = <double*>allocate(n * sizeof(double))
    cdef const double* row
    cdef Vec[double] values
    cdef double value
    with nogil:
        for r in range(band.shape[0]):
            lowest = members[starts[top + r]]
            memset(totals + lowest, 0, (n - lowest) * sizeof(double))
            memset(&band[r, 0], 0, band.shape[1] * sizeof(double))
            for i in range(starts[top + r], starts[top + r + 1]):
                a = members[i]
                row, j = &matrix[0] + row_offset(a, n), a + 1
                while j + lanes <= n:
                    values = load(row + j)
                    if square_scale:
                        values = (values * splat(square_scale)) * (values * splat(square_scale))
                    store(totals + j, accumulate(load(totals + j), values, weights[a], use_max))
                    j += lanes
                for j in range(j, n):
                    value = row[j]
                    if square_scale:
                        value = (value * square_scale) * (value * square_scale)
                    totals[j] = max(totals[j], value) if use_max else totals[j] + weights[a] * value
            accumulate_columns(&band[r, 0], totals, &labels[0], &weights[0], lowest + 1, n, use_max)
    release(totals)


def add_band(
    const double[:, ::1] band, Py_ssize_t top, const double[::1] variances, bint use_max,
    double[::1] out, Py_ssize_t first, Py_ssize_t last,
):
    """Add `band` to rows `first` to `last` of condensed `out`, and subtract both `variances`.

    Bands must be added in ascending order; `out` may then overlap the start of the source matrix.
    """
    cdef Py_ssize_t m = band.shape[1], c, j
    cdef double* row
    cdef double value
    with nogil:
        for c in range(first, last):
            row = &out[0] + row_offset(c, m)
            if c >= top:
                for j in range(c + 1, m):
                    row[j] = band[c - top, j]
            for j in range(max(top, c + 1), top + band.shape[0]):
                value = band[j - top, c]
                if use_max:
                    row[j] = max(row[j], value)
                else:
                    row[j] = max(row[j] + value - (variances[c] + variances[j]), 0.0)
