# Per-cluster sums of the membership weights and of the weighted rows. A chunk's sums are computed
# in the pass's float type and then added to the cluster's row of a float64 table.
from libc.math cimport exp2

from fastclust._kernels.core.powers cimport take_exp2
from fastclust._kernels.core.tile cimport MAX_LANES, tile_rows
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, load, max_lanes, multiply_add, real, splat, store, sum_lanes,
)
from fastclust._kernels.fuzzy.chunk cimport Chunk, Model
from fastclust._kernels.fuzzy.distances cimport subtract_point
from fastclust._kernels.fuzzy.membership cimport get_offset, find_cluster_maximum, clamp_distance

# The columns of the table. Values after LOG_SCALE are in units of 2 ** LOG_SCALE.
cdef enum Column:
    LOG_SCALE
    TOTAL_WEIGHT
    SUMS  # one per feature, then the scatter matrix's lower triangle if the norm is ADAPTIVE

cdef struct SumTable:
    double* data
    Py_ssize_t stride
    bint log_domain  # whether weights are computed as logarithms; if not, LOG_SCALE stays 0
    double* by_feature  # CSR rows are summed here first, with lanes over clusters; else NULL

# out[j * stride + f] += the sum over a chunk's rows of left[row, j] * right[row, f].
cdef struct Product:
    double* out
    Py_ssize_t stride
    const void* left  # a sequence of tiles
    Py_ssize_t n_left
    const void* right
    Py_ssize_t n_features
    bint lower  # whether elements with f > j may be skipped

cdef enum:
    MAX_LEFT = 4
    MAX_RIGHT = 3


cdef inline void add_total_weights(
    SumTable* table, Chunk* chunk, Py_ssize_t c, real like
) noexcept nogil:
    cdef const real* weights = <const real*>chunk.membership_weights
    cdef Py_ssize_t t, j, v
    cdef Vec[real] total, tile_sum
    for j in range(c):
        total = splat(like)
        for t in range(chunk.n_tiles):
            tile_sum = load(weights + get_offset(t, j, 0, c, like))
            for v in range(1, TILE_VECS):
                tile_sum = tile_sum + load(weights + get_offset(t, j, v, c, like))
            total = total + tile_sum
        table.data[j * table.stride + <Py_ssize_t>TOTAL_WEIGHT] += sum_lanes(total)


cdef inline double compute_cluster_objective(
    const Chunk* chunk, Py_ssize_t j, Py_ssize_t c, real like
) noexcept nogil:
    """Return the chunk's contribution to the objective for cluster `j`."""
    cdef const real* weights = <const real*>chunk.membership_weights
    cdef Py_ssize_t t, v, index
    cdef Vec[real] total = splat(like), distance
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            index = get_offset(t, j, v, c, like)
            distance = clamp_distance(load(<const real*>chunk.distances + index))
            total = multiply_add(load(weights + index), distance, total)
    return sum_lanes(total)


cdef inline double exponentiate_weights(
    SumTable* table, Chunk* chunk, const Model* model, real like
) noexcept nogil:
    """Convert log weights to weights relative to each cluster's running maximum, rescaling
    `table` to match. Return the chunk's objective."""
    cdef Py_ssize_t c = model.n_clusters, t, j, v, index
    cdef real* weights = <real*>chunk.membership_weights
    cdef double* sums
    cdef double log_max, rescale, objective = 0
    for j in range(c):
        sums = table.data + j * table.stride
        log_max = max_lanes(find_cluster_maximum(weights, chunk.n_tiles, j, c))
        if log_max > sums[<int>LOG_SCALE]:
            rescale, sums[<int>LOG_SCALE] = exp2(sums[<int>LOG_SCALE] - log_max), log_max
            for index in range(TOTAL_WEIGHT, table.stride):
                sums[index] *= rescale
            if table.by_feature != NULL:
                for index in range(model.n_features):
                    table.by_feature[index * model.padded_clusters + j] *= rescale
        for t in range(chunk.n_tiles):
            for v in range(TILE_VECS):
                index = get_offset(t, j, v, c, like)
                store(weights + index, load(weights + index) - splat(<real>sums[<int>LOG_SCALE]))
    take_exp2(weights, weights, <real>1, chunk.n_tiles * tile_rows(like) * c)
    for j in range(c):
        sums = table.data + j * table.stride
        objective += compute_cluster_objective(chunk, j, c, like) * exp2(sums[<int>LOG_SCALE])
    return objective


# The next two functions write a block of a Product to `products`: `n_left` rows of `n_right`
# scalars or vectors.

cdef inline void multiply_tiles(
    real* products, const Chunk* chunk, const real* left, Py_ssize_t c, const real* right,
    Py_ssize_t n_features, int n_left, int n_right,
) noexcept nogil:
    """Multiply with lanes over rows, for narrow rows. `right` is a sequence of tiles."""
    cdef real like = 0
    cdef Py_ssize_t t, v, j, f
    cdef Vec[real] sums[MAX_LEFT * MAX_RIGHT]
    for j in range(n_left * n_right):
        sums[j] = splat(like)
    for t in range(chunk.n_tiles):
        for v in range(TILE_VECS):
            for j in range(n_left):
                for f in range(n_right):
                    sums[j * n_right + f] = multiply_add(
                        load(left + get_offset(t, j, v, c, like)),
                        load(right + get_offset(t, f, v, n_features, like)), sums[j * n_right + f],
                    )
    for j in range(n_left):
        for f in range(n_right):
            products[j * n_right + f] = sum_lanes(sums[j * n_right + f])


cdef inline void multiply_rows(
    real* products, const Chunk* chunk, const real* left, Py_ssize_t c, const real* right,
    int n_left, int n_right,
) noexcept nogil:
    """Multiply with lanes over features. `right` is row-major, with the stride of `chunk.rows`."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), size = tile_rows(<real>0), t, r, j, f
    cdef Py_ssize_t step = chunk.rows.row_stride // <Py_ssize_t>sizeof(real)
    cdef Vec[real] sums[MAX_LEFT * MAX_RIGHT]
    cdef Vec[real] values[MAX_RIGHT]
    cdef Vec[real] weight
    for j in range(n_left * n_right):
        sums[j] = splat(<real>0)
    for t in range(chunk.n_tiles):
        for r in range(min(size, chunk.count - t * size)):
            for f in range(n_right):
                values[f] = load(right + f * lanes)
            for j in range(n_left):
                weight = splat(<real>left[j * size + r])
                for f in range(n_right):
                    sums[j * n_right + f] = multiply_add(weight, values[f], sums[j * n_right + f])
            right += step
        left += c * size
    for j in range(n_left):
        for f in range(n_right):
            store(products + (j * n_right + f) * lanes, sums[j * n_right + f])


cdef inline int add_block(
    const Product* product, const Chunk* chunk, Py_ssize_t j, Py_ssize_t done, int n_left,
    int n_right, bint is_tiled, real like,
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(like), c = product.n_left, i, f
    cdef Py_ssize_t count = n_right * (1 if is_tiled else BYTES // sizeof(real))
    # The last block overlaps the one before it instead of reading past the row.
    cdef Py_ssize_t first = min(done, product.n_features - count)
    cdef const real* left = <const real*>product.left + j * size
    cdef const real* right = <const real*>product.right + first * (size if is_tiled else 1)
    cdef double* out = product.out + j * product.stride + first
    cdef real products[MAX_LEFT * MAX_RIGHT * MAX_LANES]
    if is_tiled:
        multiply_tiles(&products[0], chunk, left, c, right, product.n_features, n_left, n_right)
    else:
        multiply_rows(&products[0], chunk, left, c, right, n_left, n_right)
    for i in range(n_left):
        for f in range(done - first):
            products[i * count + f] = 0
        for f in range(count):
            out[i * product.stride + f] += products[i * count + f]
    return n_left


cdef inline int add_columns(
    const Product* product, const Chunk* chunk, Py_ssize_t done, int n_right, bint is_tiled,
    real like,
) noexcept nogil:
    cdef Py_ssize_t j = done if product.lower else 0, n_remaining
    while j < product.n_left:
        n_remaining = product.n_left - j
        if n_remaining >= 4 and n_remaining != 5:
            j += add_block(product, chunk, j, done, 4, n_right, is_tiled, like)
        elif n_remaining >= 3:
            j += add_block(product, chunk, j, done, 3, n_right, is_tiled, like)
        elif n_remaining == 2:
            j += add_block(product, chunk, j, done, 2, n_right, is_tiled, like)
        else:
            j += add_block(product, chunk, j, done, 1, n_right, is_tiled, like)
    return n_right


cdef inline void add_product(
    const Product* product, const Chunk* chunk, bint is_tiled, real like
) noexcept nogil:
    cdef Py_ssize_t step = 1 if is_tiled else BYTES // sizeof(real), done = 0, n_steps
    while done < product.n_features:
        n_steps = (product.n_features - done + step - 1) // step
        if n_steps >= 3 and n_steps != 4 and product.n_features >= 3 * step:
            done += step * add_columns(product, chunk, done, 3, is_tiled, like)
        elif n_steps >= 2:
            done += step * add_columns(product, chunk, done, 2, is_tiled, like)
        else:
            done += step * add_columns(product, chunk, done, 1, is_tiled, like)


cdef inline void compute_weighted_offsets(
    Chunk* chunk, const Model* model, Py_ssize_t cluster
) noexcept nogil:
    """Write the rows minus a center to `chunk.scratch_tiles[0]`, and those offsets times the
    membership weights of `cluster` to `chunk.scratch_tiles[1]`."""
    cdef double like = 0
    cdef Py_ssize_t n_features = model.n_features, t, f, v, index
    cdef const double* center = <const double*>model.centers + cluster * n_features
    cdef double* offsets = <double*>chunk.scratch_tiles[0]
    cdef const double* weights = <const double*>chunk.membership_weights
    cdef Vec[double] weight
    for t in range(chunk.n_tiles):
        index = get_offset(t, 0, 0, n_features, like)
        subtract_point(offsets + index, <const double*>chunk.tiles + index, center, n_features)
        for v in range(TILE_VECS):
            weight = load(weights + get_offset(t, cluster, v, model.n_clusters, like))
            for f in range(n_features):
                index = get_offset(t, f, v, n_features, like)
                store(<double*>chunk.scratch_tiles[1] + index, load(offsets + index) * weight)
