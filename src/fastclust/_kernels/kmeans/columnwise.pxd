# Squared distances from column-major rows, which already have the layout of tiles. Several tiles
# are processed per block of features, so that memory is read in long runs. The summation order is
# that of tile_product.
from libc.string cimport memset

from fastclust._kernels.core.rows cimport RowView
from fastclust._kernels.core.tile cimport SQUARED_DIFFERENCE, add_term, tile_rows
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, load, load_once, prefetch, real, splat, store,
)

cdef enum:
    MAX_TILES = 16
    MAX_CENTERS = 64
    FEATURE_BLOCK = 16


cdef inline bint is_columnwise(const RowView* rows, Py_ssize_t k, real like) noexcept nogil:
    return (
        rows.row_stride == sizeof(real)
        and (rows.code == b"f" if real is float else rows.code == b"d")
        and rows.scale == 1 and rows.row_scales == NULL
        and rows.n_features >= FEATURE_BLOCK and k <= MAX_CENTERS
    )


cdef inline void add_features(
    real* sums, const real* elements, Py_ssize_t column_step, const real* points, int n_points,
    Py_ssize_t n_features, Py_ssize_t count, bint is_first,
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), f
    cdef Vec[real] totals[4 * TILE_VECS]
    cdef Vec[real] column[TILE_VECS]
    cdef Vec[real] value
    cdef int p, v
    for p in range(n_points * TILE_VECS):
        totals[p] = load(sums + p * lanes)
    for f in range(count):
        for v in range(TILE_VECS):
            column[v] = load_once(elements + f * column_step + v * lanes)
            if is_first and v * BYTES % 64 == 0:
                prefetch(elements + (f + FEATURE_BLOCK) * column_step + v * lanes)
        for p in range(n_points):
            value = splat(<real>points[p * n_features + f])
            for v in range(TILE_VECS):
                totals[p * TILE_VECS + v] = add_term(
                    totals[p * TILE_VECS + v], column[v], value, SQUARED_DIFFERENCE
                )
    for p in range(n_points * TILE_VECS):
        store(sums + p * lanes, totals[p])


cdef inline void compute_columnwise_distances(
    real* sums, const RowView* rows, const Py_ssize_t* tile_starts, Py_ssize_t n_tiles,
    const real* centers, Py_ssize_t k,
) noexcept nogil:
    """Write the distance of row firsts[t] + r to center j to sums[(t * k + j) * tile_rows() +
    r]."""
    cdef Py_ssize_t size = tile_rows(<real>0), n_features = rows.n_features, f = 0, count, t, j
    cdef Py_ssize_t column_step = rows.column_stride // <Py_ssize_t>sizeof(real)
    cdef const real* elements
    cdef const real* points
    cdef real* target
    memset(sums, 0, n_tiles * k * size * sizeof(real))
    while f < n_features:
        count = min(n_features - f, <Py_ssize_t>FEATURE_BLOCK)
        for t in range(n_tiles):
            elements, j = <const real*>rows.data + tile_starts[t] + f * column_step, 0
            while j < k:
                target, points = sums + (t * k + j) * size, centers + j * n_features + f
                if k - j >= 4:
                    add_features(
                        target, elements, column_step, points, 4, n_features, count, j == 0
                    )
                elif k - j == 3:
                    add_features(
                        target, elements, column_step, points, 3, n_features, count, j == 0
                    )
                elif k - j == 2:
                    add_features(
                        target, elements, column_step, points, 2, n_features, count, j == 0
                    )
                else:
                    add_features(
                        target, elements, column_step, points, 1, n_features, count, j == 0
                    )
                j += 4
        f += count
