from fastclust._kernels.core.powers cimport get_min_normal, take_exp2, take_log2
from fastclust._kernels.core.tile cimport (
    ABSOLUTE_DIFFERENCE, DOT, LARGEST_DIFFERENCE, SQUARED_DIFFERENCE, UNEQUAL, tile_product,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_POINTS, TILE_VECS, Vec, absolute, load, maximum, real, splat, square_root,
)

# The values of VectorSpace.code.
cdef enum Metric:
    EUCLIDEAN
    SQEUCLIDEAN
    CITYBLOCK
    CHEBYSHEV
    MINKOWSKI
    COSINE  # of unit rows; correlation too
    HAMMING
    JACCARD  # of rows of 0 and 1
    CANBERRA


cdef enum:
    TOTALS = TILE_POINTS * TILE_VECS  # a multiple of the group that take_log2 works on


cdef inline void raise_to_power(Vec[real]* values, double p) noexcept nogil:
    """Raise TOTALS values of at least 0 to the power p > 0."""
    cdef Py_ssize_t count = TOTALS * (BYTES // sizeof(real))
    cdef Vec[real] base
    cdef int i
    if p <= 8 and p == <int>p:
        for i in range(TOTALS):
            base = values[i]
            for _ in range(1, <int>p):
                values[i] = values[i] * base
    else:
        take_log2(<real*>values, <real*>values, count)
        take_exp2(<real*>values, <real*>values, <real>p, count)


cdef inline void minkowski_from_chebyshev(
    Vec[real]* distances, const real* tile, const real** points, int n_points,
    Py_ssize_t n_features, double p,
) noexcept nogil:
    # Differences are taken relative to the largest, so that no power leaves the float range.
    cdef Vec[real] inverses[TOTALS]
    cdef Vec[real] terms[TOTALS]
    cdef Vec[real] sums[TOTALS]
    cdef Vec[real] column
    cdef Py_ssize_t f
    cdef int i
    for i in range(TOTALS):
        terms[i] = sums[i] = splat(<real>0)
    for i in range(n_points * TILE_VECS):
        inverses[i] = splat(<real>1) / maximum(distances[i], splat(get_min_normal(<real>0)))
    for f in range(n_features):
        for i in range(n_points * TILE_VECS):
            column = load(tile + (f * TILE_VECS + i % TILE_VECS) * (BYTES // sizeof(real)))
            terms[i] = absolute(column - splat(<real>points[i // TILE_VECS][f])) * inverses[i]
        raise_to_power(terms, p)
        for i in range(TOTALS):
            sums[i] = sums[i] + terms[i]
    raise_to_power(sums, 1 / p)
    for i in range(n_points * TILE_VECS):
        distances[i] = distances[i] * sums[i]


cdef inline Vec[real] canberra_term(Vec[real] a, Vec[real] b) noexcept nogil:
    # maximum() turns 0 / 0 into 0.
    return maximum(absolute(a - b) / (absolute(a) + absolute(b)), splat(<real>0))


cdef inline void canberra_row(
    Vec[real]* distances, const real* tile, const real* point, Py_ssize_t n_features
) noexcept nogil:
    cdef Vec[real] sums[TILE_VECS]
    cdef Vec[real] column
    cdef Py_ssize_t f
    cdef int v
    for v in range(TILE_VECS):
        sums[v] = splat(<real>0)
    for f in range(n_features):
        for v in range(TILE_VECS):
            column = load(tile + (f * TILE_VECS + v) * (BYTES // sizeof(real)))
            sums[v] = sums[v] + canberra_term(column, splat(<real>point[f]))
    for v in range(TILE_VECS):
        distances[v] = sums[v]


cdef inline void metric_tile(
    Vec[real]* distances, const real* tile, const real** points, int n_points,
    Py_ssize_t n_features, Metric metric, double p,
) noexcept nogil:
    """tile_product for a metric chosen at run time: finished distances, in the same layout.

    Pass a constant for `n_points` and a local array for `distances`.
    """
    cdef Vec[real] shared[TILE_POINTS * TILE_VECS]
    cdef int i
    if metric == CITYBLOCK:
        tile_product(distances, tile, points, n_points, n_features, ABSOLUTE_DIFFERENCE)
    elif metric == CHEBYSHEV or metric == MINKOWSKI:
        tile_product(distances, tile, points, n_points, n_features, LARGEST_DIFFERENCE)
        if metric == MINKOWSKI:
            minkowski_from_chebyshev(distances, tile, points, n_points, n_features, p)
    elif metric == CANBERRA:
        for i in range(n_points):
            canberra_row(distances + i * TILE_VECS, tile, points[i], n_features)
    elif metric == HAMMING:
        tile_product(distances, tile, points, n_points, n_features, UNEQUAL)
        for i in range(n_points * TILE_VECS):
            distances[i] = distances[i] / splat(<real>n_features)
    else:
        tile_product(distances, tile, points, n_points, n_features, SQUARED_DIFFERENCE)
        if metric == EUCLIDEAN:
            for i in range(n_points * TILE_VECS):
                distances[i] = square_root(distances[i])
        elif metric == COSINE:
            for i in range(n_points * TILE_VECS):
                distances[i] = distances[i] * splat(<real>0.5)
        elif metric == JACCARD:
            tile_product(&shared[0], tile, points, n_points, n_features, DOT)
            for i in range(n_points * TILE_VECS):
                distances[i] = distances[i] / maximum(distances[i] + shared[i], splat(<real>1))
