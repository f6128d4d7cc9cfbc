"""Linkage constrained to merge only neighbors in a graph.

Merge i writes one row of each cluster to `pairs[i]`, (n - 1, 2), and its height to `heights[i]`, (n
- 1,). `advance` does a bounded amount of work and returns the number of merges so far.
"""

import numpy as np

from cython.operator cimport dereference
from libc.math cimport sqrt
from libcpp.pair cimport pair
from libcpp.queue cimport priority_queue
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

from fastclust._kernels.core.union_find cimport find_root

# A negated distance and index, so that the max-heap pops the least distance, then index, first.
ctypedef pair[double, Py_ssize_t] Candidate

cdef enum:
    EDGES_PER_CALL = 200_000
    WORK_PER_CALL = 20_000_000


def select_spanning_edges(const Py_ssize_t[:, ::1] endpoints, Py_ssize_t n):
    """Return a mask of the sorted edges `endpoints` (n_edges, 2) that Kruskal's algorithm keeps."""
    cdef Py_ssize_t[::1] parents = np.arange(n)
    result = np.zeros(endpoints.shape[0], np.uint8)
    cdef unsigned char[::1] is_selected = result
    cdef Py_ssize_t edge, a, b
    with nogil:
        for edge in range(endpoints.shape[0]):
            a = find_root(&parents[0], endpoints[edge, 0], 1)
            b = find_root(&parents[0], endpoints[edge, 1], 1)
            parents[max(a, b)] = min(a, b)
            is_selected[edge] = a != b
    return result.view(bool)


cdef class EdgeMerger:
    """Complete and average linkage by edge contraction; parallel edges' lengths are combined.

    The edges of the cluster of lower degree move to the other, so each moves O(log n) times.
    Half-edge 2e + s is edge e at `endpoints[e, s]`. A deleted edge has a negative length.
    `endpoints` (n_edges, 2), `lengths` (n_edges,) and `sizes` (n,) are copied.
    """

    cdef Py_ssize_t[:, ::1] endpoints, pairs
    cdef double[::1] lengths, sizes, heights
    cdef Py_ssize_t[::1] first_half, next_half, degrees
    cdef unordered_map[Py_ssize_t, Py_ssize_t] edge_between
    cdef priority_queue[Candidate] queue
    cdef Py_ssize_t n, n_added, n_merged
    cdef bint average

    def __init__(self, endpoints, lengths, sizes, bint average, pairs, heights):
        self.endpoints, self.lengths, self.sizes = endpoints.copy(), lengths.copy(), sizes.copy()
        self.average, self.pairs, self.heights, self.n = average, pairs, heights, len(sizes)
        self.first_half, self.degrees = np.full(self.n, -1, np.intp), np.zeros(self.n, np.intp)
        self.next_half = np.empty(2 * len(endpoints), np.intp)
        self.edge_between.reserve(len(endpoints))

    def is_done(self):
        return self.n_added == self.endpoints.shape[0] and self.queue.empty()

    def advance(self):
        cdef Py_ssize_t work = 0
        cdef Candidate top
        with nogil:
            while work < EDGES_PER_CALL and self.n_added < self.endpoints.shape[0]:
                self.add_edge(self.n_added)
                self.n_added += 1
                work += 1
            while work < EDGES_PER_CALL and not self.queue.empty():
                top = self.queue.top()
                self.queue.pop()
                work += 1
                if self.lengths[-top.second] == -top.first:
                    work += self.contract_edge(-top.second)
        return self.n_merged

    cdef inline Py_ssize_t get_edge_key(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return min(a, b) * self.n + max(a, b)

    cdef inline void attach_half_edge(self, Py_ssize_t half, Py_ssize_t cluster) noexcept nogil:
        self.endpoints[half >> 1, half & 1] = cluster
        self.next_half[half] = self.first_half[cluster]
        self.first_half[cluster] = half
        self.degrees[cluster] += 1

    cdef int add_edge(self, Py_ssize_t edge) except -1 nogil:
        cdef Py_ssize_t a = self.endpoints[edge, 0], b = self.endpoints[edge, 1]
        self.attach_half_edge(2 * edge, a)
        self.attach_half_edge(2 * edge + 1, b)
        self.edge_between[self.get_edge_key(a, b)] = edge
        self.queue.push(Candidate(-self.lengths[edge], -edge))
        return 0

    cdef Py_ssize_t contract_edge(self, Py_ssize_t edge) except -1 nogil:
        cdef Py_ssize_t target = self.endpoints[edge, 0], source = self.endpoints[edge, 1]
        cdef Py_ssize_t half, next_index, other, parallel_edge
        cdef unordered_map[Py_ssize_t, Py_ssize_t].iterator entry
        if self.degrees[target] < self.degrees[source]:
            target, source = source, target
        self.pairs[self.n_merged, 0], self.pairs[self.n_merged, 1] = target, source
        self.heights[self.n_merged] = self.lengths[edge]
        self.n_merged += 1
        self.lengths[edge] = -1
        self.edge_between.erase(self.get_edge_key(target, source))
        cdef double length, merged_size = self.sizes[target] + self.sizes[source]
        cdef double source_fraction = self.sizes[source] / merged_size
        self.sizes[target] = merged_size

        next_index = self.first_half[source]
        while next_index >= 0:
            half, next_index = next_index, self.next_half[next_index]
            edge = half >> 1
            if self.lengths[edge] < 0:
                continue
            other = self.endpoints[edge, 1 - (half & 1)]
            self.edge_between.erase(self.get_edge_key(source, other))
            entry = self.edge_between.find(self.get_edge_key(target, other))
            if entry == self.edge_between.end():
                self.edge_between[self.get_edge_key(target, other)] = edge
                self.attach_half_edge(half, target)
                continue
            parallel_edge = dereference(entry).second
            length = self.lengths[parallel_edge]
            if self.average:
                length += source_fraction * (self.lengths[edge] - length)
            else:
                length = max(length, self.lengths[edge])
            self.lengths[edge] = -1
            if length != self.lengths[parallel_edge]:
                self.lengths[parallel_edge] = length
                self.queue.push(Candidate(-length, -parallel_edge))
        return self.degrees[source]


cdef class WardMerger:
    """Ward's linkage: a merge moves the centroid, so the costs of all its edges are recomputed.

    A node stores its neighbors at the time of its creation, and enqueues only the nearest older
    one. A neighbor that has merged since is part of a newer node, which enqueues the pair itself.
    `indptr` and `indices` are a symmetric CSR graph. `sums` (n, n_features) and `sizes` (n,) are
    updated in place, at each cluster's lowest row index.
    """

    cdef const Py_ssize_t[::1] indptr, indices
    cdef double[:, ::1] sums, centroids
    cdef double[::1] sizes, heights
    cdef Py_ssize_t[:, ::1] pairs
    cdef Py_ssize_t[::1] parents, rows, nearest, last_visitor
    cdef vector[vector[Candidate]] neighbors
    cdef priority_queue[Candidate] queue
    cdef Py_ssize_t n, n_added, n_merged, work

    def __init__(self, indptr, indices, sums, sizes, pairs, heights):
        self.indptr, self.indices, self.sums, self.sizes = indptr, indices, sums, sizes
        self.pairs, self.heights, self.n = pairs, heights, len(sizes)
        self.centroids = sums / sizes[:, None]
        self.parents, self.rows = np.arange(2 * self.n), np.arange(2 * self.n)
        self.nearest, self.last_visitor = np.full((2, 2 * self.n), -1, np.intp)
        self.neighbors.resize(2 * self.n)

    def is_done(self):
        return self.n_added == self.n and self.queue.empty()

    def advance(self):
        cdef Py_ssize_t node, other
        cdef double cost
        self.work = 0
        with nogil:
            while self.work < WORK_PER_CALL and self.n_added < self.n:
                self.add_leaf(self.n_added)
                self.n_added += 1
            while self.work < WORK_PER_CALL and not self.queue.empty():
                cost, node = -self.queue.top().first, -self.queue.top().second
                other = self.nearest[node]
                self.queue.pop()
                if self.parents[node] != node:
                    continue
                if self.parents[other] == other:
                    self.heights[self.n_merged] = sqrt(2 * cost)
                    self.merge_nodes(node, other)
                else:
                    self.enqueue_nearest(node)
        return self.n_merged

    cdef inline double compute_cost(self, Py_ssize_t node, Py_ssize_t other) noexcept nogil:
        """Return the increase in the sum of squares from merging `node` and `other`."""
        cdef Py_ssize_t a = self.rows[node], b = self.rows[other], j
        cdef double difference, total = 0
        for j in range(self.centroids.shape[1]):
            difference = self.centroids[a, j] - self.centroids[b, j]
            total += difference * difference
        self.work += self.centroids.shape[1]
        return total * (self.sizes[a] * self.sizes[b] / (self.sizes[a] + self.sizes[b]))

    cdef int add_leaf(self, Py_ssize_t row) except -1 nogil:
        cdef Py_ssize_t index, other
        cdef double cost
        self.neighbors[row].reserve(self.indptr[row + 1] - self.indptr[row])
        for index in range(self.indptr[row], self.indptr[row + 1]):
            other = self.indices[index]
            cost = self.compute_cost(row, other) if other < row else 0
            self.neighbors[row].push_back(Candidate(-cost, -other))
        return self.enqueue_nearest(row)

    cdef int enqueue_nearest(self, Py_ssize_t node) except -1 nogil:
        cdef Candidate entry, best = Candidate(0, 1)
        for entry in self.neighbors[node]:
            if -entry.second < node and self.parents[-entry.second] == -entry.second:
                if best.second == 1 or entry > best:
                    best = entry
        self.work += 8 * self.neighbors[node].size() + 32
        if best.second != 1:
            self.nearest[node] = -best.second
            self.queue.push(Candidate(best.first, -node))
        return 0

    cdef int merge_nodes(self, Py_ssize_t first, Py_ssize_t second) except -1 nogil:
        cdef Py_ssize_t node = self.n + self.n_merged, j, child, other
        cdef Py_ssize_t target = min(self.rows[first], self.rows[second])
        cdef Py_ssize_t source = max(self.rows[first], self.rows[second])
        cdef vector[Candidate] inherited
        cdef Candidate entry
        cdef double cost
        self.pairs[self.n_merged, 0], self.pairs[self.n_merged, 1] = target, source
        self.n_merged += 1
        self.parents[first] = self.parents[second] = self.last_visitor[node] = node
        self.rows[node] = target
        self.sizes[target] += self.sizes[source]
        for j in range(self.sums.shape[1]):
            self.sums[target, j] += self.sums[source, j]
            self.centroids[target, j] = self.sums[target, j] / self.sizes[target]

        self.neighbors[node].reserve(
            self.neighbors[first].size() + self.neighbors[second].size()
        )
        for j in range(2):
            child = second if j else first
            inherited.swap(self.neighbors[child])
            for entry in inherited:
                other = find_root(&self.parents[0], -entry.second, 1)
                if self.last_visitor[other] != node:
                    self.last_visitor[other] = node
                    cost = self.compute_cost(node, other)
                    self.neighbors[node].push_back(Candidate(-cost, -other))
            inherited.clear()
            inherited.shrink_to_fit()
        return self.enqueue_nearest(node)
