"""Pairwise-median linkage as one sweep over all distances in ascending order.

A pair of rows i < j is coded as i << 16 | j. Equal distances are swept in the order of their codes.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport uint16_t, uint32_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.queue cimport priority_queue

from fastclust._kernels.core.condensed cimport get_condensed_index
from fastclust._kernels.core.vec cimport prefetch

ctypedef pair[double, uint32_t] Edge
ctypedef pair[double, pair[Py_ssize_t, Py_ssize_t]] PendingMerge  # negated height, and two nodes

cdef enum:
    LOOKAHEAD = 16  # edges between a prefetch and its use
    WORK_PER_CALL = 4_000_000

cdef double HALF_TOLERANCE = 1e-12  # sums of fractional weights are rounded


def find_buckets(
    const double[::1] distances, const double[::1] splitters, uint16_t[::1] buckets,
    Py_ssize_t[::1] counts,
):
    """Write the bucket of each of `distances` to `buckets`, and increment `counts`.

    Bucket 2s holds the distances between splitters s - 1 and s, and 2s + 1 those equal to splitter
    s. len(splitters) is a power of two, the last splitter is infinite, and `counts` is (2 *
    len(splitters),).
    """
    cdef Py_ssize_t start = 0, i, step, batch_size, bucket
    cdef Py_ssize_t ranks[LOOKAHEAD]
    with nogil:
        while start < distances.shape[0]:
            # Interleaved binary searches hide the latency of each comparison.
            batch_size = min(<Py_ssize_t>LOOKAHEAD, distances.shape[0] - start)
            for i in range(batch_size):
                ranks[i] = 0
            step = splitters.shape[0] >> 1
            while step:
                for i in range(batch_size):
                    ranks[i] += step * (splitters[ranks[i] + step - 1] < distances[start + i])
                step >>= 1
            for i in range(batch_size):
                bucket = 2 * ranks[i] + (splitters[ranks[i]] == distances[start + i])
                buckets[start + i] = bucket
                counts[bucket] += 1
            start += batch_size


def scatter_codes(
    const uint16_t[::1] buckets, Py_ssize_t n, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t[::1] cursors, uint32_t[::1] codes,
):
    """Write the pairs of rows `start` to `stop` to `codes`, advancing their buckets' `cursors`.

    `buckets` and `codes` are (n(n-1)/2,), and `cursors` is (n_buckets,).
    """
    cdef Py_ssize_t i, j, index = get_condensed_index(start, start + 1, n)
    with nogil:
        for i in range(start, stop):
            for j in range(i + 1, n):
                codes[cursors[buckets[index]]] = i << 16 | j
                cursors[buckets[index]] += 1
                index += 1


cdef class MedianSweep:
    """The count of swept distances for each pair of clusters.

    A pair's median is reached when its count is half of its distances. Counts are additive under
    merges, and medians are not. Each cluster has a slot in the condensed matrix of counts, and a
    unique node id. The condensed `distances` and `weights` (n,) are read; `pairs` and `heights` are
    written as in `graph_merges`.
    """

    cdef const double[::1] distances, weights
    cdef uint32_t[::1] counts
    cdef double[::1] weighted_counts, sizes, heights
    cdef Py_ssize_t[:, ::1] pairs
    cdef uint16_t[::1] slot_of_row
    cdef Py_ssize_t[::1] next_row, first_row, n_members, node_of_slot, row_of_node
    cdef priority_queue[PendingMerge] pending
    cdef Edge last_swept
    cdef Py_ssize_t n, n_slots, work
    cdef readonly Py_ssize_t n_merged
    cdef bint weighted

    def __init__(self, distances, Py_ssize_t n, weights, pairs, heights):
        self.distances, self.pairs, self.heights = distances, pairs, heights
        self.n = self.n_slots = n
        self.weighted = weights is not None
        if self.weighted:
            self.weights, self.sizes = weights, weights.copy()
            self.weighted_counts = np.zeros(len(distances))
        else:
            self.sizes, self.counts = np.ones(n), np.zeros(len(distances), np.uint32)
        self.slot_of_row = np.arange(n).astype(np.uint16)
        self.next_row, self.n_members = np.full(n, -1, np.intp), np.ones(n, np.intp)
        self.first_row, self.node_of_slot = np.arange(n), np.arange(n)
        self.row_of_node = np.arange(2 * n)

    def sort_edges(self, const uint32_t[::1] codes):
        """Return the `codes` that join two clusters, as edges sorted by distance. Thread-safe."""
        cdef Py_ssize_t size = codes.shape[0], count = 0, i, bin_index, start = 0
        buffer = np.empty((2, size + 1, sizeof(Edge)), np.uint8)
        cdef unsigned char[:, :, ::1] buffers = buffer
        cdef Edge* unsorted = <Edge*>&buffers[0, 0, 0]
        cdef Edge* ordered = <Edge*>&buffers[1, 0, 0]
        cdef uint32_t[::1] bin_ends = np.zeros(size + 2, np.uint32)
        cdef double min_distance = INFINITY, max_distance = 0, span, bin_scale
        with nogil:
            for i in range(size):
                unsorted[count].second = codes[i]
                count += self.slot_of_row[codes[i] >> 16] != self.slot_of_row[codes[i] & 0xFFFF]
            for i in range(count):
                prefetch(self.locate_distance(unsorted[min(i + 2 * LOOKAHEAD, count - 1)].second))
                unsorted[i].first = self.locate_distance(unsorted[i].second)[0]
                min_distance = min(min_distance, unsorted[i].first)
                max_distance = max(max_distance, unsorted[i].first)
            # In a narrow range distances are nearly uniform, so a counting sort's bins are small.
            span = max_distance - min_distance
            bin_scale = count / span if span > 1e-290 else 0
            for i in range(count):
                bin_ends[<Py_ssize_t>((unsorted[i].first - min_distance) * bin_scale) + 1] += 1
            for bin_index in range(count):
                bin_ends[bin_index + 1] += bin_ends[bin_index]
            for i in range(count):
                bin_index = <Py_ssize_t>((unsorted[i].first - min_distance) * bin_scale)
                ordered[bin_ends[bin_index]] = unsorted[i]
                bin_ends[bin_index] += 1
            for bin_index in range(count + 1 if max_distance > min_distance else 0):
                if bin_ends[bin_index] - start > 1:
                    sort(ordered + start, ordered + bin_ends[bin_index])
                start = bin_ends[bin_index]
        return buffer[1, :count]

    def advance(self, const unsigned char[:, ::1] sorted_edges):
        """Sweep a prefix of `sorted_edges`, with a bounded amount of work. Return its length."""
        cdef const Edge* edges = <const Edge*>&sorted_edges[0, 0]
        cdef Py_ssize_t count = sorted_edges.shape[0], n_swept = 0
        cdef uint32_t code
        self.work = 0
        with nogil:
            while n_swept < count and self.work < WORK_PER_CALL:
                if not self.pending.empty() and (
                    -self.pending.top().first <= edges[n_swept].first
                ):
                    self.pop_pending_merge()
                    continue
                code = edges[min(n_swept + LOOKAHEAD, count - 1)].second
                self.prefetch_count(self.slot_of_row[code >> 16], self.slot_of_row[code & 0xFFFF])
                self.count_edge(edges + n_swept, count - n_swept)
                n_swept += 1
        return n_swept

    cdef inline const double* locate_distance(self, uint32_t code) noexcept nogil:
        return &self.distances[get_condensed_index(code >> 16, code & 0xFFFF, self.n)]

    cdef inline void prefetch_count(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        if a != b and self.weighted:
            prefetch(&self.weighted_counts[get_condensed_index(a, b, self.n_slots)])
        elif a != b:
            prefetch(&self.counts[get_condensed_index(a, b, self.n_slots)])

    cdef inline double get_count(self, Py_ssize_t index) noexcept nogil:
        return self.weighted_counts[index] if self.weighted else self.counts[index]

    cdef inline void set_count(self, Py_ssize_t index, double count) noexcept nogil:
        if self.weighted:
            self.weighted_counts[index] = count
        else:
            self.counts[index] = <uint32_t>count

    cdef inline int count_edge(self, const Edge* edges, Py_ssize_t n_edges) except -1 nogil:
        """Count edges[0], and merge its clusters or schedule their merge if it is their median."""
        cdef Edge edge = edges[0]
        cdef Py_ssize_t i = edge.second >> 16, j = edge.second & 0xFFFF
        cdef Py_ssize_t a = self.slot_of_row[i], b = self.slot_of_row[j]
        self.last_swept = edge
        if a == b:
            return 0
        cdef Py_ssize_t index = get_condensed_index(a, b, self.n_slots)
        cdef double count = self.get_count(index), total = self.sizes[a] * self.sizes[b]
        count += self.weights[i] * self.weights[j] if self.weighted else 1
        self.set_count(index, count)
        if 2 * count > total * (1 + HALF_TOLERANCE):
            self.merge_slots(a, b, edge.first)
        elif 2 * count >= total * (1 - HALF_TOLERANCE):
            # For large clusters, finding their next edge is cheaper than scanning all their pairs.
            for index in range(1, min(n_edges, 4 * self.n_members[a] * self.n_members[b])):
                i = self.slot_of_row[edges[index].second >> 16]
                j = self.slot_of_row[edges[index].second & 0xFFFF]
                if (i == a and j == b) or (i == b and j == a):
                    return self.schedule_merge(a, b, edge.first, edges[index].first)
            self.schedule_by_scan(a, b)
        return 0

    cdef int schedule_merge(
        self, Py_ssize_t a, Py_ssize_t b, double lower, double upper
    ) except -1 nogil:
        """Schedule the merge of slots `a` and `b` midway between their two middle distances."""
        self.pending.push(PendingMerge(
            -(lower + (upper - lower) / 2),
            pair[Py_ssize_t, Py_ssize_t](self.node_of_slot[a], self.node_of_slot[b]),
        ))
        return 0

    cdef int schedule_by_scan(self, Py_ssize_t a, Py_ssize_t b) except -1 nogil:
        """Schedule the merge of slots `a` and `b` by scanning all their distances."""
        cdef double lower = 0, upper = INFINITY
        cdef Py_ssize_t i = self.first_row[a], j
        cdef Edge edge
        while i >= 0:
            j = self.first_row[b]
            while j >= 0:
                edge.second = min(i, j) << 16 | max(i, j)
                edge.first = self.locate_distance(edge.second)[0]
                if edge > self.last_swept:
                    upper = min(upper, edge.first)
                else:
                    lower = max(lower, edge.first)
                j = self.next_row[j]
            i = self.next_row[i]
        self.work += self.n_members[a] * self.n_members[b]
        return self.schedule_merge(a, b, lower, upper)

    cdef int pop_pending_merge(self) except -1 nogil:
        cdef PendingMerge top = self.pending.top()
        cdef Py_ssize_t a = self.slot_of_row[self.row_of_node[top.second.first]]
        cdef Py_ssize_t b = self.slot_of_row[self.row_of_node[top.second.second]]
        self.pending.pop()
        if self.node_of_slot[a] == top.second.first and self.node_of_slot[b] == top.second.second:
            self.merge_slots(a, b, -top.first)
        return 0

    cdef int merge_slots(self, Py_ssize_t target, Py_ssize_t source, double height) except -1 nogil:
        cdef Py_ssize_t row, last = -1, other, index, node = self.n + self.n_merged
        cdef double count
        if self.n_members[target] < self.n_members[source]:
            target, source = source, target
        row = self.first_row[source]
        self.pairs[self.n_merged, 0], self.pairs[self.n_merged, 1] = self.first_row[target], row
        self.heights[self.n_merged] = height
        self.n_merged += 1
        self.node_of_slot[target], self.row_of_node[node] = node, row
        while row >= 0:
            self.slot_of_row[row] = target
            last, row = row, self.next_row[row]
        self.next_row[last], self.first_row[target] = self.first_row[target], self.first_row[source]
        self.sizes[target] += self.sizes[source]
        self.n_members[target] += self.n_members[source]
        self.n_members[source] = 0

        for other in range(self.n_slots):
            self.prefetch_count(source, min(other + LOOKAHEAD, self.n_slots - 1))
            if other == target or not self.n_members[other]:
                continue
            count = self.get_count(get_condensed_index(source, other, self.n_slots))
            if count > 0:  # otherwise the merged count is certainly below half
                index = get_condensed_index(target, other, self.n_slots)
                count += self.get_count(index)
                self.set_count(index, count)
                if 2 * count >= self.sizes[target] * self.sizes[other] * (1 - HALF_TOLERANCE):
                    self.schedule_by_scan(target, other)
        self.work += self.n_slots
        if 2 * (self.n - self.n_merged) <= self.n_slots:
            self.compact_slots()
        return 0

    cdef void compact_slots(self) noexcept nogil:
        """Remove the empty slots from the matrix of counts in place, for cache locality."""
        cdef Py_ssize_t a, b, row, slot = 0, index = 0
        for a in range(self.n_slots):
            if not self.n_members[a]:
                continue
            for b in range(a + 1, self.n_slots):
                if self.n_members[b]:
                    self.set_count(index, self.get_count(get_condensed_index(a, b, self.n_slots)))
                    index += 1
            row = self.first_row[slot] = self.first_row[a]
            while row >= 0:
                self.slot_of_row[row] = slot
                row = self.next_row[row]
            self.sizes[slot], self.n_members[slot] = self.sizes[a], self.n_members[a]
            self.node_of_slot[slot] = self.node_of_slot[a]
            slot += 1
        self.n_slots = slot
