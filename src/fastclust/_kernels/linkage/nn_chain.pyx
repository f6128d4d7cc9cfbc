"""The nearest-neighbor chain algorithm on NeighborLists, without scans over all clusters.

The id of a cluster is its lowest member. Exact distances come from the centers, from the members'
rows, or from the members' entries in a condensed matrix.
"""

from libc.math cimport INFINITY

from fastclust._kernels.core.buffers cimport as_doubles, as_ints
from fastclust._kernels.core.pair_distance cimport compute_pair_distance
from fastclust._kernels.core.condensed cimport get_condensed_index
from fastclust._kernels.core.metric cimport Metric
from fastclust._kernels.core.progress cimport report_progress
from fastclust._kernels.core.tile cimport MAX_LANES
from fastclust._kernels.core.union_find cimport find_root
from fastclust._kernels.core.vec cimport BYTES, load, maximum, splat, store
from fastclust._kernels.linkage.cluster_centers cimport compute_center_distance, move_center
from fastclust._kernels.linkage.lance_williams cimport (
    COMPLETE, WARD, Method, get_merge_weight, update_distances,
)
from fastclust._kernels.neighbors.lists cimport (
    MAX_LIST_LENGTH, NO_NEIGHBOR, ListsView, get_last_bound, insert_neighbor, view_lists,
)

import numpy as np

cimport cython

cdef enum:
    REPORT_INTERVAL = 1 << 25

# Distances within this factor are tied: two orders of summation differ by about as much.
cdef double TIE_FACTOR = 1 + 2.0 ** -46


cdef struct Cluster:
    int parent  # its own id until it is merged into a lower one
    int count  # of members; 0 once merged
    int nearest, nearest_count  # `nearest` is valid while it has nearest_count members
    int mark  # n_sweeps if blocked in this sweep; -n_sweeps if on the chain
    int next_member
    int entry  # its index in the union of two lists during merge_lists
    double min_distance


@cython.final
cdef class ClusterForest:
    """The current clusters under a reducible method. Call one `use_` method before any other."""

    cdef ListsView lists
    cdef Method method
    cdef Cluster* clusters
    cdef double* _sizes
    cdef double* _member_weights
    cdef double* _heights
    cdef int* _pairs
    cdef double* _offsets
    cdef int* _offset_indices
    cdef int* free_offsets
    cdef const double* rows
    cdef const double* matrix
    cdef Py_ssize_t n, n_features, max_members, n_offsets, n_free
    cdef Metric metric
    cdef double p, square_scale, min_size
    cdef int n_sweeps
    cdef list arrays  # owns the memory behind the pointers
    cdef readonly object sizes, member_weights, offsets, offset_indices, pairs, heights
    cdef readonly Py_ssize_t n_merges

    def __init__(self, neighbors, int method, sizes):
        self.lists, self.method = view_lists(neighbors), <Method>method
        self.n = self.max_members = len(sizes)
        self.sizes, self.min_size = sizes.copy(), sizes.min()
        self.pairs, self.heights = np.empty((self.n, 2), np.int32), np.empty(self.n)
        self._sizes, self._heights = as_doubles(self.sizes), as_doubles(self.heights)
        self._pairs = as_ints(self.pairs)
        memory = np.empty(self.n * sizeof(Cluster) // sizeof(double))
        self.clusters, self.arrays = <Cluster*>as_doubles(memory), [neighbors, memory]
        cdef int a
        for a in range(self.n):
            self.clusters[a] = Cluster(a, 1, NO_NEIGHBOR, 0, 0, a, NO_NEIGHBOR, 0)

    def use_centers(self, rows):
        """Compute distances from centers, given float64 `rows` (n, n_features).

        The center of cluster a is rows[a] + offsets[offset_indices[a]]; singletons share offset 0.
        """
        self.rows, self.n_features = as_doubles(rows), rows.shape[1]
        self.offsets = np.zeros((self.n // 2 + 1, self.n_features))
        self.offset_indices, free_offsets = np.zeros(self.n, np.int32), np.empty(self.n, np.int32)
        self._offsets, self._offset_indices = as_doubles(self.offsets), as_ints(self.offset_indices)
        self.free_offsets = as_ints(free_offsets)
        self.arrays += [rows, free_offsets]

    def use_rows(self, rows, int metric, double p, Py_ssize_t max_members):
        """Compute distances from `rows` (n, n_features), for clusters of up to `max_members`."""
        self.rows, self.n_features = as_doubles(rows), rows.shape[1]
        self.metric, self.p = <Metric>metric, p
        self._use_members(rows, max_members)

    def use_matrix(self, matrix, double square_scale, Py_ssize_t max_members):
        """Read distances from the condensed `matrix`, for clusters of up to `max_members`.

        Unless `square_scale` is 0, values are multiplied by it and squared. For Ward's method the
        results must be squared distances between centers.
        """
        self.matrix, self.square_scale = as_doubles(matrix), square_scale
        self._use_members(matrix, max_members)

    def _use_members(self, source, Py_ssize_t max_members):
        self.member_weights, self.max_members = np.ones(self.n), max_members
        self._member_weights = as_doubles(self.member_weights)
        self.arrays.append(source)

    def find_roots(self):
        """Return the id of the current cluster of each initial cluster."""
        out = np.empty(self.n, np.intp)
        cdef Py_ssize_t[::1] roots = out
        cdef int a
        for a in range(self.n):
            roots[a] = self.find(a)
        return out

    cdef inline int find(self, int a) noexcept nogil:
        return find_root(<int*>self.clusters, a, sizeof(Cluster) // sizeof(int))

    cdef inline double* get_offset(self, Py_ssize_t a) noexcept nogil:
        return self._offsets + self._offset_indices[a] * self.n_features

    cdef double compute_center_term(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return compute_center_distance(
            self.rows + a * self.n_features, self.get_offset(a), self.rows + b * self.n_features,
            self.get_offset(b), self.n_features,
        )

    cdef double compute_member_term(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Return the maximum or mean distance between members, which form circular lists."""
        cdef Py_ssize_t i = a, j = b, _row, _column
        cdef double total = 0, value
        for _row in range(self.clusters[a].count):
            for _column in range(self.clusters[b].count):
                if self.matrix == NULL:
                    value = compute_pair_distance(
                        self.rows + i * self.n_features, self.rows + j * self.n_features,
                        self.n_features, self.metric, self.p,
                    )
                else:
                    value = self.matrix[get_condensed_index(i, j, self.n)]
                    if self.square_scale:
                        value = (value * self.square_scale) * (value * self.square_scale)
                if self.method == COMPLETE:
                    total = max(total, value)
                else:
                    total += self._member_weights[i] * self._member_weights[j] * value
                j = self.clusters[j].next_member
            i = self.clusters[i].next_member
        return total

    cdef inline double compute_distance(self, int a, int b) noexcept nogil:
        cdef double term, variances = self.lists.variances[a] + self.lists.variances[b]
        if self._offsets != NULL:
            term = self.compute_center_term(a, b) + variances
        else:
            term = max(self.compute_member_term(a, b) - variances, 0.0)
        return term / (self.lists.half_inverse_sizes[a] + self.lists.half_inverse_sizes[b])

    cdef inline bint has_valid_nearest(self, int a) noexcept nogil:
        cdef Cluster* own = self.clusters + a
        return own.nearest != NO_NEIGHBOR and self.clusters[own.nearest].count == own.nearest_count

    cdef bint find_nearest(
        self, int a, int candidate, double min_distance, bint trusted
    ) noexcept nogil:
        """Set the nearest cluster of `a` and return True, if its list proves it or is `trusted`.

        `candidate`, at distance `min_distance`, wins ties.
        """
        cdef int* ids = self.lists.ids + a * self.lists.length
        cdef double* lower_bounds = self.lists.lower_bounds + a * self.lists.length
        cdef double unlisted_bound = (
            INFINITY if trusted else self.lists.unlisted_bounds[a] * TIE_FACTOR
        )
        cdef double bound
        cdef Py_ssize_t n_exact = 0, k, best
        cdef int b, nearest = candidate
        # Compute exact distances in the order of the bounds, and move those entries to the front.
        while n_exact < self.lists.length:
            best, bound = n_exact, lower_bounds[n_exact]
            for k in range(n_exact + 1, self.lists.length):
                best = k if lower_bounds[k] < bound else best
                bound = min(bound, lower_bounds[k])
            if bound >= min_distance or bound > unlisted_bound:
                break
            b = self.find(ids[best])
            for k in range(n_exact):
                if ids[k] == b:
                    ids[best], lower_bounds[best] = NO_NEIGHBOR, INFINITY
                    break
            else:
                ids[best], lower_bounds[best] = ids[n_exact], lower_bounds[n_exact]
                bound = min_distance if b == nearest else self.compute_distance(a, b)
                ids[n_exact], lower_bounds[n_exact] = b, bound
                n_exact += 1
                if bound < min_distance:
                    nearest, min_distance = b, bound
        if nearest == NO_NEIGHBOR or min_distance > unlisted_bound:
            return False
        self.clusters[a].nearest, self.clusters[a].min_distance = nearest, min_distance
        self.clusters[a].nearest_count = self.clusters[nearest].count
        return True

    def resolve_nearest(self, const Py_ssize_t[::1] queries, bint trusted):
        """Find the nearest cluster of each of `queries`; return those whose lists are inconclusive.

        Threads may call this concurrently for different clusters.
        """
        out = np.empty(queries.shape[0], np.intp)
        cdef Py_ssize_t[::1] unresolved = out
        cdef Py_ssize_t i, count = 0
        with nogil:
            for i in range(queries.shape[0]):
                if not self.find_nearest(queries[i], NO_NEIGHBOR, INFINITY, trusted):
                    unresolved[count] = queries[i]
                    count += 1
        return out[:count]

    cdef void merge_lists(
        self, int a, int b, double merge_distance, double weight_a, double weight_b
    ) noexcept nogil:
        """Merge the list of `b` into that of `a`. The monotonic update formula preserves bounds."""
        cdef int ids[2 * MAX_LIST_LENGTH]
        cdef double lower_bounds[2][2 * MAX_LIST_LENGTH + MAX_LANES]
        cdef double sizes[2 * MAX_LIST_LENGTH + MAX_LANES]
        cdef Py_ssize_t lanes = BYTES // sizeof(double), length = self.lists.length
        cdef Py_ssize_t count = 0, side, k, index, n_kept = 0
        cdef double unlisted_bounds[2]
        cdef int c
        unlisted_bounds[0] = self.lists.unlisted_bounds[a]
        unlisted_bounds[1] = self.lists.unlisted_bounds[b]
        for side in range(2):
            for k in range((b if side else a) * length, ((b if side else a) + 1) * length):
                c = a if self.lists.ids[k] == NO_NEIGHBOR else self.find(self.lists.ids[k])
                if c != a:
                    index = self.clusters[c].entry
                    if index == NO_NEIGHBOR:
                        self.clusters[c].entry = index = count
                        ids[index], sizes[index] = c, self._sizes[c]
                        lower_bounds[0][index] = unlisted_bounds[0]
                        lower_bounds[1][index] = unlisted_bounds[1]
                        count += 1
                    lower_bounds[side][index] = min(
                        lower_bounds[side][index], self.lists.lower_bounds[k]
                    )
                self.lists.ids[k], self.lists.lower_bounds[k] = NO_NEIGHBOR, INFINITY
        # The entries after the last represent all unlisted clusters.
        for k in range(count, count + lanes):
            lower_bounds[0][k] = unlisted_bounds[0]
            lower_bounds[1][k] = unlisted_bounds[1]
            sizes[k] = self.min_size
        for k in range(count // lanes + 1):
            store(&lower_bounds[0][k * lanes], update_distances(
                self.method, maximum(load(&lower_bounds[0][k * lanes]), splat(merge_distance)),
                maximum(load(&lower_bounds[1][k * lanes]), splat(merge_distance)), merge_distance,
                self._sizes[a], self._sizes[b], weight_a, weight_b, load(&sizes[k * lanes]),
            ))
        for k in range(count):
            self.clusters[ids[k]].entry = NO_NEIGHBOR
            if lower_bounds[0][k] <= lower_bounds[0][count] * TIE_FACTOR:
                insert_neighbor(&self.lists, a, ids[k], lower_bounds[0][k])
                n_kept += 1
        self.lists.unlisted_bounds[a] = lower_bounds[0][count]
        if n_kept > length:
            self.lists.unlisted_bounds[a] = min(
                lower_bounds[0][count], get_last_bound(&self.lists, a)
            )

    cdef void merge_centers(self, Py_ssize_t a, Py_ssize_t b, double weight_b) noexcept nogil:
        cdef const double* offset_a = self.get_offset(a)
        if self._offset_indices[b]:
            self.free_offsets[self.n_free] = self._offset_indices[b]
            self.n_free += 1
        if not self._offset_indices[a] and self.n_free:
            self.n_free -= 1
            self._offset_indices[a] = self.free_offsets[self.n_free]
        elif not self._offset_indices[a]:
            self.n_offsets += 1
            self._offset_indices[a] = self.n_offsets
        move_center(
            self.get_offset(a), self.rows + a * self.n_features, offset_a,
            self.rows + b * self.n_features, self.get_offset(b), self.n_features, weight_b,
        )

    cdef void scale_weights(self, int a, double factor) noexcept nogil:
        cdef int _member
        for _member in range(self.clusters[a].count):
            self._member_weights[a] *= factor
            a = self.clusters[a].next_member

    cdef void merge(self, int a, int b, double merge_distance) noexcept nogil:
        cdef Cluster* target = self.clusters + a
        cdef Cluster* source = self.clusters + b
        cdef double* variances = self.lists.variances
        cdef double weight_a = get_merge_weight(self.method, self._sizes[a], self._sizes[b])
        cdef double weight_b = get_merge_weight(self.method, self._sizes[b], self._sizes[a])
        cdef double term = merge_distance * (
            self.lists.half_inverse_sizes[a] + self.lists.half_inverse_sizes[b]
        )
        source.parent = a
        self.merge_lists(a, b, merge_distance, weight_a, weight_b)
        if self._offsets != NULL and self.method != WARD:
            term = self.compute_center_term(a, b)
        # Variances convert center distances to means over members; for Ward, the reverse.
        if (self._offsets != NULL) != (self.method == WARD):
            variances[a] = (
                weight_a * variances[a] + weight_b * variances[b] + weight_a * weight_b * term
            )
        if self._offsets != NULL:
            self.merge_centers(a, b, weight_b)
        else:
            self.scale_weights(a, weight_a)
            self.scale_weights(b, weight_b)
            target.next_member, source.next_member = source.next_member, target.next_member
        self._sizes[a] += self._sizes[b]
        if self.method == WARD:
            self.lists.half_inverse_sizes[a] = 0.5 / self._sizes[a]
        target.count, source.count = target.count + source.count, 0
        target.nearest, target.mark = NO_NEIGHBOR, 0
        self._pairs[2 * self.n_merges], self._pairs[2 * self.n_merges + 1] = a, b
        self._heights[self.n_merges] = merge_distance
        self.n_merges += 1

    def follow_chains(
        self, const Py_ssize_t[::1] starts, Py_ssize_t max_unresolved, advance, bint lazy=True
    ):
        """Follow a chain from each of `starts`, merging reciprocal nearest neighbors.

        A chain is blocked at a cluster whose list is inconclusive; return at most `max_unresolved`
        such clusters. If `lazy`, it is also blocked at a cluster whose former nearest is part of a
        blocked one.
        """
        out = np.empty(max_unresolved, np.intp)
        cdef Py_ssize_t[::1] unresolved = out
        cdef int[::1] chain = np.empty(starts.shape[0], np.int32)
        cdef Py_ssize_t i = 0, n_unresolved = 0, length = 0, reported = self.n_merges, work = 0
        cdef Cluster* clusters = self.clusters
        cdef int tip, previous, nearest, n_terms
        cdef double min_distance
        self.n_sweeps += 1
        cdef int blocked = self.n_sweeps, on_chain = -self.n_sweeps
        with nogil:
            while (
                i < starts.shape[0] and n_unresolved < max_unresolved and self.n_merges < self.n - 1
            ):
                if length == 0:
                    if clusters[starts[i]].count == 0 or clusters[starts[i]].mark == blocked:
                        i += 1
                        continue
                    chain[0], clusters[starts[i]].mark, length = starts[i], on_chain, 1
                tip, previous, min_distance = chain[length - 1], NO_NEIGHBOR, INFINITY
                if length > 1:
                    previous = chain[length - 2]
                    min_distance = clusters[previous].min_distance
                n_terms = clusters[tip].count if self._offsets == NULL else 1
                work += (self.n_features + 64) * n_terms
                if work > REPORT_INTERVAL:
                    report_progress(advance, self.n_merges - reported)
                    work, reported = 0, self.n_merges

                nearest = clusters[tip].nearest
                if lazy and nearest != NO_NEIGHBOR and clusters[self.find(nearest)].mark == blocked:
                    pass  # that cluster is probably still the nearest; defer the lookup
                elif not (
                    self.has_valid_nearest(tip)
                    or self.find_nearest(tip, previous, min_distance, False)
                ):
                    unresolved[n_unresolved] = tip
                    n_unresolved += 1
                else:
                    nearest = clusters[tip].nearest
                    # Only rounding can make an earlier cluster of the chain the nearest.
                    if (
                        clusters[tip].min_distance >= min_distance
                        or clusters[nearest].mark == on_chain
                    ):
                        if clusters[tip].count + clusters[previous].count <= self.max_members:
                            self.merge(min(tip, previous), max(tip, previous), min_distance)
                            length -= 2
                            continue
                    elif clusters[nearest].mark != blocked:
                        chain[length], clusters[nearest].mark = nearest, on_chain
                        length += 1
                        continue
                while length:
                    length -= 1
                    clusters[chain[length]].mark = blocked
        advance(self.n_merges - reported)
        return out[:n_unresolved]
