"""Fill and validate the upper triangle of a distance matrix, in condensed form."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from fastclust._kernels.core.buffers cimport as_doubles, as_ints
from fastclust._kernels.core.condensed cimport row_offset
from fastclust._kernels.core.metric cimport Metric, metric_tile
from fastclust._kernels.core.panel cimport PANEL_POINTS, count_panel_tiles
from fastclust._kernels.core.rows cimport Rows
from fastclust._kernels.core.tile cimport (
    MAX_TILE_ROWS, allocate, load_tile, release, tile_bytes, tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_POINTS, TILE_VECS, Vec, less_equal, load, max_lanes, maximum, splat, store, where,
)
from fastclust._kernels.linkage.cluster_centers cimport compute_center_distances


cdef inline void write_tile(
    double* elements, const Vec[double]* distances, Py_ssize_t top, Py_ssize_t first,
    Py_ssize_t end, Py_ssize_t n,
) noexcept nogil:
    """Store the distances from PANEL_POINTS rows to a tile, where they are above the diagonal."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), i, j, v
    cdef double values[PANEL_POINTS][MAX_TILE_ROWS]
    cdef bint is_full = top + PANEL_POINTS <= first and end - first == tile_rows(<double>0)
    cdef double* target
    for i in range(PANEL_POINTS):
        target = elements + row_offset(top + i, n) + first if is_full else &values[i][0]
        for v in range(TILE_VECS):
            store(target + v * lanes, <Vec[double]>distances[i * TILE_VECS + v])
    if not is_full:
        for i in range(PANEL_POINTS):
            for j in range(tile_rows(<double>0)):
                if top + i < first + j < end:
                    elements[row_offset(top + i, n) + first + j] = values[i][j]


def fill_columns(Rows rows, int metric, double p, out, Py_ssize_t left, Py_ssize_t right):
    """Write columns `left` to `right` of the condensed matrix `out` of contiguous float64 `rows`.
    """
    cdef Py_ssize_t n = rows.view.n_rows, n_features = rows.view.n_features
    cdef Py_ssize_t size = tile_rows(<double>0)
    cdef Py_ssize_t n_tiles = min(count_panel_tiles(n_features, <double>0), 16)
    cdef Py_ssize_t step = tile_bytes(n_features) // sizeof(double), end, n_used, top, first, i, t
    cdef const double* points = as_doubles(rows.data)
    cdef double* elements = as_doubles(out)
    cdef Vec[double] distances[TILE_POINTS * TILE_VECS]
    cdef const double* sources[PANEL_POINTS]
    cdef double* tiles = <double*>allocate(n_tiles * tile_bytes(n_features))
    with nogil:
        while left < right:
            end, top = min(left + n_tiles * size, right), 0
            n_used = (end - left + size - 1) // size
            for t in range(n_used):
                first = left + t * size
                load_tile(tiles + t * step, &rows.view, NULL, first, min(size, end - first))
            while top < end - 1:
                for i in range(PANEL_POINTS):
                    sources[i] = points + min(top + i, n - 1) * n_features
                for t in range(max(top + 1 - left, 0) // size, n_used):
                    metric_tile(
                        &distances[0], tiles + t * step, sources, PANEL_POINTS, n_features,
                        <Metric>metric, p,
                    )
                    first = left + t * size
                    write_tile(elements, distances, top, first, min(first + size, end), n)
                top += PANEL_POINTS
            left = end
    release(tiles)


def fill_center_distances(
    forest, const double[:, ::1] rows, const double[::1] variances, const Py_ssize_t[::1] active,
    double[::1] out, Py_ssize_t top, Py_ssize_t bottom,
):
    """Write rows `top` to `bottom` of the condensed matrix `out` of the clusters `active`.

    An element is the squared distance between two centers of `forest` plus both `variances`.
    """
    cdef Py_ssize_t m = active.shape[0], n_features = rows.shape[1], size = tile_rows(<double>0)
    cdef Py_ssize_t first = top + 1, count, i, r, a, f
    cdef const double* offsets = as_doubles(forest.offsets)
    cdef const int* offset_indices = as_ints(forest.offset_indices)
    cdef double distances[MAX_TILE_ROWS]
    cdef double* tiles = <double*>allocate(2 * tile_bytes(n_features))
    with nogil:
        while first < m:
            count = min(size, m - first)
            for r in range(size):
                a = active[first + min(r, count - 1)]
                for f in range(n_features):
                    tiles[2 * f * size + r] = rows[a, f]
                    tiles[(2 * f + 1) * size + r] = offsets[offset_indices[a] * n_features + f]
            for i in range(top, min(bottom, first + count - 1)):
                a = active[i]
                compute_center_distances(
                    distances, &rows[a, 0], offsets + offset_indices[a] * n_features, tiles,
                    n_features,
                )
                for r in range(max(i + 1 - first, 0), count):
                    out[row_offset(i, m) + first + r] = distances[r] + (
                        variances[a] + variances[active[first + r]]
                    )
            first += count
    release(tiles)


def copy_strip(strip, out, Py_ssize_t top):
    """Copy `strip`, the distances from rows `top`, ... to rows `top` to n, into condensed `out`."""
    cdef Py_ssize_t count = strip.shape[0], n_columns = strip.shape[1], i
    cdef const double* values = as_doubles(strip)
    cdef double* elements = as_doubles(out)
    with nogil:
        for i in range(count):
            memcpy(
                elements + row_offset(top + i, top + n_columns) + top + i + 1,
                values + i * n_columns + i + 1, (n_columns - i - 1) * sizeof(double),
            )


def find_maximum(distances, Py_ssize_t start, Py_ssize_t stop):
    """Return the maximum of distances[start:stop], or infinity if any is negative or NaN."""
    cdef const double* values = as_doubles(distances)
    cdef Py_ssize_t lanes = BYTES // sizeof(double), v
    cdef Vec[double] maxima[4]
    cdef Vec[double] x, zero = splat(<double>0)
    cdef double max_value = 0
    with nogil:
        for v in range(4):
            maxima[v] = zero
        while start + 4 * lanes <= stop:
            for v in range(4):
                x = load(values + start)
                maxima[v] = maximum(
                    maxima[v], where(less_equal(zero, x), x, splat(<double>INFINITY))
                )
                start += lanes
        for v in range(4):
            max_value = max(max_value, max_lanes(maxima[v]))
        for v in range(start, stop):
            max_value = max(max_value, values[v]) if values[v] >= 0 else INFINITY
    return max_value
