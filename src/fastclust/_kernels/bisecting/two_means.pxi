# Lloyd's iteration for two centers. Sums are updated from the rows that change side, and a row is
# reassigned only if the bisecting hyperplane may have crossed it.
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from fastclust._kernels.bisecting.pair_distances cimport (
    CenterSummary, Distances, compute_dense_distances, compute_sparse_distances, summarize_center,
)
from fastclust._kernels.core.csr cimport squared_length
from fastclust._kernels.core.error_bounds cimport get_rounding_bound
from fastclust._kernels.core.fetch cimport FETCHED, fetch_rows, prefetch_row
from fastclust._kernels.core.rows cimport (
    RowView, entry_column, entry_value, fetch_row, first_entry, is_direct, row_scale,
)
from fastclust._kernels.core.tile cimport allocate, squared_distance
from fastclust._kernels.core.vec cimport (
    BYTES, Vec, load, multiply_add, real, round_up, splat, sum_lanes,
)

cdef enum:
    BATCH = 256
    PREFETCH_DISTANCE = 4
    UNASSIGNED = 2
    DISTANT_RATIO = 32  # times the mean squared distance

cdef struct Bound:
    double margin  # lower bound on the difference of the row's two squared distances
    double radius  # upper bound on its distance to the midpoint of the pair

cdef struct PairShift:  # the effect of an update of the pair on the bounds
    double normal_change, offset_change, midpoint_shift

cdef struct Run:
    const RowView* rows
    const double* weights  # or NULL; positive for every member
    const Py_ssize_t* members
    Py_ssize_t n_members, n_iter
    bint sparse, spherical, converged
    double inertia, gain  # the inertia about one center, and its decrease with two
    double distant_inertia  # the part of the inertia from distant rows
    double side_weights[2]
    double removed_weights[2]
    Py_ssize_t counts[2]
    CenterSummary summaries[2]
    # These four hold two points each, `stride` apart and padded with zeros to whole vectors.
    double* sums  # of offsets from the anchors
    double* anchors  # the first centers, or zero if the rows are sparse
    double* means
    double* centers  # the pair in float64
    Py_ssize_t stride
    Bound* bounds
    char* sides
    void* buffer


cdef void* allocate_run(Run* run, real like) except NULL nogil:
    """Allocate the scratch memory of `run`, as one block that the caller must release."""
    cdef Py_ssize_t stride = round_up(run.rows.n_features, BYTES // sizeof(double))
    cdef Py_ssize_t fetched = 1 if run.sparse or is_direct(run.rows, like) else FETCHED
    run.sums = <double*>allocate(
        stride * (8 * sizeof(double) + fetched * sizeof(real)) + run.n_members * (sizeof(Bound) + 1)
    )
    memset(run.sums, 0, 8 * stride * sizeof(double))
    run.stride, run.anchors = stride, run.sums + 2 * stride
    run.means, run.centers = run.sums + 4 * stride, run.sums + 6 * stride
    run.bounds = <Bound*>(run.sums + 8 * stride)
    run.buffer = run.bounds + run.n_members
    run.sides = <char*>run.buffer + fetched * stride * sizeof(real)
    return run.sums


cdef inline double get_weight(const Run* run, Py_ssize_t i) noexcept nogil:
    return 1 if run.weights == NULL else run.weights[run.members[i]]


cdef bint initialize_run(
    Run* run, real* pair, bint has_pair, bint by_distance, double min_square, double first,
    double second,
) noexcept nogil:
    """Initialize `run` from `pair` if `has_pair`, else from the members that the uniform numbers
    `first` and `second` select. Return False if all members are equal.

    With `by_distance`, the second member's squared distance exceeds `min_square` if any does.
    """
    cdef Py_ssize_t n_features = run.rows.n_features, i, seed
    cdef double square
    run.n_iter, run.converged = 0, False
    if has_pair and reassign_all(run, pair):
        return True
    for i in range(run.n_members):
        run.bounds[i].margin = get_weight(run, i)
    seed = draw_member(run, first)
    copy_member(run, pair, seed)
    if not (has_pair or by_distance):
        run.bounds[seed].margin = 0
        copy_member(run, pair + n_features, max(draw_member(run, second), 0))
        if reassign_all(run, pair):
            return True
    # Seeds drawn by distance differ, so neither side is empty.
    memcpy(pair + n_features, pair, n_features * sizeof(real))
    memset(run.sides, 0, run.n_members)  # ties go left, so the pass only computes distances
    memset(run.bounds, 0, run.n_members * sizeof(Bound))
    reassign_unpruned(run, pair, PairShift(0, 0, 0))
    min_square *= sum_inertia_beyond(run, min_square) > 0
    for i in range(run.n_members):
        square = run.bounds[i].radius * run.bounds[i].radius
        run.bounds[i].margin = get_weight(run, i) * square * (square > min_square)
    seed = draw_member(run, second)
    if seed < 0:
        return False
    copy_member(run, pair + n_features, seed)
    return reassign_all(run, pair)


cdef Py_ssize_t draw_member(const Run* run, double uniform) noexcept nogil:
    """Sample a member with probability proportional to its `margin`; return -1 if all are 0."""
    cdef Py_ssize_t i, chosen = -1
    cdef double target = 0
    for i in range(run.n_members):
        target += run.bounds[i].margin
    target *= uniform
    for i in range(run.n_members):
        if run.bounds[i].margin > 0:
            chosen = i
            target -= run.bounds[i].margin
            if target < 0:
                break
    return chosen


cdef inline void copy_member(const Run* run, real* center, Py_ssize_t i) noexcept nogil:
    cdef const real* row = fetch_row(<real*>run.buffer, run.rows, run.members[i])
    memcpy(center, row, run.rows.n_features * sizeof(real))


cdef bint reassign_all(Run* run, const real* pair) noexcept nogil:
    """Assign every member and recompute the sums; return True if neither side is empty."""
    cdef Py_ssize_t n_features = run.rows.n_features, stride = run.stride, f, side
    cdef double inertia, weight
    memset(run.sides, UNASSIGNED, run.n_members)
    memset(run.bounds, 0, run.n_members * sizeof(Bound))
    memset(run.sums, 0, 2 * stride * sizeof(double))
    for side in range(2):
        run.counts[side], run.side_weights[side], run.removed_weights[side] = 0, 0, 0
        for f in range(n_features):
            run.centers[side * stride + f] = pair[side * n_features + f]
    if not run.sparse:
        memcpy(run.anchors, run.centers, 2 * stride * sizeof(double))
    inertia = reassign_unpruned(run, pair, PairShift(0, 0, 0))
    if not (run.counts[0] and run.counts[1]):
        return False
    compute_means(run)
    for side in range(2):
        f = side * stride
        inertia -= run.side_weights[side] * squared_distance(run.means + f, run.centers + f, stride)
    weight = run.side_weights[0] + run.side_weights[1]
    run.inertia = max(inertia, 0.0) + run.gain
    run.distant_inertia = sum_inertia_beyond(run, DISTANT_RATIO * run.inertia / weight)
    if run.spherical:
        # The center is on the unit sphere; the mean's squared norm is 1 - inertia / weight.
        run.inertia *= 2 / (1 + sqrt(max(1 - run.inertia / weight, 0.0)))
        project_means(run)
    return True


cdef double sum_inertia_beyond(const Run* run, double limit) noexcept nogil:
    cdef double square, total = 0
    cdef Py_ssize_t i
    for i in range(run.n_members):
        square = run.bounds[i].radius * run.bounds[i].radius
        if square > limit:
            total += get_weight(run, i) * square
    return total


cdef void iterate_run(Run* run, real* pair, double tol) noexcept nogil:
    cdef Py_ssize_t n_features = run.rows.n_features, stride = run.stride, f, side
    for side in range(2):
        for f in range(n_features):
            pair[side * n_features + f] = <real>run.means[side * stride + f]
            run.means[side * stride + f] = pair[side * n_features + f]
    run.means, run.centers = run.centers, run.means  # `means` now holds the previous pair
    cdef PairShift pair_shift = compute_pair_shift(run.means, run.centers, stride)
    cdef double squared_shifts = (
        pair_shift.normal_change * pair_shift.normal_change / 8
        + 2 * pair_shift.midpoint_shift * pair_shift.midpoint_shift
    )
    run.n_iter += 1
    reassign_unpruned(run, pair, pair_shift)
    if run.converged:
        return
    if not (run.counts[0] and run.counts[1]):  # possible only through rounding
        for side in range(2):
            for f in range(n_features):
                pair[side * n_features + f] = <real>run.means[side * stride + f]
        reassign_all(run, pair)
        run.converged = True
    elif (
        run.side_weights[0] < 1e-6 * run.removed_weights[0]
        or run.side_weights[1] < 1e-6 * run.removed_weights[1]
    ):
        reassign_all(run, pair)  # removing a heavy row has cancelled the sums
    else:
        compute_means(run)
        if run.spherical:
            project_means(run)
    run.converged |= (
        squared_shifts * (run.side_weights[0] + run.side_weights[1]) <= tol * run.inertia
    )


cdef PairShift compute_pair_shift(
    const double* before, const double* after, Py_ssize_t stride
) noexcept nogil:
    cdef Vec[double] left, right, normal_changes = splat(0.0), offset_changes = splat(0.0)
    cdef Vec[double] midpoint_shifts = splat(0.0)
    cdef Py_ssize_t f = 0
    while f < stride:
        left = load(after + f) - load(before + f)
        right = load(after + stride + f) - load(before + stride + f)
        normal_changes = multiply_add(right - left, right - left, normal_changes)
        midpoint_shifts = multiply_add(left + right, left + right, midpoint_shifts)
        offset_changes = multiply_add(
            left + right, load(after + stride + f) - load(after + f), offset_changes
        )
        f += BYTES // sizeof(double)
    return PairShift(
        2 * sqrt(sum_lanes(normal_changes)), fabs(sum_lanes(offset_changes)),
        sqrt(sum_lanes(midpoint_shifts)) / 2,
    )


cdef void compute_means(Run* run) noexcept nogil:
    cdef Py_ssize_t stride = run.stride, f, side
    cdef double weight
    for side in range(2):
        weight = run.side_weights[side]
        for f in range(side * stride, (side + 1) * stride):
            run.means[f] = run.anchors[f] + run.sums[f] / weight
    run.gain = (
        run.side_weights[0] / (run.side_weights[0] + run.side_weights[1]) * run.side_weights[1]
        * compute_mean_distance(run)
    )


cdef inline double compute_mean_distance(const Run* run) noexcept nogil:
    return squared_distance(run.means, run.means + run.stride, run.stride)


cdef void project_means(Run* run) noexcept nogil:
    """Project the means onto the unit sphere, and compute the split's gain there."""
    cdef Py_ssize_t stride = run.stride, f, side
    cdef double sum_norms[2]
    cdef double length, norm_total, cross_term
    for side in range(2):
        length = sqrt(squared_length(run.means + side * stride, stride))
        sum_norms[side] = run.side_weights[side] * length
        for f in range(side * stride, (side + 1) * stride):
            run.means[f] = run.means[f] / length if length > 0 else run.centers[f]
    # Twice (the two sums' norms minus the norm of their sum), in a form without cancellation.
    norm_total = sum_norms[0] + sum_norms[1]
    cross_term = sum_norms[0] * sum_norms[1] * compute_mean_distance(run)
    run.gain = (
        2 * cross_term
        / (
            norm_total + sqrt(max(norm_total * norm_total - cross_term, 0.0))
        ) if norm_total > 0 else 0
    )


cdef double reassign_unpruned(Run* run, const real* pair, PairShift pair_shift) noexcept nogil:
    """Reassign the members whose bounds fail, and return the inertia of those that change side. If
    none does, set `run.converged`."""
    cdef Bound* bounds = run.bounds
    cdef Py_ssize_t unpruned[BATCH]
    cdef Py_ssize_t first = 0, count, i
    cdef double inertia = 0
    run.converged = True
    if run.sparse:
        for i in range(2):
            run.summaries[i] = summarize_center(pair + i * run.rows.n_features, run.rows.n_features)
    while first < run.n_members:
        count = 0
        for i in range(first, min(first + BATCH, run.n_members)):
            bounds[i].margin -= (
                pair_shift.normal_change * bounds[i].radius + pair_shift.offset_change
            )
            bounds[i].radius += pair_shift.midpoint_shift
            unpruned[count] = i
            count += not bounds[i].margin > 0
        first += BATCH
        i = 0
        while i < count:
            inertia += reassign_block(run, pair, unpruned + i, min(count - i, <Py_ssize_t>FETCHED))
            i += FETCHED
    return inertia


cdef inline double reassign_block(
    Run* run, const real* pair, const Py_ssize_t* unpruned, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t n_features = run.rows.n_features, i, j, side
    cdef Py_ssize_t row_indices[FETCHED]
    cdef const real* values[FETCHED]
    cdef Distances distances
    cdef double tolerance = 4 * get_rounding_bound(n_features, <real>0) + 1e-8, weight, inertia = 0
    for j in range(count):
        row_indices[j] = run.members[unpruned[j]]
    if not run.sparse:
        fetch_rows(&values[0], <real*>run.buffer, run.rows, &row_indices[0], count)
    for j in range(count):
        if run.sparse:
            distances = compute_sparse_distances(
                <real*>run.buffer, run.rows, row_indices[j], pair, run.summaries
            )
        else:
            prefetch_row(values[min(j + PREFETCH_DISTANCE, count - 1)], n_features)
            distances = compute_dense_distances(values[j], pair, n_features)
        i, side = unpruned[j], distances.right < distances.left
        run.bounds[i].margin = (
            fabs(distances.left - distances.right) - tolerance * (distances.left + distances.right)
        )
        run.bounds[i].radius = sqrt((distances.left + distances.right) / 2)
        if side != run.sides[i]:
            weight = get_weight(run, i)
            inertia += weight * min(distances.left, distances.right)
            if run.sides[i] != UNASSIGNED:
                add_row(run, 1 - side, row_indices[j], values[j], -weight)
                run.counts[1 - side] -= 1
                run.removed_weights[1 - side] += weight
            add_row(run, side, row_indices[j], values[j], weight)
            run.counts[side] += 1
            run.sides[i], run.converged = side, False
    return inertia


cdef inline void add_row(
    Run* run, Py_ssize_t side, Py_ssize_t row, const real* values, double weight
) noexcept nogil:
    cdef const RowView* rows = run.rows
    cdef double* sums = run.sums + side * run.stride
    cdef const double* anchor = run.anchors + side * run.stride
    cdef Py_ssize_t f, entry
    cdef double scale
    run.side_weights[side] += weight
    if run.sparse:
        scale = row_scale(rows, row)
        for entry in range(first_entry(rows, row), first_entry(rows, row + 1)):
            sums[entry_column(rows, entry)] += weight * <real>(entry_value(rows, entry) * scale)
    else:
        for f in range(rows.n_features):
            sums[f] += weight * (values[f] - anchor[f])
