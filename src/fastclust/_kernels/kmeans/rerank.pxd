# Reranking: exact distances for the candidates that survive pruning, and the row's new bounds.
from libc.stdint cimport uint16_t

from fastclust._kernels.core.rows cimport fetch_row
from fastclust._kernels.core.tile cimport squared_distance
from fastclust._kernels.core.vec cimport (
    Vec, count_from, equal_index, less_equal, load, lowest_bit, mask_bits, min_lanes, minimum, real,
    splat, splat_index, store, where,
)
from fastclust._kernels.kmeans.batch cimport NO_CENTER, PANEL_VECS, Pass, Slot
from fastclust._kernels.kmeans.bounds cimport (
    PANEL, compute_lower_bound, find_unpruned_groups, get_group, write_lower_bounds,
)
from fastclust._kernels.kmeans.scalar_quantizer cimport (
    FAR, LANES, Quantizer, to_lower_bound, to_upper_bound,
)
from fastclust._kernels.kmeans.nearest cimport is_closer, update_nearest_center

cdef enum:
    MAX_EXACT_CANDIDATES = 12


cdef inline bint try_exact_assignment(
    Pass* work, const real* centers, Py_ssize_t row, const real* values, real min_dist
) noexcept nogil:
    """Assign `row` by exact distances to its unpruned centers, or return False if a panel product
    is cheaper. Requires one lower bound per center."""
    cdef int lanes[MAX_EXACT_CANDIDATES]
    cdef int count = 0, cost = -3, panel, i, label = work.labels[row], candidate
    cdef uint16_t* lower_bounds = work.bounds.lower_bounds + row * work.bounds.stride
    cdef unsigned bits
    cdef real distance
    cdef Py_ssize_t n_features = work.quantizer.n_features
    for panel in range(work.n_panels):
        bits = find_unpruned_groups(&work.bounds, row, label, panel * PANEL)
        cost -= 2 * (bits != 0)
        while bits:
            if count == MAX_EXACT_CANDIDATES:
                return False
            lanes[count] = panel * PANEL + lowest_bit(bits)
            count += 1
            bits &= bits - 1
    if cost + count > 0:
        return False
    for i in range(count):
        candidate = work.order[lanes[i]]
        if candidate < 0 or candidate == work.labels[row]:
            continue
        distance = squared_distance(values, centers + candidate * n_features, n_features)
        lower_bounds[lanes[i]] = to_lower_bound(&work.quantizer, distance)
        if is_closer(candidate, distance, label, min_dist, values, centers, n_features):
            lower_bounds[work.center_lanes[label]] = to_lower_bound(&work.quantizer, min_dist)
            label, min_dist = candidate, distance
    lower_bounds[work.center_lanes[label]] = FAR
    work.labels[row] = label
    work.bounds.upper_bounds[row] = to_upper_bound(&work.quantizer, min_dist)
    return True


cdef inline unsigned mask_scores(const int* scores, int limit) noexcept nogil:
    cdef unsigned bits = 0
    cdef int v
    for v in range(PANEL_VECS):
        bits |= mask_bits(less_equal(load(scores + v * LANES), splat(limit))) << (v * LANES)
    return bits


cdef inline int compute_score_limit(
    const Quantizer* quantizer, float upper, int norm
) noexcept nogil:
    """Return the highest score of a center that may be within `upper` steps."""
    cdef double radius = <double>upper + quantizer.margin
    return <int>min(radius * radius - norm, <double>(NO_CENTER - 1))


cdef inline void rerank_candidates(
    Pass* work, const real* centers, const Slot* slot
) noexcept nogil:
    """Write the label and bounds of the row in `slot`, from its entries' scores."""
    cdef int first = slot.first_entry, stop = (slot + 1).first_entry, entry, lane, candidate
    cdef int previous_label = work.labels[slot.row], label = previous_label, own_position = -1
    cdef int best = first
    cdef Py_ssize_t n_features = work.quantizer.n_features
    cdef const real* values = NULL
    cdef real min_dist = slot.min_dist
    cdef float upper
    cdef unsigned bits
    if previous_label < 0:
        for entry in range(first + 1, stop):
            if work.entries[entry].min_score < work.entries[best].min_score:
                best = entry
        lane = lowest_bit(mask_scores(work.scores + best * PANEL, work.entries[best].min_score))
        label = work.order[work.entries[best].panel * PANEL + lane]
        values = fetch_row(<real*>work.converted, work.rows, slot.row)
        min_dist = squared_distance(values, centers + label * n_features, n_features)

    upper = to_upper_bound(&work.quantizer, min_dist)
    cdef int initial_label = label, limit = compute_score_limit(&work.quantizer, upper, slot.norm)
    for entry in range(first, stop):
        if work.entries[entry].min_score > limit:
            continue
        bits = mask_scores(work.scores + entry * PANEL, limit)
        while bits:
            lane = lowest_bit(bits)
            bits &= bits - 1
            candidate = work.order[work.entries[entry].panel * PANEL + lane]
            if candidate != initial_label and work.scores[entry * PANEL + lane] <= limit:
                if values == NULL:
                    values = fetch_row(<real*>work.converted, work.rows, slot.row)
                if update_nearest_center(&min_dist, &label, candidate, values, centers, n_features):
                    upper = to_upper_bound(&work.quantizer, min_dist)
                    limit = compute_score_limit(&work.quantizer, upper, slot.norm)
            if candidate == label:
                own_position = entry * PANEL + lane
    work.labels[slot.row] = label
    if work.bounds.lower_bounds != NULL:
        work.bounds.upper_bounds[slot.row] = upper
        if own_position >= 0:
            exclude_own_center(work, own_position)
        update_lower_bounds(work, slot, previous_label if previous_label != label else -1)


cdef inline void exclude_own_center(Pass* work, int position) noexcept nogil:
    """Exclude the row's own center, at `position`, from its panel's scores."""
    cdef int* scores = work.scores + position // PANEL * PANEL
    cdef Vec[int] masked, min_scores = splat(<int>NO_CENTER)
    cdef int v
    for v in range(PANEL_VECS):
        masked = where(
            equal_index(count_from(v * LANES, position), splat_index(position % PANEL, position)),
            splat(<int>NO_CENTER),
            load(scores + v * LANES),
        )
        store(scores + v * LANES, masked)
        min_scores = minimum(min_scores, masked)
    work.entries[position // PANEL].min_score = min_lanes(min_scores)


cdef inline void update_lower_bounds(Pass* work, const Slot* slot, int old_label) noexcept nogil:
    """Set the scored groups' lower bounds, and include `old_label` (or -1) in its group's bound."""
    cdef uint16_t* lower_bounds = work.bounds.lower_bounds + slot.row * work.bounds.stride
    cdef int entry, panel, lower, group = -1, margin = work.quantizer.margin, norm = slot.norm
    cdef const int* scores
    for entry in range(slot.first_entry, (slot + 1).first_entry):
        panel, scores = work.entries[entry].panel, work.scores + entry * PANEL
        if not work.bounds.panels_per_group:
            write_lower_bounds(lower_bounds + panel * PANEL, scores, norm, margin)
        else:
            lower = compute_lower_bound(work.entries[entry].min_score + norm, margin)
            if group == get_group(&work.bounds, panel * PANEL):
                lower = min(lower, <int>lower_bounds[group])
            group = get_group(&work.bounds, panel * PANEL)
            lower_bounds[group] = lower
    if old_label >= 0:
        group = get_group(&work.bounds, work.center_lanes[old_label])
        lower_bounds[group] = min(
            <int>lower_bounds[group], to_lower_bound(&work.quantizer, slot.min_dist)
        )
