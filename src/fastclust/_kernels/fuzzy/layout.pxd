# The size and buffers of a chunk, and conversion between its tiles and the caller's arrays.
from libc.math cimport sqrt
from libc.string cimport memset

from fastclust._kernels.core.rows cimport RowView, Rows
from fastclust._kernels.core.tile cimport allocate, load_tile, tile_bytes, tile_rows
from fastclust._kernels.core.vec cimport BYTES, real, round_up
from fastclust._kernels.fuzzy.chunk cimport EUCLIDEAN, ROWS, SPARSE, Chunk, Model

ctypedef fused output_real:
    float
    double

# A float array of shape (n_rows, n_clusters). Strides are in elements.
cdef struct OutputMatrix:
    void* values  # NULL if the output is not requested
    Py_ssize_t row_stride, column_stride
    bint is_float32

# The rows of a pass.
cdef struct RowRange:
    const RowView* rows
    Py_ssize_t start, stop
    const double* weights  # or NULL

cdef enum:
    N_BUFFERS = 13
    L1_BYTES = 24576  # the budgets of a chunk in the first two cache levels
    L2_BYTES = 262144
    MAX_CHUNK_ROWS = 512


cdef inline RowRange make_row_range(
    Rows rows, Py_ssize_t start, Py_ssize_t stop, const double[::1] weights
):
    cdef RowRange extent = RowRange(&rows.view, start, stop, NULL)
    if weights is not None and start < stop:
        extent.weights = &weights[0]
    return extent


cdef inline const RowView* get_view(Rows rows) noexcept:
    return <RowView*>NULL if rows is None else &rows.view


cdef inline OutputMatrix make_output(array):
    cdef float[:, :] floats
    cdef double[:, :] doubles
    if array is None:
        return OutputMatrix(NULL, 0, 0, False)
    if array.itemsize == 4:
        floats = array
        return OutputMatrix(&floats[0, 0], floats.strides[0] // 4, floats.strides[1] // 4, True)
    doubles = array
    return OutputMatrix(&doubles[0, 0], doubles.strides[0] // 8, doubles.strides[1] // 8, False)


cdef inline Py_ssize_t count_dense_features(const Model* model) noexcept nogil:
    return 0 if model.implementation == SPARSE else model.n_features


cdef inline Py_ssize_t choose_chunk_capacity(
    const Model* model, Py_ssize_t n_rows, real like
) noexcept nogil:
    """Return a row count that fits in the L1 cache, but amortizes adding the sums to the table."""
    cdef Py_ssize_t n_dense = count_dense_features(model)
    cdef Py_ssize_t row_bytes = (2 * model.n_clusters + n_dense) * sizeof(real)
    cdef Py_ssize_t min_rows = 16 * (BYTES // sizeof(real))
    cdef Py_ssize_t rows = min(L1_BYTES // row_bytes, <Py_ssize_t>MAX_CHUNK_ROWS)
    rows = max(rows, min(min_rows, L2_BYTES // row_bytes))
    # With many clusters, rereading the rows costs less than updating the whole table.
    cdef Py_ssize_t c = model.n_clusters
    if n_dense:
        rows = max(rows, min(2 * c, 128, L2_BYTES // 2 // (c * <Py_ssize_t>sizeof(real))))
    return round_up(max(min(rows, n_rows), 1), tile_rows(like))


cdef inline void* allocate_chunk(
    Chunk* chunk, const Model* model, Py_ssize_t start, Py_ssize_t stop, real like
) except NULL nogil:
    """Allocate buffers for rows `start` to `stop`, in one block that the caller must release()."""
    chunk.capacity = choose_chunk_capacity(model, stop - start, like)
    chunk.first, chunk.count = start, 0
    cdef Py_ssize_t c = model.n_clusters, n_features = count_dense_features(model)
    cdef Py_ssize_t column = chunk.capacity * sizeof(real), total = 0, i
    chunk.keeps_tiles = model.implementation != ROWS
    cdef Py_ssize_t tiles = column * n_features if chunk.keeps_tiles else tile_bytes(n_features)
    cdef Py_ssize_t scratch = 0 if model.norm == EUCLIDEAN else tiles
    cdef Py_ssize_t sparse_size = model.padded_clusters + model.n_features - n_features
    cdef void** buffers[N_BUFFERS]
    cdef Py_ssize_t sizes[N_BUFFERS]
    buffers[:] = [
        &chunk.tiles, &chunk.distances, &chunk.ratios, &chunk.affinities, &chunk.nearest,
        &chunk.affinity_sums, &chunk.row_factors, &chunk.weights, &chunk.copied_rows,
        &chunk.scratch_tiles[0], &chunk.scratch_tiles[1], <void**>&chunk.sparse_scratch,
        &chunk.previous,
    ]
    sizes[:] = [
        tiles, column * c, column * c, column * c, column,
        column, column, column, column * n_features,
        scratch, scratch, sparse_size * 8, column * c,
    ]
    # Transposes and powers overrun their buffers by less than this.
    cdef Py_ssize_t padding = tile_bytes(0)
    for i in range(N_BUFFERS):
        sizes[i] = round_up(sizes[i], 64) + padding
        total += sizes[i]
    cdef char* block = <char*>allocate(total)
    total = 0
    for i in range(N_BUFFERS):
        buffers[i][0] = block + total
        total += sizes[i]
        memset(block + total - padding, 0, padding)
    chunk.membership_weights = chunk.ratios
    return block


cdef inline bint advance_chunk(Chunk* chunk, Py_ssize_t stop, real like) noexcept nogil:
    """Move `chunk` to the next rows before `stop`. Return False if there are none."""
    chunk.first += chunk.count
    chunk.count = min(chunk.capacity, stop - chunk.first)
    chunk.n_tiles = (chunk.count + tile_rows(like) - 1) // tile_rows(like)
    return chunk.count > 0


cdef inline void load_weights(
    real* out, const Chunk* chunk, const double* weights, double scale
) noexcept nogil:
    """Write the chunk's `weights` times `scale` to `out`. Padding lanes get a weight of 0."""
    cdef Py_ssize_t r
    if weights == NULL:
        for r in range(chunk.count):
            out[r] = 1
    else:
        for r in range(chunk.count):
            out[r] = <real>(weights[chunk.first + r] * scale)
    for r in range(chunk.count, chunk.n_tiles * tile_rows(<real>0)):
        out[r] = 0


cdef inline void load_tiles(
    real* values, const Chunk* chunk, const RowView* matrix, Py_ssize_t first
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(<real>0), t
    for t in range(chunk.n_tiles):
        load_tile(
            values + t * size * matrix.n_features, matrix, NULL, first + t * size,
            min(size, chunk.count - t * size),
        )


cdef inline void take_roots(real* values, Py_ssize_t count, double scale) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = <real>(sqrt(values[i]) * scale)


cdef inline void store_tiles(
    output_real* out, Py_ssize_t row_stride, Py_ssize_t column_stride, const real* values,
    Py_ssize_t count,
    Py_ssize_t c,
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(<real>0), r, j, t
    cdef const real* source
    if row_stride == 1:
        for j in range(c):
            for t in range((count + size - 1) // size):
                source = values + (t * c + j) * size
                for r in range(min(size, count - t * size)):
                    out[j * column_stride + t * size + r] = <output_real>source[r]
        return
    for r in range(count):
        source = values + r // size * c * size + r % size
        for j in range(c):
            out[r * row_stride + j * column_stride] = <output_real>source[j * size]


cdef inline void store_chunk(
    const OutputMatrix* target, const Chunk* chunk, const real* values, Py_ssize_t c
) noexcept nogil:
    cdef Py_ssize_t row_stride = target.row_stride, first = chunk.first * row_stride
    if target.is_float32:
        store_tiles(
            <float*>target.values + first, row_stride, target.column_stride, values, chunk.count, c
        )
    else:
        store_tiles(
            <double*>target.values + first, row_stride, target.column_stride, values, chunk.count, c
        )
