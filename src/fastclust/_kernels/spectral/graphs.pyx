"""Construction, traversal and coarsening of weighted graphs.

A graph of n nodes is `weights` (nnz,), `indices` (nnz,) and `indptr` (n + 1,) as in CSR; for a
dense matrix, `indices` is None. Self-loops and edges of weight zero are ignored. `start` and `stop`
bound the nodes to process. Arguments are read-only if const, and of shape (n,) unless stated.
"""

from libc.stdint cimport int64_t

from fastclust._kernels.core.union_find cimport find_root
from fastclust._kernels.core.vec cimport prefetch, real

cdef enum:
    LOOKAHEAD = 4  # rows between a prefetch and the use of its cache line


cdef inline const int* get_pointer(const int[::1] indices) noexcept:
    return <const int*>NULL if indices is None or indices.shape[0] == 0 else &indices[0]


cdef inline Py_ssize_t get_neighbor(
    const int* columns, Py_ssize_t edge, Py_ssize_t first
) noexcept nogil:
    return columns[edge] if columns else edge - first


def compare_neighbor_lists(
    const int[:, ::1] neighbors, unsigned char[:, ::1] is_mutual, int[:, ::1] shared_counts,
    unsigned char[::1] is_listed, Py_ssize_t start, Py_ssize_t stop,
):
    """Set `is_mutual` (n, k) to whether a node and its neighbor are in each other's first k.

    Unless None, `shared_counts` (n, k) receives the size of the intersection of both rows of
    `neighbors` (n, list_length), each with its own node. `is_listed` is scratch, zero on entry.
    """
    cdef Py_ssize_t k = is_mutual.shape[1], list_length = neighbors.shape[1], i, a, b
    cdef bint counts_shared = shared_counts is not None
    cdef const int* other_list
    cdef int n_matches
    with nogil:
        for i in range(start, stop):
            if counts_shared:
                is_listed[i] = 1
                for a in range(list_length):
                    is_listed[neighbors[i, a]] = 1
            for a in range(k):
                other_list = &neighbors[neighbors[min(i + LOOKAHEAD, stop - 1), a], 0]
                prefetch(other_list)
                prefetch(other_list + list_length - 1)
                other_list = &neighbors[neighbors[i, a], 0]
                n_matches = 0
                for b in range(k):
                    n_matches |= other_list[b] == <int>i
                is_mutual[i, a] = n_matches
                if counts_shared:
                    n_matches = 1
                    for b in range(list_length):
                        n_matches += is_listed[other_list[b]]
                    shared_counts[i, a] = n_matches
            if counts_shared:
                is_listed[i] = 0
                for a in range(list_length):
                    is_listed[neighbors[i, a]] = 0


def count_reverse_edges(
    const int[:, :] neighbors, const unsigned char[:, ::1] is_mutual, int64_t[::1] counts
):
    """Add to `counts` each node's incoming edges that are not `is_mutual` (n, k)."""
    cdef Py_ssize_t i, a
    with nogil:
        for i in range(is_mutual.shape[0]):
            for a in range(is_mutual.shape[1]):
                counts[neighbors[i, a]] += 1 - is_mutual[i, a]


def write_edges(
    const int[:, :] neighbors, const unsigned char[:, ::1] is_mutual,
    const double[:, :] list_weights, double[::1] weights, int[::1] indices,
    const int64_t[::1] indptr, int64_t[::1] cursors, Py_ssize_t start, Py_ssize_t stop,
):
    """Write each node's k edges at `indptr`, and the reverse of one-way edges at `cursors`.

    `list_weights` has shape (stop - start, k). `cursors` are advanced.
    """
    cdef Py_ssize_t i, a, j
    with nogil:
        for i in range(start, stop):
            for a in range(is_mutual.shape[1]):
                prefetch(&cursors[neighbors[min(i + 2 * LOOKAHEAD, stop - 1), a]])
                j = neighbors[i, a]
                indices[indptr[i] + a] = j
                weights[indptr[i] + a] = list_weights[i - start, a]
                if not is_mutual[i, a]:
                    indices[cursors[j]] = i
                    weights[cursors[j]] = list_weights[i - start, a]
                    cursors[j] += 1


def advance_bfs(
    const real[::1] weights, const int[::1] indices, const int64_t[::1] indptr,
    int[::1] order, int[::1] components, Py_ssize_t[::1] state, Py_ssize_t n_steps,
):
    """Expand up to `n_steps` nodes of a breadth-first search; return True if it is complete.

    Writes the queue `order`, and `components`, which starts as -1. `state` (6,) starts as zeros:
    queue head, queue tail, next root, component count, end of this level, and level count.
    """
    cdef const int* columns = get_pointer(indices)
    cdef Py_ssize_t n = order.shape[0], head = state[0], tail = state[1], i, j, e
    cdef Py_ssize_t last = head + n_steps
    with nogil:
        while tail < n and head < last:
            if head == tail:
                while components[state[2]] >= 0:
                    state[2] += 1
                order[tail] = state[2]
                components[state[2]] = state[3]
                state[3] += 1
                tail += 1
            if columns and head + 4 * LOOKAHEAD < tail:
                prefetch(&indptr[order[head + 4 * LOOKAHEAD]])
                e = indptr[order[head + 2 * LOOKAHEAD]]
                prefetch(columns + e)
                prefetch(&weights[0] + e)
            if head >= state[4]:
                state[4] = tail
                state[5] += 1
            i = order[head]
            head += 1
            for e in range(indptr[i], indptr[i + 1]):
                j = get_neighbor(columns, e, indptr[i])
                if components[j] < 0 and weights[e] > 0:
                    components[j] = components[i]
                    order[tail] = j
                    tail += 1
    state[0], state[1] = head, tail
    return tail == n


def permute_nodes(
    real[::1] new_weights, int[::1] new_indices, const int64_t[::1] new_indptr,
    const double[::1] weights, const int[::1] indices, const int64_t[::1] indptr,
    const int[::1] order, const int[::1] new_ids, double factor, Py_ssize_t start, Py_ssize_t stop,
):
    """Write node order[i], times `factor`, as node i of a new graph. `new_ids` inverts `order`."""
    cdef Py_ssize_t i, e, offset
    with nogil:
        for i in range(start, stop):
            prefetch(&indptr[order[min(i + 4 * LOOKAHEAD, stop - 1)]])
            e = indptr[order[min(i + 2 * LOOKAHEAD, stop - 1)]]
            prefetch(&indices[0] + e)
            prefetch(&weights[0] + e)
            prefetch(&weights[0] + e + 8)
            offset = indptr[order[i]] - new_indptr[i]
            for e in range(new_indptr[i], new_indptr[i + 1]):
                new_indices[e] = new_ids[indices[e + offset]]
                new_weights[e] = <real>(weights[e + offset] * factor)


def compute_degrees(
    const real[::1] weights, const int[::1] indices, const int64_t[::1] indptr,
    double[::1] degrees, double[::1] max_weights, Py_ssize_t start, Py_ssize_t stop,
):
    """Write each node's sum of weights to `degrees`, and its largest to `max_weights`."""
    cdef const int* columns = get_pointer(indices)
    cdef Py_ssize_t i, e
    cdef double total, largest, w
    with nogil:
        for i in range(start, stop):
            total = largest = 0
            for e in range(indptr[i], indptr[i + 1]):
                w = weights[e] if get_neighbor(columns, e, indptr[i]) != i else 0
                total += w
                largest = max(largest, w)
            degrees[i], max_weights[i] = total, largest


def seed_aggregates(
    const real[::1] weights, const int[::1] indices, const int64_t[::1] indptr,
    const double[::1] thresholds, double min_free_fraction, int[::1] aggregates, int n_aggregates,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Aggregate nodes with their free strong neighbors; return the new `n_aggregates`.

    A node is free while its entry of `aggregates` is -1. An edge to j is strong if its weight
    exceeds thresholds[j]. At least `min_free_fraction` of the strong neighbors must be free.
    """
    cdef const int* columns = get_pointer(indices)
    cdef Py_ssize_t i, j, e, n_strong, n_free
    with nogil:
        for i in range(start, stop):
            if aggregates[i] >= 0:
                continue
            n_strong = n_free = 0
            for e in range(indptr[i], indptr[i + 1]):
                j = get_neighbor(columns, e, indptr[i])
                if j != i and weights[e] > thresholds[j]:
                    n_strong += 1
                    n_free += aggregates[j] < 0
            if not n_free or n_free < min_free_fraction * n_strong:
                continue
            aggregates[i] = n_aggregates
            for e in range(indptr[i], indptr[i + 1]):
                j = get_neighbor(columns, e, indptr[i])
                if aggregates[j] < 0 and weights[e] > thresholds[j]:
                    aggregates[j] = n_aggregates
            n_aggregates += 1
    return n_aggregates


def complete_aggregates(
    const real[::1] weights, const int[::1] indices, const int64_t[::1] indptr,
    const int[::1] seeded, int[::1] aggregates, int n_aggregates, Py_ssize_t start, Py_ssize_t stop,
):
    """Add each free node to its strongest neighbor's aggregate; return the new `n_aggregates`.

    `seeded` is a copy of `aggregates` as `seed_aggregates` left it.
    """
    cdef const int* columns = get_pointer(indices)
    cdef Py_ssize_t i, j, e, best_neighbor
    cdef double best_weight, w
    with nogil:
        for i in range(start, stop):
            if aggregates[i] >= 0:
                continue
            best_neighbor, best_weight = i, 0
            for e in range(indptr[i], indptr[i + 1]):
                j = get_neighbor(columns, e, indptr[i])
                # Preferring seeded nodes keeps aggregates from growing into chains.
                w = weights[e] * (1.5 if seeded[j] >= 0 else 1.0)
                if j != i and w > best_weight:
                    best_neighbor, best_weight = j, w
            if aggregates[best_neighbor] < 0:
                aggregates[best_neighbor] = n_aggregates
                n_aggregates += 1
            aggregates[i] = aggregates[best_neighbor]
    return n_aggregates


def list_members(const int[::1] aggregates, int64_t[::1] cursors, int[::1] members):
    """Counting-sort the nodes into `members`, advancing each aggregate's offset in `cursors`."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(aggregates.shape[0]):
            members[cursors[aggregates[i]]] = i
            cursors[aggregates[i]] += 1


def contract_graph(
    const real[::1] weights, const int[::1] indices, const int64_t[::1] indptr,
    const int[::1] aggregates, const int[::1] members, const int64_t[::1] member_indptr,
    double[::1] sums, double[::1] new_weights, int[::1] new_indices, int64_t[::1] lengths,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Write the coarse edges of aggregates `start` to `stop`, and return their number.

    `lengths` (n_aggregates,) receives the edge counts. `sums` (n_aggregates,) is scratch, zero on
    entry. `new_weights` and `new_indices` need one spare element.
    """
    cdef const int* columns = get_pointer(indices)
    cdef Py_ssize_t aggregate, m, i, e, first, count = 0
    cdef int other
    with nogil:
        for aggregate in range(start, stop):
            first = count
            sums[aggregate] = 1  # nonzero, so that no self-loop is written
            for m in range(member_indptr[aggregate], member_indptr[aggregate + 1]):
                i = members[m]
                for e in range(indptr[i], indptr[i + 1]):
                    other = aggregates[get_neighbor(columns, e, indptr[i])]
                    new_indices[count] = other
                    count += (sums[other] == 0) & (weights[e] > 0)
                    sums[other] += weights[e]
            for e in range(first, count):
                new_weights[e] = sums[new_indices[e]]
                sums[new_indices[e]] = 0
            sums[aggregate] = 0
            lengths[aggregate] = count - first
    return count


def compute_cut_weights(
    const double[::1] weights, const int[::1] indices, const int64_t[::1] indptr,
    const int[::1] labels, double[::1] cut_weights, Py_ssize_t start, Py_ssize_t stop,
):
    """Write to `cut_weights` each node's total weight of edges to other `labels`."""
    cdef Py_ssize_t i, e
    cdef double total
    with nogil:
        for i in range(start, stop):
            total = 0
            for e in range(indptr[i], indptr[i + 1]):
                if labels[indices[e]] != labels[i]:
                    total += weights[e]
            cut_weights[i] = total


def move_nodes(
    const double[::1] weights, const int[::1] indices, const int64_t[::1] indptr,
    const double[::1] degrees, int[::1] labels, double[::1] cuts, double[::1] volumes,
    const Py_ssize_t[::1] nodes, unsigned char[::1] is_active, double[::1] cluster_weights,
):
    """Move each of `nodes` to the cluster that lowers Σ cuts / volumes the most, if any does.

    Updates `labels`, `cuts` (k,) and `volumes` (k,), and sets `is_active` for the neighbors of
    moved nodes. `cluster_weights` (k,) is scratch, zero on entry.
    """
    cdef Py_ssize_t index, i, e
    cdef int source, best, other
    cdef double degree, source_cut, change, min_change, other_cut, best_cut
    with nogil:
        for index in range(nodes.shape[0]):
            i = nodes[index]
            source, degree = labels[i], degrees[i]
            if 2 * degree >= volumes[source]:
                continue  # no cluster is emptied
            for e in range(indptr[i], indptr[i + 1]):
                if indices[e] != i:
                    cluster_weights[labels[indices[e]]] += weights[e]
            source_cut = cuts[source] - degree + 2 * cluster_weights[source]
            best = source
            min_change = cuts[source] / volumes[source] - source_cut / (volumes[source] - degree)
            cluster_weights[source] = 0
            for e in range(indptr[i], indptr[i + 1]):
                other = labels[indices[e]]
                if cluster_weights[other]:
                    other_cut = cuts[other] + degree - 2 * cluster_weights[other]
                    change = other_cut / (volumes[other] + degree) - cuts[other] / volumes[other]
                    if change < min_change:
                        best, min_change = other, change
                        best_cut = other_cut
                    cluster_weights[other] = 0
            if best != source:
                labels[i] = best
                cuts[source], cuts[best] = source_cut, best_cut
                volumes[source] -= degree
                volumes[best] += degree
                for e in range(indptr[i], indptr[i + 1]):
                    is_active[indices[e]] = 1


def compute_radii(
    const double[:, ::1] distances, const double[::1] ratios, double[::1] radii, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Set radii[i] to ratios[a] * distances[i, a] for the last a whose next distance exceeds that.

    `distances` (n, list_length) ascend within a row. Without such a jump, a is the last column.
    """
    cdef Py_ssize_t last = distances.shape[1] - 1, i, a
    with nogil:
        for i in range(start, stop):
            radii[i] = ratios[last] * distances[i, last]
            for a in range(last - 1, -1, -1):
                if distances[i, a + 1] > ratios[a] * distances[i, a]:
                    radii[i] = ratios[a] * distances[i, a]
                    break


def link_neighbors(
    const int[:, :] neighbors, const double[:, :] distances, const double[::1] radii,
    int[::1] parents, Py_ssize_t start, Py_ssize_t stop,
):
    """Union each node with its `neighbors` (n, k) whose distance is within the `radii` of both.

    `parents` is a union-find forest in which every root is the lowest index of its set.
    """
    cdef Py_ssize_t i, a, j, root, other
    with nogil:
        for i in range(start, stop):
            root = find_root(&parents[0], i, 1)
            for a in range(neighbors.shape[1]):
                j = neighbors[min(i + LOOKAHEAD, stop - 1), a]
                prefetch(&radii[j])
                prefetch(&parents[j])
                j = neighbors[i, a]
                if distances[i, a] <= min(radii[i], radii[j]):
                    other = find_root(&parents[0], j, 1)
                    if other != root:
                        parents[max(root, other)] = min(root, other)
                        root = min(root, other)
