# Memberships u and membership weights w uᵐ, from a chunk's squared distances.
#
# With ratio = (nearest squared distance) / (squared distance), a row's affinity to a cluster is
# ratio ** (1 / (m - 1)), and u = affinity / (the row's sum of affinities). Ratios and affinities
# are at most 1 and a row's sum is at least 1, so nothing overflows for any m or data scale.
from libc.float cimport DBL_MAX, FLT_MAX
from libc.stdint cimport int32_t

from fastclust._kernels.core.powers cimport get_min_normal, take_exp2, take_log2
from fastclust._kernels.core.tile cimport MAX_TILE_ROWS, tile_rows
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Index, Vec, absolute, less, load, max_lanes, maximum, minimum, multiply_add,
    real, splat, splat_index, store, store_index, sum_lanes, where_index,
)
from fastclust._kernels.fuzzy.chunk cimport Chunk, Model


cdef inline Py_ssize_t get_offset(
    Py_ssize_t tile, Py_ssize_t cluster, Py_ssize_t vector, Py_ssize_t n_clusters, real like
) noexcept nogil:
    """Return a vector's offset in a sequence of tiles. For per-row values, `n_clusters` is 1."""
    return ((tile * n_clusters + cluster) * TILE_VECS + vector) * (BYTES // sizeof(real))


cdef inline Vec[real] clamp_distance(Vec[real] distance) noexcept nogil:
    """Clamp `distance` to a finite value, so that a weight of 0 cancels it even after overflow."""
    return minimum(distance, splat(<real>((FLT_MAX if sizeof(real) == 4 else DBL_MAX) / 4096)))


cdef inline void compute_ratios(Chunk* chunk, Py_ssize_t c, real like) noexcept nogil:
    """Write the chunk's ratios, and their row sums, which are the affinity sums if m = 2."""
    cdef const real* distances = <const real*>chunk.distances
    cdef real* ratios = <real*>chunk.ratios
    cdef Py_ssize_t t, j, v, index
    cdef Vec[real] nearest[TILE_VECS]
    cdef Vec[real] total[TILE_VECS]
    cdef Vec[real] ratio
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            nearest[v], total[v] = load(distances + get_offset(t, 0, v, c, like)), splat(<real>0)
        for j in range(1, c):
            for v in range(TILE_VECS):
                nearest[v] = minimum(nearest[v], load(distances + get_offset(t, j, v, c, like)))
        for j in range(c):
            for v in range(TILE_VECS):
                index = get_offset(t, j, v, c, like)
                # minimum() turns 0 / 0 into 1: a row equal to a center belongs to it.
                ratio = minimum(nearest[v] / load(distances + index), splat(<real>1))
                total[v] = total[v] + ratio
                store(ratios + index, ratio)
        for v in range(TILE_VECS):
            store(<real*>chunk.nearest + get_offset(t, 0, v, 1, like), clamp_distance(nearest[v]))
            store(<real*>chunk.affinity_sums + get_offset(t, 0, v, 1, like), total[v])


cdef inline void sum_affinities(Chunk* chunk, const real* affinities, Py_ssize_t c) noexcept nogil:
    cdef Py_ssize_t t, j, v
    cdef real like = 0
    cdef Vec[real] total[TILE_VECS]
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            total[v] = splat(get_min_normal(like))
        for j in range(c):
            for v in range(TILE_VECS):
                total[v] = total[v] + load(affinities + get_offset(t, j, v, c, like))
        for v in range(TILE_VECS):
            store(<real*>chunk.affinity_sums + get_offset(t, 0, v, 1, like), total[v])


cdef inline real* compute_affinities(Chunk* chunk, const Model* model, real like) noexcept nogil:
    cdef Py_ssize_t c = model.n_clusters, n_values = chunk.n_tiles * tile_rows(like) * c
    cdef real* affinities = <real*>chunk.affinities
    compute_ratios(chunk, c, like)
    if model.m == 2:
        return <real*>chunk.ratios
    take_log2(affinities, <const real*>chunk.ratios, n_values)
    take_exp2(affinities, affinities, <real>(1 / (model.m - 1)), n_values)
    sum_affinities(chunk, affinities, c)
    return affinities


cdef inline double sum_weighted(
    const real* values, const real* weights, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), i
    cdef Vec[real] total = splat(<real>0)
    for i in range(count // lanes):
        total = multiply_add(load(values + i * lanes), load(weights + i * lanes), total)
    return sum_lanes(total)


cdef inline double compute_weights(
    Chunk* chunk, const Model* model, const real* affinities
) noexcept nogil:
    """Write the membership weights and return the chunk's objective.

    Because affinityᵐ = affinity × ratio, only the row sums need a power.
    """
    cdef real like = 0
    cdef Py_ssize_t c = model.n_clusters, n_rows = chunk.n_tiles * tile_rows(like), t, j, v, index
    cdef const real* ratios = <const real*>chunk.ratios
    cdef const real* sums = <const real*>chunk.affinity_sums
    cdef real* factors = <real*>chunk.row_factors
    cdef real* out = <real*>chunk.membership_weights
    cdef bint is_m_two = model.m == 2
    cdef Vec[real] factor[TILE_VECS]
    cdef Vec[real] total, objective = splat(like)
    if not is_m_two:
        take_log2(factors, sums, n_rows)
        take_exp2(factors, factors, <real>-model.m, n_rows)
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            index = get_offset(t, 0, v, 1, like)
            total, factor[v] = load(sums + index), load(<const real*>chunk.weights + index)
            if is_m_two:
                factor[v] = factor[v] / (total * total)
            else:
                factor[v] = factor[v] * load(factors + index)
            objective = multiply_add(
                load(<const real*>chunk.nearest + index), factor[v] * total, objective
            )
        for j in range(c):
            for v in range(TILE_VECS):
                index = get_offset(t, j, v, c, like)
                store(out + index, load(affinities + index) * load(ratios + index) * factor[v])
    return sum_lanes(objective)


cdef inline void compute_squared_weights(
    Chunk* chunk, const real* affinities, Py_ssize_t c
) noexcept nogil:
    """Write the membership weights for m = 2, from `affinities` and `chunk.affinity_sums`."""
    cdef real like = 0
    cdef real* out = <real*>chunk.membership_weights
    cdef Py_ssize_t t, j, v, row
    cdef Vec[real] factor, weight, u
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            row = get_offset(t, 0, v, 1, like)
            factor = splat(<real>1) / load(<const real*>chunk.affinity_sums + row)
            weight = load(<const real*>chunk.weights + row)
            for j in range(c):
                u = load(affinities + get_offset(t, j, v, c, like)) * factor
                store(out + get_offset(t, j, v, c, like), u * u * weight)


cdef inline void compute_log_weights(
    Chunk* chunk, const Model* model, const real* bases, real power
) noexcept nogil:
    """Write log₂ of the membership weights, for affinities of `bases` ** `power`."""
    cdef real like = 0
    cdef Py_ssize_t c = model.n_clusters, n_rows = chunk.n_tiles * tile_rows(like), t, j, v, index
    cdef Py_ssize_t row
    cdef real* out = <real*>chunk.membership_weights
    cdef real* log_sums = <real*>chunk.affinity_sums
    cdef real* log_weights = <real*>chunk.row_factors
    cdef Vec[real] m = splat(<real>model.m), log_u
    take_log2(out, bases, n_rows * c)
    take_log2(log_sums, log_sums, n_rows)
    take_log2(log_weights, <const real*>chunk.weights, n_rows)
    for t in range(chunk.n_tiles):
        for j in range(c):
            for v in range(TILE_VECS):
                index, row = get_offset(t, j, v, c, like), get_offset(t, 0, v, 1, like)
                log_u = load(out + index) * splat(power) - load(log_sums + row)
                store(out + index, multiply_add(m, log_u, load(log_weights + row)))


cdef inline Vec[real] find_cluster_maximum(
    const real* values, Py_ssize_t n_tiles, Py_ssize_t cluster, Py_ssize_t c
) noexcept nogil:
    cdef Py_ssize_t t, v
    cdef Vec[real] maxima = splat(<real>-FLT_MAX)
    for t in range(n_tiles):
        for v in range(TILE_VECS):
            maxima = maximum(maxima, load(values + get_offset(t, cluster, v, c, <real>0)))
    return maxima


cdef inline void write_labels(int32_t* out, Chunk* chunk, Py_ssize_t c, real like) noexcept nogil:
    cdef const real* distances = <const real*>chunk.distances
    cdef Py_ssize_t size = tile_rows(like), t, j, v
    cdef int32_t labels[MAX_TILE_ROWS]
    cdef Vec[real] nearest[TILE_VECS]
    cdef Index[real] best[TILE_VECS]
    cdef Vec[real] distance
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            nearest[v] = load(distances + get_offset(t, 0, v, c, like))
            best[v] = splat_index(0, like)
        for j in range(1, c):
            for v in range(TILE_VECS):
                distance = load(distances + get_offset(t, j, v, c, like))
                best[v] = where_index(less(distance, nearest[v]), splat_index(j, like), best[v])
                nearest[v] = minimum(distance, nearest[v])
        for v in range(TILE_VECS):
            store_index(&labels[0] + get_offset(0, 0, v, 1, like), best[v])
        for v in range(min(size, chunk.count - t * size)):
            out[t * size + v] = labels[v]


cdef inline real* normalize_affinities(
    Chunk* chunk, const real* affinities, Py_ssize_t c
) noexcept nogil:
    """Return the memberships, in `chunk.affinities`. The ratios and affinity sums are preserved."""
    cdef real like = 0
    cdef const real* sums = <const real*>chunk.affinity_sums
    cdef real* memberships = <real*>chunk.affinities
    cdef Py_ssize_t t, j, v, index
    cdef Vec[real] factor
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            factor = splat(<real>1) / load(sums + get_offset(t, 0, v, 1, like))
            for j in range(c):
                index = get_offset(t, j, v, c, like)
                store(memberships + index, load(affinities + index) * factor)
    return memberships


cdef inline double accumulate_change(
    double accumulated, const Chunk* chunk, const real* old, const real* new, Py_ssize_t c,
    bint squared,
) noexcept nogil:
    """Update `accumulated` with the sum of squared differences if `squared`, else the largest one.

    The chunk's weights must be 0 or 1. If `old` is NULL, it is taken as all zero.
    """
    cdef real like = 0
    cdef Py_ssize_t t, j, v, index
    cdef Vec[real] total = splat(like), largest = splat(like), mask, change
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            mask = load(<const real*>chunk.weights + get_offset(t, 0, v, 1, like))
            for j in range(c):
                index = get_offset(t, j, v, c, like)
                change = (load(new + index) - (load(old + index) if old else splat(like))) * mask
                total = multiply_add(change, change, total)
                largest = maximum(largest, absolute(change))
    if squared:
        return accumulated + sum_lanes(total)
    return max(accumulated, <double>max_lanes(largest))
