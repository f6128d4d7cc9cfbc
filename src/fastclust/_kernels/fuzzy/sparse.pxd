# Distances and sums for CSR rows, from their stored values alone. Lanes run over clusters.
from libc.string cimport memset

from fastclust._kernels.core.csr cimport sparse_dots
from fastclust._kernels.core.rows cimport (
    RowView, convert_rows, entry_column, entry_value, first_entry, row_scale,
)
from fastclust._kernels.core.tile cimport tile_rows
from fastclust._kernels.core.vec cimport BYTES, Vec, load, multiply_add, splat, store
from fastclust._kernels.fuzzy.chunk cimport DIAGONAL, Chunk, Model
from fastclust._kernels.fuzzy.sums cimport SumTable


cdef inline Py_ssize_t write_dots(
    double* out, const RowView* rows, Py_ssize_t row, const double* by_feature, Py_ssize_t stride,
    int n_vectors,
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // 8
    cdef int v
    cdef Vec[double] sums[4]
    sparse_dots(sums, n_vectors, rows, row, by_feature, stride)
    for v in range(n_vectors):
        store(out + v * lanes, sums[v])
    return n_vectors * lanes


cdef inline double get_feature_factor(const Model* model, Py_ssize_t feature) noexcept nogil:
    return model.factor[feature] if model.norm == DIAGONAL else 1


cdef inline double compute_direct_distance(
    double* values, const RowView* rows, Py_ssize_t row, const Model* model, Py_ssize_t cluster
) noexcept nogil:
    cdef const double* center = <const double*>model.centers + cluster * model.n_features
    cdef Py_ssize_t f
    cdef double total = 0
    convert_rows(values, 0, 1, rows, NULL, row, 1)
    for f in range(model.n_features):
        values[f] *= get_feature_factor(model, f)
    for f in range(model.n_features):
        total += (values[f] - center[f]) * (values[f] - center[f])
    return total


cdef inline void compute_sparse_distances(
    Chunk* chunk, const RowView* rows, const Model* model
) noexcept nogil:
    """Compute |x|² - 2 x·v + |v|², or the direct formula if that would lose over five digits."""
    cdef Py_ssize_t size = tile_rows(<double>0), c = model.n_clusters, r, row, j, entry
    cdef Py_ssize_t stride = model.padded_clusters, lanes = BYTES // 8
    cdef double* dots = chunk.sparse_scratch
    cdef double* out
    cdef double norm, value, distance
    for r in range(chunk.n_tiles * size):
        out = <double*>chunk.distances + r // size * c * size + r % size
        row, norm, j = chunk.first + min(r, chunk.count - 1), 0, 0
        for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
            value = entry_value(rows, entry) * row_scale(rows, row)
            value *= get_feature_factor(model, entry_column(rows, entry))
            norm += value * value
        while j < stride:
            if stride - j >= 4 * lanes:
                j += write_dots(dots + j, rows, row, model.by_feature + j, stride, 4)
            elif stride - j == 3 * lanes:
                j += write_dots(dots + j, rows, row, model.by_feature + j, stride, 3)
            elif stride - j == 2 * lanes:
                j += write_dots(dots + j, rows, row, model.by_feature + j, stride, 2)
            else:
                j += write_dots(dots + j, rows, row, model.by_feature + j, stride, 1)
        for j in range(c):
            distance = norm + model.squared_norms[j] - 2 * dots[j]
            if not distance >= 1e-5 * (norm + model.squared_norms[j]):
                distance = compute_direct_distance(dots + stride, rows, row, model, j)
            out[j * size] = distance


cdef inline void transpose_centers(Model* model) noexcept nogil:
    cdef Py_ssize_t stride = model.padded_clusters, j, f
    cdef double value
    memset(model.by_feature, 0, (model.n_features + 1) * stride * 8)
    for f in range(model.n_features):
        for j in range(model.n_clusters):
            value = (<const double*>model.centers)[j * model.n_features + f]
            model.by_feature[f * stride + j] = value * get_feature_factor(model, f)
            model.squared_norms[j] += value * value


cdef inline void add_sparse_rows(
    SumTable* table, Chunk* chunk, const RowView* rows, const Model* model
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(<double>0), c = model.n_clusters, r, row, j, entry
    cdef Py_ssize_t stride = model.padded_clusters, lanes = BYTES // 8
    cdef const double* chunk_weights = <const double*>chunk.membership_weights
    cdef double* row_weights = chunk.sparse_scratch
    cdef double* sums
    cdef Vec[double] value
    for r in range(chunk.count):
        row = chunk.first + r
        for j in range(c):
            row_weights[j] = chunk_weights[(r // size * c + j) * size + r % size]
        for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
            value = splat(entry_value(rows, entry) * row_scale(rows, row))
            sums = table.by_feature + entry_column(rows, entry) * stride
            j = 0
            while j < stride:
                store(sums + j, multiply_add(value, load(row_weights + j), load(sums + j)))
                j += lanes
