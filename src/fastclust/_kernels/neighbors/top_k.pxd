# Insertion into a top-k list: `k` distances in ascending order, with their ids.
#
# The `with_ties` forms order equal distances by id and stop early, which suits any k. The others
# are branch-free, which is faster for short lists; their order of ties follows the insertions.
from fastclust._kernels.core.vec cimport (
    Index, Mask, Vec, equal, less, mask_bits, maximum, minimum, real, where, where_index,
)


cdef inline void insert_sorted(
    double* distances, int* ids, Py_ssize_t k, double distance, int new_id
) noexcept nogil:
    """Insert `new_id` if `distance` is less than the last entry."""
    cdef Py_ssize_t j, index = k - 1
    cdef bint shifts
    if distance < distances[index]:
        # Scanning the whole list costs less than a mispredicted early exit.
        for j in range(k - 1, 0, -1):
            shifts = distance < distances[j - 1]
            distances[j], ids[j] = distances[j - shifts], ids[j - shifts]
            index -= shifts
        distances[index], ids[index] = distance, new_id


cdef inline void insert_in_lanes(
    Vec[double]* distances, Index[double]* ids, Py_ssize_t k, Vec[double] distance,
    Index[double] new_id,
) noexcept nogil:
    """Insert `new_id` into the list of each lane by compare-exchange, dropping the largest."""
    cdef Vec[double] old_distance
    cdef Index[double] old_id
    cdef Mask[double] closer
    cdef Py_ssize_t j
    for j in range(k):
        old_distance, old_id = distances[j], ids[j]
        closer = less(distance, old_distance)
        distances[j], ids[j] = minimum(distance, old_distance), where_index(closer, new_id, old_id)
        distance, new_id = maximum(distance, old_distance), where_index(closer, old_id, new_id)


cdef inline void insert_with_ties(
    real* distances, int* rows, Py_ssize_t k, real distance, int row
) noexcept nogil:
    """Insert `row` if it precedes the last entry. Equal distances are ordered by row index."""
    cdef Py_ssize_t index = k - 1
    if distance > distances[index] or (distance == distances[index] and row > rows[index]):
        return
    while index and (
        distance < distances[index - 1]
        or (distance == distances[index - 1] and row < rows[index - 1])
    ):
        distances[index], rows[index] = distances[index - 1], rows[index - 1]
        index -= 1
    distances[index], rows[index] = distance, row


cdef inline Mask[double] precedes(
    Vec[double] distance, Vec[double] row, Vec[double] other_distance, Vec[double] other_row
) noexcept nogil:
    return less(distance, other_distance) | (equal(distance, other_distance) & less(row, other_row))


cdef inline void insert_with_ties_in_lanes(
    Vec[double]* distances, Vec[double]* rows, Py_ssize_t k, Vec[double] distance, Vec[double] row
) noexcept nogil:
    """Apply `insert_with_ties` to the list of each lane. Row indices are stored as floats."""
    cdef Py_ssize_t index = k - 1
    cdef Mask[double] moves = precedes(distance, row, distances[index], rows[index]), passes
    while index and mask_bits(moves):
        passes = precedes(distance, row, distances[index - 1], rows[index - 1])
        distances[index] = maximum(distances[index - 1], minimum(distance, distances[index]))
        rows[index] = where(passes, rows[index - 1], where(moves, row, rows[index]))
        moves = passes
        index -= 1
    distances[index] = minimum(distance, distances[index])
    rows[index] = where(moves, row, rows[index])
