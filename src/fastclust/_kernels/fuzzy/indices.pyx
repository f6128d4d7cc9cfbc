"""One pass that validates a membership matrix and sums the terms of its validity indices."""

from fastclust._kernels.core.powers cimport take_log2
from fastclust._kernels.core.rows cimport RowView, Rows
from fastclust._kernels.core.tile cimport allocate, load_tile, release, tile_bytes, tile_rows
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Mask, Vec, count_from, less_equal, less_index, load, lowest_bit, mask_bits,
    max_lanes, maximum, minimum, multiply_add, real, splat, splat_index, sum_lanes, where,
)

cdef struct MembershipStatistics:
    Py_ssize_t invalid_row
    double max_value, squares, entropy


def summarize_memberships(
    Rows memberships, Py_ssize_t start, Py_ssize_t stop, double min_sum, double max_sum,
    bint with_entropy,
):
    """Return (invalid row, max u, Σ u², -Σ u log₂ u) for rows `start` to `stop` of `memberships`.

    The invalid row is the first with a negative or NaN value, or a sum outside [`min_sum`,
    `max_sum`], or else -1. The entropy is 0 unless `with_entropy` is set.
    """
    cdef MembershipStatistics result = MembershipStatistics(-1, 0, 0, 0)
    cdef bint is_float32 = memberships.dtype.itemsize == 4
    cdef const RowView* view = &memberships.view
    with nogil:
        if is_float32:
            summarize_rows(&result, view, start, stop, <float>min_sum, <float>max_sum, with_entropy)
        else:
            summarize_rows(&result, view, start, stop, min_sum, max_sum, with_entropy)
    return result.invalid_row, result.max_value, result.squares, result.entropy


cdef int summarize_rows(
    MembershipStatistics* result, const RowView* memberships, Py_ssize_t start, Py_ssize_t stop,
    real min_sum, real max_sum,
    bint with_entropy,
) except -1 nogil:
    cdef Py_ssize_t size = tile_rows(min_sum), lanes = BYTES // sizeof(real), v, j
    cdef Py_ssize_t c = memberships.n_features
    cdef real* tile = <real*>allocate(2 * tile_bytes(c) + tile_bytes(0))
    cdef real* logs = tile + tile_bytes(c) // sizeof(real)
    cdef Vec[real] zero = splat(<real>0), maxima = zero, u, total, minima, squares, entropy
    cdef Vec[real] min_log = splat(<real>-2000)  # makes 0 log 0 equal 0
    cdef Mask[real] in_range, is_valid
    cdef unsigned invalid_lanes
    while start < stop and result.invalid_row < 0:
        load_tile(tile, memberships, NULL, start, min(size, stop - start))
        if with_entropy:
            take_log2(logs, tile, c * size)
        squares = entropy = zero
        for v in range(TILE_VECS):
            in_range = less_index(
                count_from(v * lanes, min_sum), splat_index(min(size, stop - start), min_sum)
            )
            total = minima = zero
            for j in range(c):
                u = load(tile + j * size + v * lanes)
                total, minima, maxima = total + u, minimum(minima, u), maximum(maxima, u)
                u = where(in_range, u, zero)
                squares = multiply_add(u, u, squares)
                if with_entropy:
                    entropy = entropy - u * maximum(load(logs + j * size + v * lanes), min_log)
            is_valid = less_equal(splat(min_sum), total) & less_equal(total, splat(max_sum))
            invalid_lanes = mask_bits(~(is_valid & less_equal(zero, minima)))
            if invalid_lanes and result.invalid_row < 0:
                result.invalid_row = start + v * lanes + lowest_bit(invalid_lanes)
        result.squares += sum_lanes(squares)
        result.entropy += sum_lanes(entropy)
        start += size
    result.max_value = max_lanes(maxima)
    release(tile)
    return 0
