# A center is stored as a member row plus an offset. Its rounding error is then relative to the
# extent of the cluster, not to its distance from the origin.
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, load, multiply_add, splat, store, sum_lanes,
)


cdef inline double compute_center_distance(
    const double* row_a, const double* offset_a, const double* row_b, const double* offset_b,
    Py_ssize_t n_features,
) noexcept nogil:
    """Return the squared distance between two centers, each a row plus an offset."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), f = 0
    cdef Vec[double] sums = splat(<double>0), other_sums = sums, difference
    cdef double total = 0, remainder
    while f + lanes <= n_features:
        difference = (load(row_a + f) - load(row_b + f)) + (load(offset_a + f) - load(offset_b + f))
        sums, other_sums = multiply_add(difference, difference, other_sums), sums
        f += lanes
    while f < n_features:
        remainder = (row_a[f] - row_b[f]) + (offset_a[f] - offset_b[f])
        total += remainder * remainder
        f += 1
    return total + sum_lanes(sums + other_sums)


cdef inline void compute_center_distances(
    double* out, const double* row, const double* offset, const double* tiles,
    Py_ssize_t n_features,
) noexcept nogil:
    """Write the squared distances from one center to a tile of centers to `out`.

    For each feature, `tiles` holds the values of the rows and then those of the offsets.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(double), f, v
    cdef Vec[double] sums[TILE_VECS]
    cdef Vec[double] difference
    for v in range(TILE_VECS):
        sums[v] = splat(<double>0)
    for f in range(n_features):
        for v in range(TILE_VECS):
            difference = (splat(<double>row[f]) - load(tiles + v * lanes)) + (
                splat(<double>offset[f]) - load(tiles + (TILE_VECS + v) * lanes)
            )
            sums[v] = multiply_add(difference, difference, sums[v])
        tiles += 2 * TILE_VECS * lanes
    for v in range(TILE_VECS):
        store(out + v * lanes, sums[v])


cdef inline void move_center(
    double* out, const double* row_a, const double* offset_a, const double* row_b,
    const double* offset_b, Py_ssize_t n_features, double weight_b,
) noexcept nogil:
    """Write the offset from `row_a` to the center of the union of a and b to `out`."""
    cdef Py_ssize_t f
    for f in range(n_features):
        out[f] = offset_a[f] + weight_b * ((row_b[f] - row_a[f]) + (offset_b[f] - offset_a[f]))
