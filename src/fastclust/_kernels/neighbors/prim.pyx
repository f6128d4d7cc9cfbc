"""Single linkage by Prim's algorithm (1957), which reads each pair once.

Each row that joins the tree is paired with the row that joined before it. Stably sorted by height,
these pairs are the single-linkage merges (Müllner, 2011); they are not tree edges.
"""

from libc.math cimport INFINITY
from libc.string cimport memmove

from fastclust._kernels.core.argmin cimport PADDING, argmin, argmin_by_id, pad_with_infinity
from fastclust._kernels.core.buffers cimport as_doubles, as_ints
from fastclust._kernels.core.condensed cimport row_offset
from fastclust._kernels.core.metric cimport SQEUCLIDEAN, Metric, metric_tile
from fastclust._kernels.core.tile cimport allocate, release, tile_rows
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_POINTS, TILE_VECS, Vec, load, minimum, round_up, store,
)

import numpy as np


cdef inline double* get_tile_column(
    double* tiles, Py_ssize_t index, Py_ssize_t n_features
) noexcept nogil:
    cdef size_t size = tile_rows(<double>0)
    return tiles + <size_t>index // size * size * n_features + <size_t>index % size


cdef inline void update_min_distances(
    double* min_distances, const double* tiles, Py_ssize_t count, const double* point,
    Py_ssize_t n_features, Metric metric, double p,
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(double), start = 0, v
    cdef Vec[double] distances[TILE_POINTS * TILE_VECS]
    while start < count:
        metric_tile(&distances[0], tiles + start * n_features, &point, 1, n_features, metric, p)
        for v in range(TILE_VECS):
            store(min_distances + start, minimum(distances[v], load(min_distances + start)))
            start += lanes


def link_rows(rows, int metric, double p):
    """Return pairs (n - 1, 2) and heights (n - 1,) for float64 `rows` (n, n_features)."""
    cdef Py_ssize_t n = rows.shape[0], n_features = rows.shape[1], size = tile_rows(<double>0)
    cdef Py_ssize_t padded = round_up(n, PADDING), count, index, step, f
    cdef const double* points = as_doubles(rows)
    cdef const double* point
    cdef double* column
    pairs, heights = np.empty((n - 1, 2), np.int32), np.empty(n - 1)
    cdef int* ends = as_ints(pairs)
    cdef double* lengths = as_doubles(heights)
    # The first `count` entries of these three arrays hold the rows outside the tree.
    cdef double* tiles = <double*>allocate((padded * (n_features + 2) + PADDING) * sizeof(double))
    cdef double* min_distances = tiles + padded * n_features
    cdef int* ids = <int*>(min_distances + padded + PADDING)
    cdef int latest = 0
    with nogil:
        for index in range(padded):
            ids[index], min_distances[index] = max(n - 1 - index, 0), INFINITY
            column = get_tile_column(tiles, index, n_features)
            for f in range(n_features):
                column[f * size] = points[ids[index] * n_features + f]
        for step in range(n - 1):
            count, point = n - 1 - step, points + latest * n_features
            # Constant arguments unroll the most common loops.
            if metric != SQEUCLIDEAN:
                update_min_distances(
                    min_distances, tiles, count, point, n_features, <Metric>metric, p
                )
            elif n_features == 1:
                update_min_distances(min_distances, tiles, count, point, 1, SQEUCLIDEAN, p)
            elif n_features == 2:
                update_min_distances(min_distances, tiles, count, point, 2, SQEUCLIDEAN, p)
            else:
                update_min_distances(min_distances, tiles, count, point, n_features, SQEUCLIDEAN, p)
            pad_with_infinity(min_distances + count)
            index = argmin_by_id(min_distances, ids, count)  # breaks ties as SciPy does
            ends[2 * step], ends[2 * step + 1] = latest, ids[index]
            lengths[step], latest = min_distances[index], ids[index]
            ids[index], min_distances[index] = ids[count - 1], min_distances[count - 1]
            column = get_tile_column(tiles, index, n_features)
            for f in range(n_features):
                column[f * size] = get_tile_column(tiles, count - 1, n_features)[f * size]
    release(tiles)
    return pairs, heights


def link_matrix(matrix, Py_ssize_t n):
    """Return pairs (n - 1, 2) and heights (n - 1,) for the condensed `matrix` of `n` rows."""
    cdef const double* elements = as_doubles(matrix)
    pairs, heights = np.empty((n - 1, 2), np.int32), np.empty(n - 1)
    cdef int* ends = as_ints(pairs)
    cdef double* lengths = as_doubles(heights)
    # `ids` holds the rows outside the tree in ascending order; `latest` would be at `index`.
    cdef double* min_distances = <double*>allocate((3 * n + PADDING) * sizeof(double))
    cdef Py_ssize_t* ids = <Py_ssize_t*>(min_distances + n + PADDING)
    cdef Py_ssize_t* offsets = ids + n
    cdef Py_ssize_t latest = 0, index = 0, count, step, j, offset
    with nogil:
        for j in range(n):
            offsets[j], ids[j], min_distances[j] = row_offset(j, n), j + 1, INFINITY
        for step in range(n - 1):
            count, offset = n - 1 - step, offsets[latest]
            for j in range(index):
                min_distances[j] = min(min_distances[j], elements[offsets[ids[j]] + latest])
            for j in range(index, count):
                min_distances[j] = min(min_distances[j], elements[offset + ids[j]])
            pad_with_infinity(min_distances + count)
            index = argmin(min_distances, count)
            ends[2 * step], ends[2 * step + 1] = latest, ids[index]
            lengths[step], latest = min_distances[index], ids[index]
            memmove(ids + index, ids + index + 1, (count - index - 1) * sizeof(Py_ssize_t))
            memmove(
                min_distances + index, min_distances + index + 1,
                (count - index - 1) * sizeof(double),
            )
    release(min_distances)
    return pairs, heights
