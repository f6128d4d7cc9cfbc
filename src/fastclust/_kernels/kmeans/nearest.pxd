# The definition of "nearest" that every dense assigner reproduces: the minimum squared distance in
# the summation order of tile_product, with ties going to the lowest center index.
from libc.math cimport INFINITY

from fastclust._kernels.core.error_bounds cimport get_rounding_bound, get_underflow_bound
from fastclust._kernels.core.tile cimport (
    SQUARED_DIFFERENCE, add_term, squared_distance, tile_product,
)
from fastclust._kernels.core.vec cimport (
    TILE_VECS, Index, Vec, lane, less, maximum, minimum, real, splat, splat_index, where_index,
)

cdef enum:
    CENTER_BLOCK = 4  # leaves registers for the running minima


cdef inline void update_ranking(
    Index[real]* labels, Vec[real]* min_dist, Vec[real]* second, int v, Vec[real] distance,
    Py_ssize_t center,
) noexcept nogil:
    if second != NULL:
        second[v] = minimum(maximum(distance, min_dist[v]), second[v])
    labels[v] = where_index(less(distance, min_dist[v]), splat_index(center, <real>0), labels[v])
    min_dist[v] = minimum(distance, min_dist[v])


cdef inline void reset_ranking(
    Index[real]* labels, Vec[real]* min_dist, Vec[real]* second, int n_vecs
) noexcept nogil:
    cdef int v
    for v in range(n_vecs):
        labels[v], min_dist[v] = splat_index(0, <real>0), splat(<real>INFINITY)
        if second != NULL:
            second[v] = min_dist[v]


cdef inline void rank_centers(
    Index[real]* labels, Vec[real]* min_dist, Vec[real]* second, const real* tile,
    const real* centers, Py_ssize_t n_features, const int* candidates, Py_ssize_t first, int count,
) noexcept nogil:
    cdef Vec[real] distances[CENTER_BLOCK * TILE_VECS]
    cdef const real* points[CENTER_BLOCK]
    cdef Py_ssize_t center[CENTER_BLOCK]
    cdef int p, v
    for p in range(count):
        center[p] = first + p if candidates == NULL else candidates[first + p]
        points[p] = centers + center[p] * n_features
    tile_product(distances, tile, points, count, n_features, SQUARED_DIFFERENCE)
    for p in range(count):
        for v in range(TILE_VECS):
            update_ranking(labels, min_dist, second, v, distances[p * TILE_VECS + v], center[p])


cdef inline void rank_tile(
    Index[real]* labels, Vec[real]* min_dist, Vec[real]* second, const real* tile,
    const real* centers, Py_ssize_t n_features, const int* candidates, Py_ssize_t count,
) noexcept nogil:
    """Write each lane's nearest of the first `count` centers, or of the ascending `candidates`, to
    `labels` and `min_dist`. Unless `second` is NULL, write the second-smallest distance too."""
    cdef Py_ssize_t done = 0
    reset_ranking(labels, min_dist, second, TILE_VECS)
    while done + CENTER_BLOCK <= count:
        rank_centers(
            labels, min_dist, second, tile, centers, n_features, candidates, done, CENTER_BLOCK
        )
        done += CENTER_BLOCK
    if done + 2 <= count:
        rank_centers(labels, min_dist, second, tile, centers, n_features, candidates, done, 2)
        done += 2
    if done < count:
        rank_centers(labels, min_dist, second, tile, centers, n_features, candidates, done, 1)


cdef inline void find_nearest_in_tile(
    Index[real]* labels, Vec[real]* min_dist, const real* tile, const real* centers,
    Py_ssize_t n_features, const int* candidates, Py_ssize_t count,
) noexcept nogil:
    rank_tile(labels, min_dist, <Vec[real]*>NULL, tile, centers, n_features, candidates, count)


cdef inline real compute_reference_distance(
    const real* a, const real* b, Py_ssize_t n_features
) noexcept nogil:
    cdef Vec[real] total = splat(<real>0)
    cdef Py_ssize_t f
    for f in range(n_features):
        total = add_term(total, splat(<real>a[f]), splat(<real>b[f]), SQUARED_DIFFERENCE)
    return lane(total, 0)


cdef inline bint is_closer(
    int candidate, real distance, int current, real min_dist, const real* row, const real* centers,
    Py_ssize_t n_features,
) noexcept nogil:
    """Return True if center `candidate` is nearer to `row` than center `current`. Near ties are
    resolved in the reference summation order."""
    cdef double tolerance = (
        2 * get_rounding_bound(n_features, <real>0) * distance
        + get_underflow_bound(n_features, <real>0)
    )
    if distance - tolerance > min_dist or distance + tolerance < min_dist:
        return distance < min_dist
    distance = compute_reference_distance(row, centers + candidate * n_features, n_features)
    min_dist = compute_reference_distance(row, centers + current * n_features, n_features)
    return distance < min_dist or (distance == min_dist and candidate < current)


cdef inline bint update_nearest_center(
    real* min_dist, int* label, int candidate, const real* row, const real* centers,
    Py_ssize_t n_features,
) noexcept nogil:
    """Update `label` and `min_dist`, and return True, if center `candidate` is nearer to `row`."""
    cdef real distance = squared_distance(row, centers + candidate * n_features, n_features)
    if not is_closer(candidate, distance, label[0], min_dist[0], row, centers, n_features):
        return False
    min_dist[0], label[0] = distance, candidate
    return True
