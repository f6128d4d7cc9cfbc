"""Nearest centers in few dimensions: rows are sorted into bounding boxes with few candidates each.

The filtering test of Kanungo et al., "An efficient k-means clustering algorithm" (2002), is applied
to branches of boxes and then to the boxes.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memset

import numpy as np

from fastclust._kernels.core.error_bounds cimport get_rounding_bound, get_underflow_bound
from fastclust._kernels.core.rows cimport RowView, Rows, fetch_row
from fastclust._kernels.core.tile cimport allocate, load_tile, release, tile_bytes, tile_rows
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Index, Vec, absolute, equal, equal_index, less, load, load_index, lowest_bit,
    mask_bits, max_lanes, maximum, min_lanes, minimum, multiply_add, real, round_up, splat,
    store_index,
)
from fastclust._kernels.kmeans.nearest cimport find_nearest_in_tile

cdef enum:
    MAX_FEATURES = 8
    LEAF = 64  # rows in a box
    BRANCH = 16  # boxes filtered together first
    DIGIT = 12  # bits that one pass of the radix sort orders; a key has two digits


cdef class BoxIndex:
    """Rows `start` to `stop`, copied into tiles in Morton order."""

    cdef Py_ssize_t start, n_rows, n_leaves, n_features
    cdef int[::1] order  # the row at each position, counted from `start`
    cdef int[::1] labels  # at each position
    cdef int[::1] sole_candidates  # a box's only candidate in the last pass, or -1
    cdef char[::1] tiles, corners

    def __init__(self, Rows rows, Py_ssize_t start, Py_ssize_t stop):
        self.start, self.n_rows, self.n_features = start, stop - start, rows.n_features
        self.n_leaves = round_up(self.n_rows, LEAF) // LEAF
        cdef Py_ssize_t row_bytes = self.n_features * rows.dtype.itemsize
        self.order = np.empty(self.n_leaves * LEAF, np.intc)
        self.labels = np.full(self.n_leaves * LEAF, -1, np.intc)
        self.sole_candidates = np.full(self.n_leaves, -1, np.intc)
        self.tiles = np.empty(
            self.n_leaves * LEAF * row_bytes + tile_bytes(self.n_features), np.int8
        )
        self.corners = np.empty(self.n_leaves * 2 * row_bytes, np.int8)

    def build(self, Rows rows, const real[::1] lowest, double extent):
        """Sort `rows` on a grid of side `extent` from `lowest` (n_features), clamping those
        outside."""
        cdef uint64_t* keyed = <uint64_t*>allocate(2 * self.n_rows * sizeof(uint64_t))
        cdef Py_ssize_t i
        with nogil:
            make_keys(keyed, &rows.view, self.start, self.n_rows, &lowest[0], extent)
            sort_by_digit(keyed + self.n_rows, keyed, self.n_rows, 32)
            sort_by_digit(keyed, keyed + self.n_rows, self.n_rows, 32 + DIGIT)
            for i in range(self.order.shape[0]):
                self.order[i] = <uint32_t>keyed[min(i, self.n_rows - 1)]
            fill_tiles(self, <real*>&self.tiles[0], <real*>&self.corners[0], &rows.view)
        release(keyed)

    def assign(self, const real[:, ::1] centers, int[::1] labels):
        """Update this range of `labels` (n_rows) in place for `centers` (k, n_features)."""
        cdef Py_ssize_t k = centers.shape[0], padded_k = round_up(k, 16)
        cdef real* columns = <real*>allocate(
            padded_k * (2 * self.n_features * sizeof(real) + 3 * sizeof(int))
        )
        with nogil:
            if self.n_features == 2:
                assign_boxes(self, &centers[0, 0], k, 2, columns, &labels[self.start])
            elif self.n_features == 3:
                assign_boxes(self, &centers[0, 0], k, 3, columns, &labels[self.start])
            else:
                assign_boxes(self, &centers[0, 0], k, self.n_features, columns, &labels[self.start])
        release(columns)


cdef void make_keys(
    uint64_t* keyed, const RowView* rows, Py_ssize_t start, Py_ssize_t count, const real* lowest,
    double extent,
) noexcept nogil:
    """Write to `keyed` each row's Morton code in the high 32 bits and its index in the low 32."""
    cdef int n_features = rows.n_features, bits = min(2 * DIGIT // n_features, <int>DIGIT), bit, f
    cdef uint32_t interleaved[1 << DIGIT]
    cdef real buffer[MAX_FEATURES]
    cdef real last = (1 << bits) - 1, cells_per_unit = last / extent, cell
    cdef const real* row
    cdef uint64_t key
    cdef Py_ssize_t i
    for i in range(1 << bits):
        interleaved[i] = 0
        for bit in range(bits):
            interleaved[i] |= (i >> bit & 1) << (bit * n_features)
    for i in range(count):
        row = fetch_row(&buffer[0], rows, start + i)
        key = 0
        for f in range(n_features):
            cell = (row[f] - lowest[f]) * cells_per_unit
            cell = cell if cell > 0 else 0
            key = key << 1 | interleaved[<int>(cell if cell < last else last)]
        keyed[i] = key << 32 | i


cdef void sort_by_digit(
    uint64_t* target, const uint64_t* source, Py_ssize_t count, int shift
) noexcept nogil:
    cdef uint32_t offsets[1 << DIGIT]
    cdef uint32_t total = 0, mask = (1 << DIGIT) - 1, digit
    cdef Py_ssize_t i
    memset(offsets, 0, sizeof(offsets))
    for i in range(count):
        offsets[source[i] >> shift & mask] += 1
    for i in range(1 << DIGIT):
        offsets[i], total = total, total + offsets[i]
    for i in range(count):
        digit = source[i] >> shift & mask
        target[offsets[digit]] = source[i]
        offsets[digit] += 1


cdef void fill_tiles(
    BoxIndex boxes, real* tiles, real* corners, const RowView* rows
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(<real>0), lanes = BYTES // sizeof(real)
    cdef Py_ssize_t n_features = boxes.n_features
    cdef Py_ssize_t row_indices[LEAF]
    cdef Py_ssize_t leaf, i, f
    cdef Vec[real] low, high, values
    for leaf in range(boxes.n_leaves):
        for i in range(LEAF):
            row_indices[i] = boxes.start + boxes.order[leaf * LEAF + i]
        for i in range(LEAF // size):
            load_tile(tiles + i * size * n_features, rows, row_indices, i * size, size)
        for f in range(n_features):
            low = high = load(tiles + f * size)
            for i in range(LEAF // lanes):
                values = load(
                    tiles + (i // TILE_VECS * n_features + f) * size + i % TILE_VECS * lanes
                )
                low, high = minimum(low, values), maximum(high, values)
            corners[f], corners[n_features + f] = min_lanes(low), max_lanes(high)
        tiles += LEAF * n_features
        corners += 2 * n_features


cdef inline void gather_columns(
    real* columns, Py_ssize_t padded_k, const real* centers, const int* ids, Py_ssize_t count,
    Py_ssize_t n_features,
) noexcept nogil:
    cdef Py_ssize_t j, f
    for j in range(round_up(count, BYTES // sizeof(real))):
        for f in range(n_features):
            columns[f * padded_k + j] = centers[ids[min(j, count - 1)] * n_features + f]


cdef inline Py_ssize_t filter_centers(
    int* survivors, const real* columns, Py_ssize_t padded_k, const int* ids, Py_ssize_t count,
    const real* box, Py_ssize_t n_features,
) noexcept nogil:
    """Write to `survivors` the `ids` of the centers that may be nearest to some point of `box` (low
    corner, then high corner); return their count."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), j = 0, f, reference_index = 0, n_survivors = 0
    cdef Vec[real] squares, center, max_offset, reference, to_low, to_high, zeros = splat(<real>0)
    cdef real min_square = INFINITY, block_min
    cdef unsigned bits
    # The reference center minimizes the distance to its farthest corner.
    while j < count:
        squares = zeros
        for f in range(n_features):
            center = load(columns + f * padded_k + j)
            to_low = center - splat(<real>box[f])
            to_high = center - splat(<real>box[n_features + f])
            max_offset = maximum(absolute(to_low), absolute(to_high))
            squares = multiply_add(max_offset, max_offset, squares)
        block_min = min_lanes(squares)
        if block_min < min_square:
            min_square = block_min
            reference_index = j + lowest_bit(mask_bits(equal(squares, splat(block_min))))
        j += lanes
    # A center is pruned if the reference is nearer, by more than the rounding error, even at the
    # corner that most favors that center.
    cdef real tolerance = (
        min_square * (8 * get_rounding_bound(n_features, <real>0))
        + get_underflow_bound(n_features, <real>0)
    )
    j = 0
    while j < count:
        squares = zeros
        for f in range(n_features):
            center = load(columns + f * padded_k + j)
            reference = splat(<real>columns[f * padded_k + reference_index])
            to_low = subtract_squares(center, reference, splat(<real>box[f]))
            to_high = subtract_squares(center, reference, splat(<real>box[n_features + f]))
            squares = squares + minimum(to_low, to_high)
        bits = mask_bits(~less(splat(tolerance), squares))
        if count - j < lanes:
            bits &= (1u << (count - j)) - 1
        while bits:
            survivors[n_survivors] = ids[j + lowest_bit(bits)]
            n_survivors += 1
            bits &= bits - 1
        j += lanes
    return n_survivors


cdef inline Vec[real] subtract_squares(
    Vec[real] center, Vec[real] reference, Vec[real] side
) noexcept nogil:
    return (center - side) * (center - side) - (reference - side) * (reference - side)


cdef inline void assign_boxes(
    BoxIndex boxes, const real* centers, Py_ssize_t k, Py_ssize_t n_features, real* all_columns,
    int* labels,
) noexcept nogil:
    cdef Py_ssize_t padded_k = round_up(k, 16), first = 0, last, leaf, f, n_branch, n_leaf
    cdef real* branch_columns = all_columns + padded_k * n_features
    cdef int* all_indices = <int*>(branch_columns + padded_k * n_features)
    cdef int* in_branch = all_indices + padded_k
    cdef int* in_leaf = in_branch + padded_k
    cdef const real* corners = <real*>&boxes.corners[0]
    cdef real box[2 * MAX_FEATURES]
    for f in range(k):
        all_indices[f] = f
    gather_columns(all_columns, padded_k, centers, all_indices, k, n_features)
    while first < boxes.n_leaves:
        last = min(first + BRANCH, boxes.n_leaves)
        for f in range(n_features):
            box[f], box[n_features + f] = INFINITY, -INFINITY
            for leaf in range(first, last):
                box[f] = min(box[f], corners[2 * leaf * n_features + f])
                box[n_features + f] = max(
                    box[n_features + f], corners[(2 * leaf + 1) * n_features + f]
                )
        n_branch = filter_centers(
            in_branch, all_columns, padded_k, all_indices, k, &box[0], n_features
        )
        gather_columns(branch_columns, padded_k, centers, in_branch, n_branch, n_features)
        for leaf in range(first, last):
            n_leaf, in_leaf[0] = 1, in_branch[0]
            if n_branch > 1:
                n_leaf = filter_centers(
                    in_leaf, branch_columns, padded_k, in_branch, n_branch,
                    corners + 2 * leaf * n_features, n_features,
                )
            if n_leaf > 1 or boxes.sole_candidates[leaf] != in_leaf[0]:
                boxes.sole_candidates[leaf] = in_leaf[0] if n_leaf == 1 else -1
                assign_leaf(boxes, leaf, centers, n_features, in_leaf, n_leaf, labels)
        first = last


cdef inline void assign_leaf(
    BoxIndex boxes, Py_ssize_t leaf, const real* centers, Py_ssize_t n_features,
    const int* candidates, Py_ssize_t count, int* labels,
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(<real>0), lanes = BYTES // sizeof(real), t, v, position
    cdef const real* tiles = <real*>&boxes.tiles[0] + leaf * LEAF * n_features
    cdef const int* order = &boxes.order[leaf * LEAF]
    cdef int* stored_labels = &boxes.labels[leaf * LEAF]
    cdef Index[real] nearest[TILE_VECS]
    cdef Vec[real] min_dist[TILE_VECS]
    cdef uint64_t changed = 0
    for t in range(LEAF // size):
        find_nearest_in_tile(
            nearest, min_dist, tiles + t * size * n_features, centers, n_features, candidates, count
        )
        for v in range(TILE_VECS):
            position = t * size + v * lanes
            changed |= <uint64_t>mask_bits(
                ~equal_index(nearest[v], load_index(stored_labels + position, <real>0))
            ) << position
            store_index(stored_labels + position, nearest[v])
    while changed:
        position = lowest_bit(changed)
        labels[order[position]] = stored_labels[position]
        changed &= changed - 1
