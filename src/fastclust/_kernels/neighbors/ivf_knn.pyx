"""k-nearest-neighbor search in an inverted-file (IVF) index.

Rows are filtered by a float32 tile product of their residuals from the center of their inverted
list. The direct formula decides for every row within the error margin of the filter.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint64_t

from fastclust._kernels.core.tile cimport (
    DOT, allocate, release, squared_distance, tile_product, tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_POINTS, TILE_VECS, Vec, less_equal, load, lowest_bit, mask_bits, minimum, prefetch,
    real, splat,
)
from fastclust._kernels.neighbors.top_k cimport insert_with_ties


def get_tile_size():
    """Return the number of rows in a float32 tile."""
    return tile_rows(<float>0)


def pack_tiles(
    const real[:, ::1] X, const real[:, ::1] centers, double scale, const int[:, ::1] members,
    const Py_ssize_t[::1] tile_lists, float[:, :, ::1] tiles, float[:, ::1] half_squares,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Fill tiles `start` to `stop` with the residuals of their `members`, times `scale`.

    `members` (n_tiles, tile_size) is -1 in unused lanes, and `tile_lists` (n_tiles,) indexes
    `centers`. `tiles` (n_tiles, n_features, tile_size) and `half_squares` (n_tiles, tile_size) are
    written.
    """
    cdef Py_ssize_t t, r, f
    cdef double total
    with nogil:
        for t in range(start, stop):
            for r in range(members.shape[1]):
                total = 0 if members[t, r] >= 0 else INFINITY
                for f in range(X.shape[1]):
                    tiles[t, f, r] = 0 if members[t, r] < 0 else <float>(
                        (X[members[t, r], f] - centers[tile_lists[t], f]) * <real>scale
                    )
                    total += <double>tiles[t, f, r] * tiles[t, f, r]
                half_squares[t, r] = <float>(total / 2)


cdef inline float compute_filter_limit(
    double threshold, double query_square, double margin
) noexcept nogil:
    """Return an upper bound on |y|² / 2 - q·y for any row y that enters the top-k list."""
    return -INFINITY if threshold == 0 else <float>min(
        (threshold - query_square) / 2 + margin, 1e38
    )


def search_lists(
    const real[:, ::1] X, const real[:, ::1] centers, double scale, const int[:, ::1] members,
    const Py_ssize_t[::1] list_starts, const float[:, :, ::1] tiles,
    const float[:, ::1] half_squares, const double[::1] radii, const real[:, ::1] center_distances,
    const real[:, ::1] queries, const int[::1] list_ids, const real[::1] own_squares,
    real[:, ::1] center_squares, double radius_factor, real[:, ::1] distances, int[:, ::1] rows,
):
    """Update the top-k lists `distances` and `rows` (m, k) of `queries` (m, n_features).

    A query probes the inverted lists whose bisector with its own list, `list_ids` (m,), is within
    `radius_factor` times its k-th distance; with a factor of 0, only its own list. `center_squares`
    (n_lists, m) holds the squared distances from centers to queries, and is set to infinity where a
    list has been probed. `own_squares` (m,) holds those to the query's own center. The other
    arguments are attributes of IVFIndex.
    """
    cdef Py_ssize_t n_features = X.shape[1], n = queries.shape[0], k = rows.shape[1]
    cdef Py_ssize_t lanes = BYTES // sizeof(float), list_id, i, f, t, count, first, last, g, query
    cdef double rounding = (n_features + 8) * (FLT_EPSILON if real is float else DBL_EPSILON)
    cdef double filter_rounding = (n_features + 16) * FLT_EPSILON, square_scale = scale * scale
    cdef double threshold, excess, span, radius
    cdef real distance
    cdef double* margins = <double*>allocate(
        n * (3 * sizeof(double) + (n_features + 2) * sizeof(float))
    )
    cdef double* query_squares = margins + n
    cdef double* kth_distances = query_squares + n  # of each query
    cdef float* limits = <float*>(kth_distances + n)
    cdef int* probing = <int*>(limits + n)
    cdef float* residuals = <float*>(probing + n)
    cdef const float* points[TILE_POINTS]
    cdef Vec[float] products[TILE_POINTS * TILE_VECS]
    cdef Vec[float] excesses[TILE_POINTS * TILE_VECS]
    cdef Vec[float] min_excess
    cdef Py_ssize_t slots[TILE_POINTS]
    cdef uint64_t hits, pending
    cdef int p, v, row
    cdef Py_ssize_t n_lines = min(<size_t>8, 1 + n_features * sizeof(real) // 64)
    cdef Py_ssize_t batch_tiles = max(<Py_ssize_t>4, 2 ** 17 // (n_features * TILE_VECS * BYTES))
    with nogil:
        for i in range(n):
            kth_distances[i] = sqrt(distances[i, k - 1])
        for list_id in range(centers.shape[0]):
            count = 0
            if radius_factor == 0:
                for i in range(n):
                    probing[count] = i
                    count += list_ids[i] == list_id
            else:
                for i in range(n):
                    # Allow for rounding in both squares, and in the assignment of rows.
                    excess = center_squares[list_id, i] * (1 - 8 * rounding) - own_squares[i]
                    radius = kth_distances[i]
                    span = (
                        2 * radius_factor * center_distances[list_id, list_ids[i]]
                        + 8 * rounding * radius
                    )
                    if excess <= span * radius and radius > 0 and excess < INFINITY:
                        probing[count] = i
                        count += 1
            for g in range(count):
                i = probing[g]
                for f in range(n_features):
                    residuals[g * n_features + f] = (
                        (queries[i, f] - centers[list_id, f]) * <real>scale
                    )
                query_squares[g] = center_squares[list_id, i] * square_scale
                center_squares[list_id, i] = INFINITY
                span = sqrt(query_squares[g]) + radii[list_id]
                margins[g] = 2 * filter_rounding * span * span + 1e-30
                limits[g] = compute_filter_limit(
                    distances[i, k - 1] * square_scale, query_squares[g], margins[g]
                )

            # A batch of tiles stays in the cache while all probing queries read it.
            first = list_starts[list_id]
            while first < list_starts[list_id + 1]:
                last = min(first + batch_tiles, list_starts[list_id + 1])
                for g in range((count + TILE_POINTS - 1) // TILE_POINTS):
                    threshold = -INFINITY
                    for p in range(TILE_POINTS):
                        slots[p] = min(g * TILE_POINTS + p, count - 1)
                        points[p] = residuals + slots[p] * n_features
                        threshold = max(threshold, limits[slots[p]])
                    if threshold == -INFINITY:
                        continue
                    for t in range(first, last):
                        tile_product(
                            products, &tiles[t, 0, 0], points, TILE_POINTS, n_features, DOT
                        )
                        min_excess = splat(<float>INFINITY)
                        for p in range(TILE_POINTS):
                            for v in range(TILE_VECS):
                                excesses[p * TILE_VECS + v] = (
                                    load(&half_squares[t, v * lanes]) - products[p * TILE_VECS + v]
                                    - splat(<float>limits[slots[p]])
                                )
                                min_excess = minimum(min_excess, excesses[p * TILE_VECS + v])
                        if not mask_bits(less_equal(min_excess, splat(<float>0))):
                            continue
                        for p in range(min(<Py_ssize_t>TILE_POINTS, count - g * TILE_POINTS)):
                            hits = 0
                            for v in range(TILE_VECS):
                                hits |= <uint64_t>mask_bits(
                                    less_equal(excesses[p * TILE_VECS + v], splat(<float>0))
                                ) << (v * lanes)
                            if not hits:
                                continue
                            i = slots[p]
                            query = probing[i]
                            pending = hits
                            while pending:
                                row = members[t, lowest_bit(pending)]
                                pending &= pending - 1
                                for f in range(n_lines):
                                    prefetch(<const char*>&X[row, 0] + 64 * f)
                            while hits:
                                row = members[t, lowest_bit(hits)]
                                hits &= hits - 1
                                distance = squared_distance(
                                    &queries[query, 0], &X[row, 0], n_features
                                )
                                insert_with_ties(
                                    &distances[query, 0], &rows[query, 0], k, distance, row
                                )
                            limits[i] = compute_filter_limit(
                                distances[query, k - 1] * square_scale, query_squares[i], margins[i]
                            )
                first = last
            for g in range(count):
                kth_distances[probing[g]] = sqrt(distances[probing[g], k - 1])
    release(margins)
