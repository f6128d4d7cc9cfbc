"""Build a balanced k-d tree. Node j of level l holds rows (j n) >> l to ((j + 1) n) >> l.

Each level partitions the rows from one buffer into the other, without data-dependent branches.
"""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef struct BuildState:
    double* points[2]
    Py_ssize_t* order[2]
    double* keys[2]
    double* bounds
    Py_ssize_t n_rows, depth


cdef inline void compute_bounding_box(
    double* box, const double* points, Py_ssize_t count, Py_ssize_t n_features
) noexcept nogil:
    cdef Py_ssize_t i, f
    cdef double low, high, other_low, other_high
    for f in range(n_features):
        low = high = other_low = other_high = points[(count - 1) * n_features + f]
        for i in range(count // 2):
            low = min(low, points[2 * i * n_features + f])
            high = max(high, points[2 * i * n_features + f])
            other_low = min(other_low, points[(2 * i + 1) * n_features + f])
            other_high = max(other_high, points[(2 * i + 1) * n_features + f])
        box[f], box[n_features + f] = min(low, other_low), max(high, other_high)


cdef inline double quickselect(
    double* keys, double* scratch, Py_ssize_t count, Py_ssize_t* rank
) noexcept nogil:
    """Return the key of rank `rank[0]`, and set `rank[0]` to its rank among equal keys."""
    cdef uint64_t state = count
    cdef Py_ssize_t i, below, above
    cdef double pivot, key
    cdef double samples[3]
    while True:
        for i in range(3):
            state = state * 6364136223846793005ULL + 1442695040888963407ULL
            samples[i] = keys[(state >> 32) * <uint64_t>count >> 32]
        pivot = max(min(samples[0], samples[1]), min(max(samples[0], samples[1]), samples[2]))
        below = above = 0
        for i in range(count):
            key = keys[i]
            scratch[below] = keys[above] = key
            below += key < pivot
            above += key > pivot
        if rank[0] < below:
            keys, scratch, count = scratch, keys, below
        elif rank[0] >= count - above:
            rank[0] -= count - above
            count = above
        else:
            rank[0] -= below
            return pivot


cdef inline void split_node(
    const BuildState* state, Py_ssize_t level, Py_ssize_t index, Py_ssize_t n_features
) noexcept nogil:
    cdef Py_ssize_t first = index * state.n_rows >> level
    cdef Py_ssize_t count = ((index + 1) * state.n_rows >> level) - first
    cdef Py_ssize_t side = (state.depth - level) & 1, axis = 0, f, i, destination, goes_left, tied
    cdef const double* points = state.points[side] + first * n_features
    cdef double* box = state.bounds + ((<Py_ssize_t>1 << level) - 1 + index) * 2 * n_features
    compute_bounding_box(box, points, count, n_features)
    if level == state.depth:
        return
    for f in range(n_features):
        if box[n_features + f] - box[f] > box[n_features + axis] - box[axis]:
            axis = f
    cdef double* keys = state.keys[0] + first
    for i in range(count):
        keys[i] = points[i * n_features + axis]
    cdef Py_ssize_t left = 0, right = ((2 * index + 1) * state.n_rows >> level + 1) - first
    cdef Py_ssize_t rank = right
    cdef double median = quickselect(keys, state.keys[1] + first, count, &rank)
    cdef Py_ssize_t ties_left = rank
    cdef double* target_points = state.points[1 - side] + first * n_features
    cdef const Py_ssize_t* order = state.order[side] + first
    cdef Py_ssize_t* target_order = state.order[1 - side] + first
    for i in range(count):
        goes_left = points[i * n_features + axis] < median
        if ties_left:
            tied = points[i * n_features + axis] == median
            goes_left |= tied
            ties_left -= tied
        destination = right ^ ((left ^ right) & -goes_left)
        memcpy(
            target_points + destination * n_features, points + i * n_features,
            n_features * sizeof(double),
        )
        target_order[destination] = order[i]
        left += goes_left
        right += 1 - goes_left


cdef void split_subtree(
    const BuildState* state, Py_ssize_t level, Py_ssize_t index, Py_ssize_t last_level,
    Py_ssize_t n_features,
) noexcept nogil:
    # A constant n_features turns the memcpy of a row into a few moves.
    if n_features == 2:
        split_node(state, level, index, 2)
    elif n_features == 3:
        split_node(state, level, index, 3)
    else:
        split_node(state, level, index, n_features)
    if level < last_level:
        split_subtree(state, level + 1, 2 * index, last_level, n_features)
        split_subtree(state, level + 1, 2 * index + 1, last_level, n_features)


def split_nodes(
    points, order, double[:, ::1] keys, double[:, :, ::1] bounds, Py_ssize_t depth,
    Py_ssize_t level, Py_ssize_t last_level, Py_ssize_t index,
):
    """Bound and split node `index` of `level` and its descendants down to `last_level`.

    `points` (n, n_features) and `order` (n,) are pairs of buffers, all written; level l reads
    buffer (depth - l) % 2. `keys` (2, n) is scratch. `bounds` (n_nodes, 2, n_features) is written.
    """
    cdef BuildState state
    cdef double[:, ::1] rows
    cdef Py_ssize_t[::1] indices
    cdef int side
    for side in range(2):
        rows, indices = points[side], order[side]
        state.points[side], state.order[side] = &rows[0, 0], &indices[0]
        state.keys[side] = &keys[side, 0]
    state.bounds, state.n_rows, state.depth = &bounds[0, 0, 0], keys.shape[1], depth
    with nogil:
        split_subtree(&state, level, index, last_level, bounds.shape[2])
