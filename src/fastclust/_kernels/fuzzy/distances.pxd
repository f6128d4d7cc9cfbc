# Squared distances from a chunk's dense rows to every center, by the direct formula. Memberships
# depend on every distance, so no distance can be pruned.
from fastclust._kernels.core.rows cimport RowView, convert_rows, is_direct
from fastclust._kernels.core.tile cimport (
    DOT, MAX_TILE_ROWS, SQUARED_DIFFERENCE, Term, add_term, load_tile, tile_rows,
)
from fastclust._kernels.core.transpose cimport transpose_block
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_POINTS, TILE_VECS, Vec, load, multiply_add, prefetch, real, splat, store,
)
from fastclust._kernels.fuzzy.chunk cimport ADAPTIVE, DIAGONAL, EUCLIDEAN, Chunk, Model

cdef enum:
    MAX_NARROW_FEATURES = 4


cdef inline void store_point_group(
    real* out, const real* tile, const real* points, int n_points, Py_ssize_t n_features,
    Py_ssize_t n_terms, Term term, const char* next_rows,
) noexcept nogil:
    """Write the tile product over the first `n_terms` features to `out`, for a constant `n_points`.

    Unlike the core's tile_product, it prefetches one tile of rows from `next_rows` inside the loop.
    Prefetching them before the loop is up to 1.4 times slower on wide rows with few centers.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(real), size = tile_rows(<real>0), f
    cdef int p, v
    cdef Vec[real] sums[TILE_POINTS * TILE_VECS]
    for p in range(n_points * TILE_VECS):
        sums[p] = splat(<real>0)
    for f in range(n_terms):
        for v in range((TILE_VECS * BYTES + 63) // 64):
            prefetch(next_rows + f * size * sizeof(real) + 64 * v)
        for p in range(n_points):
            for v in range(TILE_VECS):
                sums[p * TILE_VECS + v] = add_term(
                    sums[p * TILE_VECS + v], load(tile + f * size + v * lanes),
                    splat(<real>points[p * n_features + f]), term,
                )
    for p in range(n_points * TILE_VECS):
        store(out + p * lanes, sums[p])


cdef inline void store_tile_products(
    real* out, const real* tile, const real* points, Py_ssize_t n_points, Py_ssize_t d, Term term,
    const char* next_rows,
) noexcept nogil:
    """Write `term` for each row of `tile` and each of the `points` (n_points, d) to `out`.

    For DOT, `points` is a lower triangular matrix. `next_rows` is prefetched, unless it is NULL.
    """
    cdef Py_ssize_t done = 0, group, group_size, n_terms
    cdef Py_ssize_t n_groups = (n_points + TILE_POINTS - 1) // TILE_POINTS
    cdef Py_ssize_t min_size = n_points // n_groups, n_larger = n_points % n_groups
    cdef real* target
    cdef const real* source
    for group in range(n_groups):
        # Group sizes are balanced, because a small group is bound by the latency of its sums.
        group_size = min_size + (group < n_larger)
        target, source = out + done * tile_rows(<real>0), points + done * d
        n_terms = done + group_size if term == DOT else d
        if group or next_rows == NULL:
            next_rows = <const char*>tile  # already cached, so the prefetch has no effect
        if group_size == TILE_POINTS:
            store_point_group(target, tile, source, TILE_POINTS, d, n_terms, term, next_rows)
        elif group_size == 5:
            store_point_group(target, tile, source, 5, d, n_terms, term, next_rows)
        elif group_size == 4:
            store_point_group(target, tile, source, 4, d, n_terms, term, next_rows)
        elif group_size == 3:
            store_point_group(target, tile, source, 3, d, n_terms, term, next_rows)
        elif group_size == 2:
            store_point_group(target, tile, source, 2, d, n_terms, term, next_rows)
        else:
            store_point_group(target, tile, source, 1, d, n_terms, term, next_rows)
        done += group_size


cdef inline void subtract_point(
    real* out, const real* tile, const real* point, Py_ssize_t n_features
) noexcept nogil:
    cdef Py_ssize_t f, v, index
    for f in range(n_features):
        for v in range(TILE_VECS):
            index = (f * TILE_VECS + v) * (BYTES // sizeof(real))
            store(out + index, load(tile + index) - splat(<real>point[f]))


cdef inline void whiten_tile(double* out, const double* tile, const Model* model) noexcept nogil:
    """Write `tile` times the norm's factor to `out`. The centers use the same arithmetic, so a
    row equal to a center has a distance of exactly 0."""
    cdef Py_ssize_t size = tile_rows(<double>0), f, r
    if model.norm == DIAGONAL:
        for f in range(model.n_features):
            for r in range(size):
                out[f * size + r] = tile[f * size + r] * model.factor[f]
    else:
        store_tile_products(out, tile, model.factor, model.n_features, model.n_features, DOT, NULL)


cdef inline void compute_adaptive_distances(
    double* out, const double* tile, const Model* model, Chunk* chunk
) noexcept nogil:
    cdef Py_ssize_t n_features = model.n_features, size = tile_rows(<double>0), j, f, v
    cdef double* offsets = <double*>chunk.scratch_tiles[0]
    cdef double* whitened = <double*>chunk.scratch_tiles[1]
    cdef Vec[double] total, y
    for j in range(model.n_clusters):
        subtract_point(offsets, tile, <const double*>model.centers + j * n_features, n_features)
        store_tile_products(
            whitened, offsets, model.factor + j * n_features * n_features, n_features, n_features,
            DOT, NULL,
        )
        for v in range(TILE_VECS):
            total = splat(<double>0)
            for f in range(n_features):
                y = load(whitened + f * size + v * (BYTES // 8))
                total = multiply_add(y, y, total)
            store(out + j * size + v * (BYTES // 8), total)


cdef inline bint needs_copy(const RowView* rows, const Model* model, real like) noexcept nogil:
    return model.shifted or not is_direct(rows, like)


cdef inline bint has_contiguous_columns(const RowView* rows, real like) noexcept nogil:
    """Return True if the columns of `rows` are contiguous, unscaled and of the type of `like`."""
    cdef bint is_unscaled = rows.scale == 1 and rows.row_scales == NULL and rows.indptr == NULL
    cdef bint has_type = rows.code == b"f" if sizeof(real) == 4 else rows.code == b"d"
    return is_unscaled and has_type and rows.row_stride == sizeof(real)


cdef inline void view_rows(
    Chunk* chunk, const RowView* rows, const Model* model, real like
) noexcept nogil:
    """Point `chunk.rows` at contiguous rows minus the origin, copying them only if necessary."""
    cdef Py_ssize_t n_features = model.n_features, lanes = BYTES // sizeof(real), r, f
    cdef real* copy = <real*>chunk.copied_rows
    cdef const real* origin = <const real*>model.origin
    chunk.rows = rows[0]
    chunk.rows.n_padded = chunk.count  # these rows are at least a vector wide
    if not needs_copy(rows, model, like):
        chunk.rows.data += chunk.first * rows.row_stride
        return
    cdef const real* source = <const real*>(rows.data + chunk.first * rows.row_stride)
    cdef Py_ssize_t stride = rows.row_stride // <Py_ssize_t>sizeof(real)
    if not is_direct(rows, like):
        if has_contiguous_columns(rows, like):
            stride = rows.column_stride // <Py_ssize_t>sizeof(real)
            transpose_block(copy, n_features, source, stride, n_features, chunk.count)
        else:
            convert_rows(copy, n_features, 1, rows, NULL, chunk.first, chunk.count)
        source, stride = copy, n_features
    for r in range(chunk.count if model.shifted else 0):
        f = 0
        while f + lanes <= n_features:
            store(copy + r * n_features + f, load(source + r * stride + f) - load(origin + f))
            f += lanes
        for f in range(n_features - n_features % lanes, n_features):
            copy[r * n_features + f] = source[r * stride + f] - origin[f]
    chunk.rows.data, chunk.rows.direct_size = <const char*>copy, sizeof(real)
    chunk.rows.row_stride = n_features * sizeof(real)


cdef inline void compute_narrow_distances(
    Chunk* chunk, const RowView* rows, const Model* model, int n_features, real like
) noexcept nogil:
    """Compute the distances for full tiles of packed `rows`. With a constant `n_features`, the
    compiler transposes the rows with a few shuffles and keeps them in registers for all centers."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), size = tile_rows(like), c = model.n_clusters, j
    cdef const real* source = <const real*>rows.data + chunk.first * n_features
    cdef const real* centers = <const real*>model.centers
    cdef real* tile = <real*>chunk.tiles
    cdef real* out = <real*>chunk.distances
    cdef real unpacked[MAX_NARROW_FEATURES * MAX_TILE_ROWS]
    cdef Vec[real] columns[MAX_NARROW_FEATURES * TILE_VECS]
    cdef Vec[real] point[MAX_NARROW_FEATURES]
    cdef Vec[real] d2
    # Given a constant, the compiler would unroll the unpacking instead of vectorizing it.
    cdef Py_ssize_t opaque_size = chunk.count // chunk.n_tiles, r
    cdef int f, v
    for _ in range(chunk.n_tiles):
        for v in range((n_features * TILE_VECS * BYTES + 63) // 64):
            prefetch(<const char*>(source + chunk.count * n_features) + 64 * v)
        for r in range(opaque_size):
            for f in range(n_features):
                unpacked[f * size + r] = source[r * n_features + f]
        for v in range(n_features * TILE_VECS):
            columns[v] = load(&unpacked[0] + v * lanes)
            columns[v] = columns[v] - splat((<real*>model.origin)[v // TILE_VECS])
            store(tile + v * lanes, columns[v])
        for j in range(c):
            for f in range(n_features):
                point[f] = splat(<real>centers[j * n_features + f])
            for v in range(TILE_VECS):
                d2 = splat(<real>0)
                for f in range(n_features):
                    d2 = add_term(d2, columns[f * TILE_VECS + v], point[f], SQUARED_DIFFERENCE)
                store(out + j * size + v * lanes, d2)
        source, tile, out = source + size * n_features, tile + size * n_features, out + size * c


cdef inline bint try_narrow_distances(
    Chunk* chunk, const RowView* rows, const Model* model, real like
) noexcept nogil:
    """Compute the distances and return True, unless `rows` are unpacked or a tile is partial."""
    cdef Py_ssize_t n_features = model.n_features
    if not is_direct(rows, like):
        return False
    if rows.row_stride != n_features * <Py_ssize_t>sizeof(real) or chunk.count % tile_rows(like):
        return False
    if n_features == 1:
        compute_narrow_distances(chunk, rows, model, 1, like)
    elif n_features == 2:
        compute_narrow_distances(chunk, rows, model, 2, like)
    elif n_features == 3:
        compute_narrow_distances(chunk, rows, model, 3, like)
    elif n_features == MAX_NARROW_FEATURES:
        compute_narrow_distances(chunk, rows, model, MAX_NARROW_FEATURES, like)
    return n_features <= MAX_NARROW_FEATURES


cdef inline void compute_dense_distances(
    Chunk* chunk, const RowView* rows, const Model* model, real like
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(like), n_features = model.n_features, first = chunk.first, t
    cdef real* tile
    cdef real* out
    # Prefetch the next tile's rows, or the next chunk's if the whole chunk is read at once.
    cdef bint prefetches_chunk = chunk.keeps_tiles or needs_copy(rows, model, like)
    cdef Py_ssize_t prefetch_offset = chunk.count if prefetches_chunk else size
    cdef Py_ssize_t tile_stride = size * rows.row_stride
    cdef const char* next_rows = NULL
    if rows.indptr == NULL and rows.row_stride == n_features * rows.column_stride:
        next_rows = rows.data + (first + prefetch_offset) * rows.row_stride
    if not chunk.keeps_tiles:
        view_rows(chunk, rows, model, like)
        rows, first = &chunk.rows, 0
    for t in range(chunk.n_tiles):
        tile = <real*>chunk.tiles + (t * n_features * size if chunk.keeps_tiles else 0)
        out = <real*>chunk.distances + t * model.n_clusters * size
        load_tile(tile, rows, NULL, first + t * size, min(size, chunk.count - t * size))
        if chunk.keeps_tiles and model.shifted:
            subtract_point(tile, tile, <const real*>model.origin, n_features)
        if real is double:
            if model.norm == ADAPTIVE:
                compute_adaptive_distances(out, tile, model, chunk)
                continue
            if model.norm != EUCLIDEAN:
                whiten_tile(<double*>chunk.scratch_tiles[0], tile, model)
                tile = <double*>chunk.scratch_tiles[0]
        store_tile_products(
            out, tile, <const real*>model.centers, model.n_clusters, n_features, SQUARED_DIFFERENCE,
            next_rows,
        )
        if next_rows != NULL:
            next_rows += tile_stride
