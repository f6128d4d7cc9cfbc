"""The FasterPAM search for swaps of a medoid and another row that lower the loss."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from fastclust._kernels.core.tile cimport allocate, release
from fastclust._kernels.core.vec cimport (
    BYTES, Vec, less, load, load_as, lowest_bit, mask_bits, minimum, real, splat, sum_lanes,
)

# A smaller gain, relative to the sums it comes from, may be rounding error and cause a cycle.
cdef double MIN_RELATIVE_GAIN = 1e-11


cdef inline uint64_t compare_less(
    const real* row, const double* thresholds, Py_ssize_t count
) noexcept nogil:
    """Return a mask whose bit i is row[i] < thresholds[i], for at most 64 of `count` values."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), i
    cdef uint64_t bits = 0, mask
    if count >= 64:
        count = 64
    for i in range(64 // lanes):
        if (i + 1) * lanes > count:
            break
        mask = mask_bits(less(load_as(row + i * lanes, <double>0), load(thresholds + i * lanes)))
        bits |= mask << (i * lanes)
    for i in range(count - count % lanes, count):
        bits |= <uint64_t>(row[i] < thresholds[i]) << i
    return bits


def compute_losses(const real[:, ::1] rows, const double[::1] nearest, double[::1] out):
    """Write to `out` (m,) the loss after adding each of m candidates as a medoid.

    `rows` (m, n) holds their distances, and `nearest` (n,) those to the current medoids.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(double), n = rows.shape[1], r, i, v
    cdef Vec[double] sums[4]
    cdef Vec[double] distances
    with nogil:
        for r in range(rows.shape[0]):
            i = 0
            for v in range(4):
                sums[v] = splat(<double>0)
            while i + 4 * lanes <= n:
                for v in range(4):
                    distances = load_as(&rows[r, i], <double>0)
                    sums[v] = sums[v] + minimum(distances, load(&nearest[i]))
                    i += lanes
            out[r] = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]))
            for v in range(i, n):
                out[r] += min(<double>rows[r, v], nearest[v])


# The medoids, and each row's nearest and second nearest, as slots (indices into `medoids`).
cdef struct SearchState:
    Py_ssize_t n, k
    Py_ssize_t* medoids
    int32_t* first
    int32_t* second
    double* first_distances
    double* second_distances
    double* removal_losses  # the increase of the loss if each medoid were removed
    double loss


cdef inline void insert_medoid(
    SearchState state, const real* matrix, Py_ssize_t slot
) noexcept nogil:
    """Update each row's nearest two medoids with the medoid in `slot`."""
    cdef const real* row = matrix + state.medoids[slot] * state.n
    cdef Py_ssize_t start = 0, i
    cdef uint64_t bits
    cdef bint is_nearest
    while start < state.n:
        bits = compare_less(row + start, state.second_distances + start, state.n - start)
        while bits:
            i = start + lowest_bit(bits)
            bits &= bits - 1
            is_nearest = row[i] < state.first_distances[i]
            state.second[i] = state.first[i] if is_nearest else <int32_t>slot
            state.first[i] = <int32_t>slot if is_nearest else state.first[i]
            state.second_distances[i] = max(<double>row[i], state.first_distances[i])
            state.first_distances[i] = min(<double>row[i], state.first_distances[i])
        start += 64


cdef inline void remove_medoid(
    SearchState state, const real* matrix, Py_ssize_t slot
) noexcept nogil:
    """Recompute the nearest two medoids of the rows for which one of them is in `slot`."""
    cdef Py_ssize_t i, other, nearest_slot, best
    cdef double minimum_value, distance
    for i in range(state.n):
        if (state.first[i] != slot) & (state.second[i] != slot):
            continue
        if state.first[i] == slot:
            state.first[i], state.first_distances[i] = state.second[i], state.second_distances[i]
        nearest_slot, best, minimum_value = state.first[i], slot, INFINITY
        for other in range(state.k):
            distance = matrix[state.medoids[other] * state.n + i]
            if other == slot or other == nearest_slot:
                distance = INFINITY
            best = other if distance < minimum_value else best
            minimum_value = min(minimum_value, distance)
        state.second[i], state.second_distances[i] = best, minimum_value


cdef inline void update_losses(SearchState* state) noexcept nogil:
    cdef SearchState s = state[0]
    cdef Py_ssize_t i
    cdef double loss = 0
    memset(s.removal_losses, 0, s.k * sizeof(double))
    for i in range(s.n):
        loss += s.first_distances[i]
        s.removal_losses[s.first[i]] += s.second_distances[i] - s.first_distances[i]
    state.loss = loss


cdef inline Py_ssize_t find_best_swap(
    SearchState state, const real* row, double* changes
) noexcept nogil:
    """Return the slot to replace by the candidate with distances `row`, or -1 if no swap gains."""
    cdef Py_ssize_t start = 0, i, best = 0
    cdef uint64_t bits
    cdef double shared_change = 0, minimum_value = INFINITY, farther
    memcpy(changes, state.removal_losses, state.k * sizeof(double))
    while start < state.n:
        # Only rows for which the candidate would be first or second depend on it.
        bits = compare_less(row + start, state.second_distances + start, state.n - start)
        while bits:
            i = start + lowest_bit(bits)
            bits &= bits - 1
            farther = max(<double>row[i], state.first_distances[i])
            shared_change += row[i] - farther
            changes[state.first[i]] += farther - state.second_distances[i]
        start += 64
    for i in range(state.k):
        best = i if changes[i] < minimum_value else best
        minimum_value = min(minimum_value, changes[i])
    cdef double min_gain = MIN_RELATIVE_GAIN * (state.loss + state.removal_losses[best])
    return best if minimum_value + shared_change < -min_gain else -1


cdef Py_ssize_t scan_candidates(
    SearchState* state, const real* matrix, const Py_ssize_t* order, Py_ssize_t start,
    Py_ssize_t stop, bint should_swap,
) except -1 nogil:
    """Return one past the last step with an applied swap if `should_swap`, else one past the
    first step with an improving swap. Return 0 if there is none."""
    cdef double* changes = <double*>allocate(state.k * sizeof(double))
    cdef Py_ssize_t step, candidate, slot, next_step = 0
    for step in range(start, stop):
        candidate = order[step % state.n]
        slot = find_best_swap(state[0], matrix + candidate * state.n, changes)
        if slot < 0:
            continue
        next_step = step + 1
        if not should_swap:
            break
        remove_medoid(state[0], matrix, slot)
        state.medoids[slot] = candidate
        insert_medoid(state[0], matrix, slot)
        update_losses(state)
    release(changes)
    return next_step


@cython.final
cdef class SwapSearch:
    """A search over `matrix` (n, n), which holds finite distances and is C-contiguous.

    `medoids` (k,), with k ≥ 2, is updated in place. Step t tries the row `order[t % n]`.
    """

    cdef SearchState state
    cdef const float[:, ::1] floats
    cdef const double[:, ::1] doubles
    cdef bint is_float32
    cdef Py_ssize_t[::1] medoids
    cdef const Py_ssize_t[::1] order

    def __cinit__(self, matrix, Py_ssize_t[::1] medoids, const Py_ssize_t[::1] order):
        cdef Py_ssize_t n = order.shape[0], k = medoids.shape[0], i
        cdef SearchState* state = &self.state
        self.medoids, self.order, self.is_float32 = medoids, order, matrix.itemsize == 4
        if self.is_float32:
            self.floats = matrix
        else:
            self.doubles = matrix
        state.n, state.k, state.medoids = n, k, &medoids[0]
        state.first_distances = <double*>allocate((3 * n + k) * sizeof(double))
        state.second_distances = state.first_distances + n
        state.removal_losses = state.first_distances + 2 * n
        state.first = <int32_t*>(state.removal_losses + k)
        state.second = state.first + n
        with nogil:
            for i in range(n):
                state.first[i] = state.second[i] = 0
                state.first_distances[i] = state.second_distances[i] = INFINITY
            for i in range(k):
                if self.is_float32:
                    insert_medoid(state[0], &self.floats[0, 0], i)
                else:
                    insert_medoid(state[0], &self.doubles[0, 0], i)
            update_losses(state)

    def __dealloc__(self):
        if self.state.first_distances != NULL:
            release(self.state.first_distances)

    cdef Py_ssize_t scan_steps(self, Py_ssize_t start, Py_ssize_t stop, bint should_swap) except -1:
        cdef const Py_ssize_t* order = &self.order[0]
        with nogil:
            if self.is_float32:
                return scan_candidates(
                    &self.state, &self.floats[0, 0], order, start, stop, should_swap
                )
            return scan_candidates(
                &self.state, &self.doubles[0, 0], order, start, stop, should_swap
            )

    def apply_swaps(self, Py_ssize_t start, Py_ssize_t stop):
        """Apply each improving swap in steps `start` to `stop`. Return one past the last, or 0."""
        return self.scan_steps(start, stop, True)

    def find_first_swap(self, Py_ssize_t start, Py_ssize_t stop):
        """Return the first step from `start` to `stop` with an improving swap, or None.

        It does not modify the state, so threads may call it concurrently.
        """
        cdef Py_ssize_t next_step = self.scan_steps(start, stop, False)
        return next_step - 1 if next_step else None
