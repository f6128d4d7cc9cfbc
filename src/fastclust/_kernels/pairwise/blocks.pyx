"""Blocks of distances between two sets of dense rows."""

from libc.string cimport memcpy

from fastclust._kernels.core.metric cimport CANBERRA, Metric, metric_tile
from fastclust._kernels.core.rows cimport RowView, Rows, is_direct
from fastclust._kernels.core.tile cimport (
    MAX_TILE_ROWS, allocate, load_tile, release, tile_bytes, tile_rows,
)
from fastclust._kernels.core.transpose cimport transpose_block
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_POINTS, TILE_VECS, Vec, absolute, equal, less, load, maximum, minimum, real, splat,
    store, where,
)

cdef enum:
    # Tiles are taken a panel at a time, so that each row of the output is written in long runs.
    PANEL_BYTES = 16384


cdef inline void store_row(real* target, const Vec[real]* values, Py_ssize_t count) noexcept nogil:
    """Write the first `count` distances from one point to a tile's rows to `target`."""
    cdef real buffer[MAX_TILE_ROWS]
    cdef int v
    if count >= tile_rows(<real>0):
        for v in range(TILE_VECS):
            store(target + v * (BYTES // sizeof(real)), <Vec[real]>values[v])
    else:
        for v in range(TILE_VECS):
            store(&buffer[v * (BYTES // sizeof(real))], <Vec[real]>values[v])
        memcpy(target, buffer, count * sizeof(real))


def copy_transposed(const real[:, :] source, real[:, :] target):
    """Write the transpose of `source` (m, n) to `target` (n, m).

    Both must be non-empty and have contiguous rows.
    """
    cdef Py_ssize_t size = sizeof(real)
    with nogil:
        transpose_block(
            &target[0, 0], target.strides[0] // size, &source[0, 0], source.strides[0] // size,
            source.shape[0], source.shape[1],
        )


cdef bint is_same_matrix(const real[:, ::1] points, Rows others):
    """Return True if `points` and `others` view the same rows, so that the block is symmetric."""
    cdef const RowView* view = &others.view
    return (
        points.shape[0] == view.n_rows > 1
        and is_direct(view, <real>0)
        and view.data == <const char*>&points[0, 0]
        and view.row_stride == points.strides[0]
    )


cdef inline void fill_rows(
    real* out, Py_ssize_t stride, const real* points, Py_ssize_t n_points, int group_size,
    const real* panel, Py_ssize_t count, Py_ssize_t n_features, Metric metric, double p,
) noexcept nogil:
    """Write the distances from `group_size` points to the `count` rows of `panel` to `out`.

    `group_size` must be a compile-time constant. If `n_points` is less, the last point is repeated.
    """
    cdef Vec[real] distances[TILE_POINTS * TILE_VECS]
    cdef const real* starts[TILE_POINTS]
    cdef real* targets[TILE_POINTS]
    cdef Py_ssize_t j = 0, i
    for i in range(group_size):
        starts[i] = points + min(i, n_points - 1) * n_features
        targets[i] = out + min(i, n_points - 1) * stride
    while j < count:
        metric_tile(&distances[0], panel, starts, group_size, n_features, metric, p)
        for i in range(group_size):
            store_row(targets[i] + j, &distances[i * TILE_VECS], count - j)
        panel += tile_bytes(n_features) // sizeof(real)
        j += tile_rows(<real>0)


def fill(const real[:, ::1] points, Rows others, int metric, double p, real[:, :] out):
    """Set out[i, j] to the distance between points[i] and others[j].

    `points` (n_points, n_features) and `others` (n_others, n_features) are read. `out` (n_points,
    n_others) is written, and must have contiguous rows. `metric` is a `Metric`, and `p` the
    Minkowski power.
    """
    cdef Py_ssize_t n_features = points.shape[1], tile_size = tile_rows(<real>0)
    cdef Py_ssize_t first = 0, count, i, t
    cdef Py_ssize_t n_tiles = max(PANEL_BYTES // tile_bytes(n_features), 1), n_remaining
    cdef Py_ssize_t stride = out.strides[0] // <Py_ssize_t>sizeof(real)
    cdef bint is_symmetric = is_same_matrix(points, others)
    # A single point is latency-bound, so with many features it costs almost as much as a group.
    cdef Py_ssize_t max_ungrouped = 1 if n_features > 16 and metric != CANBERRA else 4
    cdef real* panel = <real*>allocate(n_tiles * tile_bytes(n_features))
    with nogil:
        while first < out.shape[1]:
            count = min(n_tiles * tile_size, out.shape[1] - first)
            for t in range((count + tile_size - 1) // tile_size):
                load_tile(
                    panel + t * (tile_bytes(n_features) // sizeof(real)), &others.view, NULL,
                    first + t * tile_size, min(tile_size, count - t * tile_size),
                )
            i, n_remaining = 0, first + count if is_symmetric else out.shape[0]
            while n_remaining > max_ungrouped:
                fill_rows(
                    &out[i, first], stride, &points[i, 0], n_remaining, TILE_POINTS, panel, count,
                    n_features, <Metric>metric, p,
                )
                i, n_remaining = i + TILE_POINTS, n_remaining - TILE_POINTS
            for t in range(i, i + n_remaining):
                fill_rows(
                    &out[t, first], stride, &points[t, 0], 1, 1, panel, count, n_features,
                    <Metric>metric, p,
                )
            if is_symmetric:
                transpose_block(&out[first, 0], stride, &out[0, first], stride, first, count)
            first += count
    release(panel)


# Distances that are one sum over the columns divided by another.
cdef enum Ratio:
    GOWER  # the weighted mean of min(|a - b|, 1) where a + b > threshold (false for NaN)
    MEAN_SQUARE  # the mean of (a - b)² where neither is NaN
    BRAY_CURTIS  # the sum of |a - b| over the sum of |a + b|


RATIOS = {"gower": GOWER, "nan_euclidean": MEAN_SQUARE, "braycurtis": BRAY_CURTIS}


cdef inline void accumulate_feature(
    Vec[double]* numerator, Vec[double]* denominator, Vec[double] a, Vec[double] b, double weight,
    double threshold, Ratio ratio,
) noexcept nogil:
    cdef Vec[double] zero = splat(<double>0), one = splat(<double>1)
    cdef Vec[double] term = absolute(a - b), term_weight = one
    # minimum() and maximum() return their second argument if the first is NaN.
    if ratio == GOWER:
        term_weight = where(less(splat(threshold), a + b), splat(weight), zero)
        term = term_weight * minimum(term, one)
    elif ratio == MEAN_SQUARE:
        term_weight = where(equal(term, term), one, zero)
        term = maximum(term * term, zero)
    else:
        term_weight = absolute(a + b)
    numerator[0] = numerator[0] + term
    denominator[0] = denominator[0] + term_weight


def fill_ratios(
    const double[:, ::1] points, Rows others, int ratio, double[:, :] out,
    const double[::1] weights=None, const double[::1] presence_thresholds=None,
):
    """Write distances to `out` as `fill` does, for the `Ratio` `ratio`. 0 / 0 gives NaN.

    Only GOWER reads `weights` and `presence_thresholds`, both (n_features,).
    """
    cdef Py_ssize_t n_features = points.shape[1], tile_size = tile_rows(<double>0)
    cdef Py_ssize_t first = 0, count, i, f
    cdef int v
    cdef Vec[double] numerators[TILE_VECS]
    cdef Vec[double] denominators[TILE_VECS]
    cdef double weight = 1, threshold = 0
    cdef Py_ssize_t stride = out.strides[0] // 8
    cdef bint is_symmetric = is_same_matrix(points, others)
    cdef double* tile = <double*>allocate(tile_bytes(n_features))
    with nogil:
        while first < out.shape[1]:
            count = min(tile_size, out.shape[1] - first)
            load_tile(tile, &others.view, NULL, first, count)
            for i in range(first + count if is_symmetric else out.shape[0]):
                for v in range(TILE_VECS):
                    numerators[v] = denominators[v] = splat(<double>0)
                for f in range(n_features):
                    if ratio == GOWER:
                        weight, threshold = weights[f], presence_thresholds[f]
                    for v in range(TILE_VECS):
                        accumulate_feature(
                            &numerators[v], &denominators[v], splat(<double>points[i, f]),
                            load(tile + f * tile_size + v * (BYTES // sizeof(double))), weight,
                            threshold, <Ratio>ratio,
                        )
                for v in range(TILE_VECS):
                    numerators[v] = numerators[v] / denominators[v]
                store_row(&out[i, first], &numerators[0], count)
            if is_symmetric:
                transpose_block(&out[first, 0], stride, &out[0, first], stride, first, count)
            first += count
    release(tile)
