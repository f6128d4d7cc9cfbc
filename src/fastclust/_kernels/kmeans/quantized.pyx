"""Nearest centers in many dimensions: bounds prune panels of centers, int16 products filter the
rest, and the direct formula reranks the remaining candidates.

Lanes run over a panel's centers and rows are broadcast, so any subset of rows fills a tile.
"""

from libc.math cimport INFINITY, ceil, sqrt
from libc.stdint cimport uint16_t
from libc.string cimport memset

import numpy as np

from fastclust._kernels.core.error_bounds cimport get_rounding_bound
from fastclust._kernels.core.fetch cimport FETCHED, fetch_rows, prefetch_row
from fastclust._kernels.core.rows cimport Rows
from fastclust._kernels.core.tile cimport allocate, release, squared_distance
from fastclust._kernels.core.vec cimport align_pointer, lowest_bit, real, round_up
from fastclust._kernels.kmeans.batch cimport (
    NO_CENTER, Pass, Slot, add_entry, clear_batch, make_batch, multiply_panel,
)
from fastclust._kernels.kmeans.bounds cimport (
    PANEL, Bounds, find_unpruned_groups, get_group, update_bounds,
)
from fastclust._kernels.kmeans.scalar_quantizer cimport (
    FAR, LANES, RADIUS, Quantizer, quantize_point, to_upper_bound,
)
from fastclust._kernels.kmeans.rerank cimport rerank_candidates, try_exact_assignment

PANEL_SIZE = PANEL


cdef class QuantizedCenters:
    """The quantized centers. `order` lists the center in each lane of the panels, or -1."""

    cdef Pass template_pass
    cdef const signed char[::1] origin  # a plain char is unsigned on Arm, and would refuse int8
    cdef const int[::1] order
    cdef int[::1] center_lanes, norms, panels, group_shifts
    cdef float[::1] shifts

    def __init__(self, origin, double radius, order, int panels_per_group):
        cdef Py_ssize_t n_features = len(origin), n_pairs = round_up(n_features, 2 * LANES) // 2
        cdef int n_panels = len(order) // PANEL
        cdef int n_groups = len(order)
        if panels_per_group:
            n_groups = round_up(n_panels, panels_per_group) // panels_per_group
        self.origin, self.order = origin.view(np.int8), order
        self.center_lanes = np.argsort(order)[np.count_nonzero(order < 0):].astype(np.intc)
        self.norms = np.full(len(order), NO_CENTER, np.intc)
        self.panels = np.zeros(len(order) * n_pairs + 16, np.intc)
        self.shifts = np.zeros(self.center_lanes.shape[0], np.float32)
        self.group_shifts = np.zeros(round_up(n_groups, PANEL), np.intc)

        cdef Pass* template_pass = &self.template_pass
        template_pass.quantizer = Quantizer(
            &self.origin[0], n_features, n_pairs, RADIUS / radius,
            get_rounding_bound(n_features, <float>0), <int>(1.02 * sqrt(n_features)) + 3,
        )
        template_pass.bounds = Bounds(
            NULL, NULL, self.group_shifts.shape[0], panels_per_group, &self.shifts[0],
            &self.group_shifts[0], NULL,
        )
        template_pass.n_panels = n_panels
        template_pass.order, template_pass.center_lanes = &self.order[0], &self.center_lanes[0]
        template_pass.norms = &self.norms[0]
        template_pass.panels = <int*>align_pointer(&self.panels[0])

    def set_centers(self, const real[:, ::1] centers, const real[:, ::1] previous):
        """Quantize `centers` and record their shifts from `previous`, both (k, n_features)."""
        cdef const Quantizer* quantizer = &self.template_pass.quantizer
        cdef int* codes = <int*>allocate(3 * quantizer.n_pairs * sizeof(int))
        cdef int* panel
        cdef Py_ssize_t j, f, lane, group
        cdef double shift
        with nogil:
            memset(codes, 0, 3 * quantizer.n_pairs * sizeof(int))
            for group in range(self.group_shifts.shape[0]):
                self.group_shifts[group] = -FAR
            for j in range(centers.shape[0]):
                shift = sqrt(
                    squared_distance(&centers[j, 0], &previous[j, 0], quantizer.n_features)
                )
                shift = min(
                    shift * quantizer.steps_per_unit * (1 + quantizer.relative_error), <double>FAR
                )
                lane = self.center_lanes[j]
                group = get_group(&self.template_pass.bounds, lane)
                # The extra 0.01 steps cover the rounding of the float32 upper bounds.
                self.shifts[j] = shift + 0.01 if shift < FAR else INFINITY
                self.group_shifts[group] = max(self.group_shifts[group], <int>ceil(shift))
                self.norms[lane] = quantize_point(
                    codes, <float*>(codes + quantizer.n_pairs), quantizer, &centers[j, 0]
                )
                panel = <int*>self.template_pass.panels + lane // PANEL * quantizer.n_pairs * PANEL
                for f in range(quantizer.n_pairs):
                    panel[f * PANEL + lane % PANEL] = codes[f]
        release(codes)

    def assign(
        self, Rows rows, const real[:, ::1] centers, int[::1] labels, float[::1] upper_bounds,
        uint16_t[:, ::1] lower_bounds, const uint16_t[:, ::1] center_bounds, Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """Assign rows `start` to `stop` to their nearest `centers` (k, n_features).

        `labels` (n_rows) is updated in place; -1 marks a row without a label or bounds. So are
        `upper_bounds` (n_rows) and `lower_bounds` (n_rows, n_groups), unless they are None.
        `center_bounds` (k, n_groups, or None) is read.
        """
        cdef Pass work = self.template_pass
        work.rows, work.labels = &rows.view, &labels[0]
        if lower_bounds is not None:
            work.bounds.upper_bounds = &upper_bounds[0]
            work.bounds.lower_bounds = &lower_bounds[0, 0]
        if center_bounds is not None:
            work.bounds.center_bounds = &center_bounds[0, 0]
        make_batch(&work, sizeof(real))
        with nogil:
            assign_range(work, &centers[0, 0], start, stop)
        release(work.scores)


cdef void assign_range(
    Pass work, const real* centers, Py_ssize_t row, Py_ssize_t stop
) noexcept nogil:
    # Each stage has its own loop, so that mispredicted branches do not stall the other stages.
    cdef Py_ssize_t unpruned[FETCHED]
    cdef const real* values[FETCHED]
    cdef real own_distance[FETCHED]
    cdef Py_ssize_t n_features = work.quantizer.n_features
    cdef int count, i, label
    while row < stop:
        count = 0
        while row < stop and count < FETCHED:
            unpruned[count], label = row, work.labels[row]
            count += label < 0 or not update_bounds(&work.bounds, row, label)
            row += 1
        fetch_rows(&values[0], <real*>work.converted + n_features, work.rows, &unpruned[0], count)
        for i in range(count):
            prefetch_row(values[min(i + 3, count - 1)], n_features)
            label = work.labels[unpruned[i]]
            if label >= 0:
                own_distance[i] = squared_distance(
                    values[i], centers + label * n_features, n_features
                )
                work.bounds.upper_bounds[unpruned[i]] = to_upper_bound(
                    &work.quantizer, own_distance[i]
                )
        for i in range(count):
            if work.n_slots == work.max_slots or work.n_entries + work.n_panels > work.max_entries:
                flush_batch(work, centers)
                clear_batch(&work)
            enqueue_row(&work, centers, unpruned[i], values[i], own_distance[i])
    flush_batch(work, centers)


cdef inline void enqueue_row(
    Pass* work, const real* centers, Py_ssize_t row, const real* values, real own_distance
) noexcept nogil:
    """Queue `row`, with an entry for each panel that may hold a nearer center."""
    cdef int first_entry = work.n_entries, label = work.labels[row], part, group, panel
    cdef int group_size = work.bounds.panels_per_group
    cdef unsigned bits
    if label < 0:
        for panel in range(work.n_panels):
            add_entry(work, panel)
    elif group_size:
        for part in range(work.bounds.stride // PANEL):
            bits = find_unpruned_groups(&work.bounds, row, label, part * PANEL)
            while bits:
                group = part * PANEL + lowest_bit(bits)
                bits &= bits - 1
                for panel in range(
                    group * group_size, min((group + 1) * group_size, work.n_panels)
                ):
                    add_entry(work, panel)
    elif not try_exact_assignment(work, centers, row, values, own_distance):
        for panel in range(work.n_panels):
            if find_unpruned_groups(&work.bounds, row, label, panel * PANEL):
                add_entry(work, panel)
    if work.n_entries > first_entry:
        work.slots[work.n_slots] = Slot(
            row, own_distance,
            quantize_point(
                work.codes + work.n_slots * work.quantizer.n_pairs, work.offsets, &work.quantizer,
                values,
            ),
            first_entry,
        )
        work.n_slots += 1


cdef void flush_batch(Pass work, const real* centers) noexcept nogil:
    cdef int panel, slot
    for panel in range(work.n_panels):
        multiply_panel(&work, panel)
    work.slots[work.n_slots].first_entry = work.n_entries
    for slot in range(work.n_slots):
        rerank_candidates(&work, centers, work.slots + slot)
