# A tile holds tile_rows() rows transposed: feature f of row r is tile[f * tile_rows() + r].
# Lanes run over rows and points are broadcast, so no horizontal step is needed.
from libc.stdlib cimport free, malloc

from fastclust._kernels.core.rows cimport RowView, convert_rows, is_direct
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_POINTS, TILE_VECS, Vec, absolute, align_pointer, equal, load, maximum, multiply_add,
    pair_dot, real, splat, store, sum_lanes, transpose, where,
)

ctypedef fused element:
    float
    double
    int  # two 16-bit features to a lane; DOT only

cdef enum Term:
    DOT
    SQUARED_DIFFERENCE
    ABSOLUTE_DIFFERENCE
    LARGEST_DIFFERENCE
    UNEQUAL

cdef enum:
    MAX_LANES = 16
    MAX_TILE_ROWS = 64


cdef inline Py_ssize_t tile_rows(element like) noexcept nogil:
    return TILE_VECS * (BYTES // sizeof(element))


cdef inline void* allocate(size_t size) except NULL nogil:
    """Scratch memory that starts on a cache line. Free it with release()."""
    cdef void* block = malloc(size + 64 + sizeof(void*))
    if block == NULL:
        with gil:
            raise MemoryError()
    cdef void** start = <void**>align_pointer(<char*>block + sizeof(void*))
    (start - 1)[0] = block
    return start


cdef inline void release(void* scratch) noexcept nogil:
    free((<void**>scratch - 1)[0])


cdef inline size_t tile_bytes(Py_ssize_t n_features) noexcept nogil:
    """Return the size of a tile of either float type. Narrow rows are transposed as a square."""
    return max(n_features, <Py_ssize_t>MAX_LANES) * TILE_VECS * BYTES


cdef inline void transpose_rows(
    element* tile, const element** rows, Py_ssize_t n_features
) noexcept nogil:
    """Fill a tile from tile_rows() pointers. A whole vector must be readable behind each."""
    cdef Py_ssize_t lanes = BYTES // sizeof(element), v, r, f, feature
    cdef Vec[element] square[MAX_LANES]
    for v in range(TILE_VECS):
        f = 0
        while f < n_features:
            # The last square overlaps the one before it instead of reading past the row.
            feature = max(min(f, n_features - lanes), 0)
            for r in range(BYTES // sizeof(element)):
                square[r] = load(rows[v * lanes + r] + feature)
            transpose(&square[0])
            for r in range(BYTES // sizeof(element)):
                store(tile + ((feature + r) * TILE_VECS + v) * lanes, square[r])
            f += lanes


cdef inline void load_tile(
    real* tile, const RowView* rows, const Py_ssize_t* row_indices, Py_ssize_t first,
    Py_ssize_t count,
) noexcept nogil:
    """Fill a tile with `count` rows from `first` on, or with rows row_indices[first], ... if given.

    Spare lanes repeat the last row.
    """
    cdef Py_ssize_t size = tile_rows(<real>0), r, f, row
    cdef const real* starts[MAX_TILE_ROWS]
    cdef bint in_registers = is_direct(rows, <real>0)
    if in_registers and row_indices == NULL and count == size and first + size <= rows.n_padded:
        for r in range(size):
            starts[r] = <const real*>(rows.data + (first + r) * rows.row_stride)
    elif in_registers:
        for r in range(size):
            row = first + min(r, count - 1)
            if row_indices != NULL:
                row = row_indices[row]
            in_registers &= row < rows.n_padded
            starts[r] = <const real*>(rows.data + row * rows.row_stride)
    if in_registers:
        transpose_rows(tile, starts, rows.n_features)
        return
    convert_rows(tile, 1, size, rows, row_indices, first, count)
    if count < size:
        for f in range(rows.n_features):
            for r in range(count, size):
                tile[f * size + r] = tile[f * size + count - 1]


cdef inline Vec[element] add_term(
    Vec[element] total, Vec[element] a, Vec[element] b, Term term
) noexcept nogil:
    if element is int:
        return pair_dot(a, b, total)
    else:
        if term == DOT:
            return multiply_add(a, b, total)
        if term == SQUARED_DIFFERENCE:
            return multiply_add(a - b, a - b, total)
        if term == ABSOLUTE_DIFFERENCE:
            return total + absolute(a - b)
        if term == LARGEST_DIFFERENCE:
            return maximum(total, absolute(a - b))
        return total + where(equal(a, b), splat(<element>0), splat(<element>1))


cdef inline void panel_product(
    Vec[element]* totals, const element* panel, int n_vecs, const element** points, int n_points,
    Py_ssize_t n_features, Term term,
) noexcept nogil:
    """tile_product for a tile that is `n_vecs` (at most 4) vectors tall, with as many sums."""
    cdef Py_ssize_t lanes = BYTES // sizeof(element), f
    cdef int p, v
    cdef Vec[element] column[4]
    cdef Vec[element] sums[TILE_POINTS * TILE_VECS]
    cdef Vec[element] value
    for p in range(n_points):
        for v in range(n_vecs):
            sums[p * n_vecs + v] = splat(<element>0)
    for f in range(n_features):
        for v in range(n_vecs):
            column[v] = load(panel + (f * n_vecs + v) * lanes)
        for p in range(n_points):
            value = splat(<element>points[p][f])
            for v in range(n_vecs):
                sums[p * n_vecs + v] = add_term(sums[p * n_vecs + v], column[v], value, term)
    for p in range(n_points):
        for v in range(n_vecs):
            totals[p * n_vecs + v] = sums[p * n_vecs + v]


cdef inline void tile_product(
    Vec[element]* totals, const element* tile, const element** points, int n_points,
    Py_ssize_t n_features, Term term,
) noexcept nogil:
    """totals[p * TILE_VECS + v] = `term` summed over features, for point p and the tile's vector v.

    Pass constants for `n_points` (at most TILE_POINTS) and `term`, and a local array for `totals`:
    the loops then unroll and the sums stay in registers.
    """
    panel_product(totals, tile, TILE_VECS, points, n_points, n_features, term)


cdef inline real squared_distance(
    const real* a, const real* b, Py_ssize_t n_features
) noexcept nogil:
    """The direct formula for one pair, with lanes over features."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), f = 0
    cdef int v
    cdef Vec[real] sums[4]
    cdef real rest = 0
    for v in range(4):
        sums[v] = splat(<real>0)
    while f + 4 * lanes <= n_features:
        for v in range(4):
            sums[v] = add_term(sums[v], load(a + f), load(b + f), SQUARED_DIFFERENCE)
            f += lanes
    while f + lanes <= n_features:
        sums[0] = add_term(sums[0], load(a + f), load(b + f), SQUARED_DIFFERENCE)
        f += lanes
    while f < n_features:
        rest += (a[f] - b[f]) * (a[f] - b[f])
        f += 1
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3])) + rest
