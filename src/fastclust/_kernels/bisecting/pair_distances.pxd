# A row's squared distances to a pair of centers that are contiguous in memory. The row goes right
# if the second distance is smaller, both in a fit and in a prediction.
from fastclust._kernels.core.csr cimport sparse_offsets, squared_length
from fastclust._kernels.core.rows cimport (
    RowView, entry_column, entry_value, fetch_row, first_entry, row_scale,
)
from fastclust._kernels.core.tile cimport SQUARED_DIFFERENCE, add_term
from fastclust._kernels.core.vec cimport BYTES, Vec, load, real, splat, sum_lanes

cdef struct Distances:
    double left, right

cdef struct CenterSummary:  # of one center, for the sparse kernel
    double square, n_nonzero


cdef inline Distances compute_dense_distances(
    const real* row, const real* pair, Py_ssize_t n_features
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), f = 0
    cdef const real* other = pair + n_features
    cdef Vec[real] lefts[2]
    cdef Vec[real] rights[2]
    cdef real left = 0, right = 0
    cdef int v
    if n_features >= lanes:
        lefts[0] = lefts[1] = rights[0] = rights[1] = splat(<real>0)
        while f + 2 * lanes <= n_features:
            for v in range(2):
                lefts[v] = add_term(lefts[v], load(row + f), load(pair + f), SQUARED_DIFFERENCE)
                rights[v] = add_term(rights[v], load(row + f), load(other + f), SQUARED_DIFFERENCE)
                f += lanes
        if f + lanes <= n_features:
            lefts[0] = add_term(lefts[0], load(row + f), load(pair + f), SQUARED_DIFFERENCE)
            rights[0] = add_term(rights[0], load(row + f), load(other + f), SQUARED_DIFFERENCE)
            f += lanes
        left, right = sum_lanes(lefts[0] + lefts[1]), sum_lanes(rights[0] + rights[1])
    while f < n_features:
        left += (row[f] - pair[f]) * (row[f] - pair[f])
        right += (row[f] - other[f]) * (row[f] - other[f])
        f += 1
    return Distances(left, right)


cdef inline CenterSummary summarize_center(
    const real* center, Py_ssize_t n_features
) noexcept nogil:
    cdef Py_ssize_t f, n_nonzero = 0
    for f in range(n_features):
        n_nonzero += center[f] != 0
    return CenterSummary(squared_length(center, n_features), n_nonzero)


cdef inline Distances compute_sparse_distances(
    real* buffer, const RowView* rows, Py_ssize_t row, const real* pair,
    const CenterSummary* summaries,
) noexcept nogil:
    """Compute |c|² + x·(x - 2c), or the direct formula where that cancels for both centers."""
    cdef double offsets[2]
    sparse_offsets(&offsets[0], 2, rows, row, pair)
    cdef double left = max(offsets[0] + summaries[0].square, 0.0)
    cdef double right = max(offsets[1] + summaries[1].square, 0.0)
    if left + right < 1e-6 * (summaries[0].square + summaries[1].square):
        return compute_direct_distances(buffer, rows, row, pair, summaries)
    return Distances(left, right)


cdef inline Distances compute_direct_distances(
    real* buffer, const RowView* rows, Py_ssize_t row, const real* pair,
    const CenterSummary* summaries,
) noexcept nogil:
    """Apply the direct formula. `row` is densified only if a center has nonzeros outside its
    own."""
    cdef double value, left = 0, right = 0, scale = row_scale(rows, row)
    cdef const real* other = pair + rows.n_features
    cdef Py_ssize_t entry, f, covered = 0
    for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
        f, value = entry_column(rows, entry), <real>(entry_value(rows, entry) * scale)
        left += (value - pair[f]) * (value - pair[f])
        right += (value - other[f]) * (value - other[f])
        covered += (pair[f] != 0) + (other[f] != 0)
    if covered == summaries[0].n_nonzero + summaries[1].n_nonzero:
        return Distances(left, right)
    return compute_dense_distances(fetch_row(buffer, rows, row), pair, rows.n_features)
