"""Iterative tree traversals.

Leaves are nodes 0 to n - 1, and merge i makes node n + i from `children[i]`. Children come before
their parents, so a loop over the merges is bottom-up and its reverse is top-down.

`Z` is (n - 1, 4) and `children` (n - 1, 2). `heights` and `values` have an element per merge,
(n - 1,); `sizes` and `offsets` one per node, (2n - 1,). Arguments are only read unless stated.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastclust._kernels.core.buffers cimport as_doubles, as_indices, as_ints
from fastclust._kernels.core.condensed cimport get_condensed_index


def read_merges(const double[:, :] Z, Py_ssize_t[:, ::1] children, Py_ssize_t[::1] sizes):
    """Write `children` and `sizes` from `Z`. Return the first error and its row, or None."""
    cdef Py_ssize_t n = Z.shape[0] + 1, i, side, child
    cdef uint8_t[::1] is_used = np.zeros(2 * n, np.uint8)
    cdef double value
    sizes[:n] = 1
    for i in range(n - 1):
        sizes[n + i] = 0
        for side in range(2):
            value = Z[i, side]
            if value < 0:
                return "contains negative indices", i
            if value >= n + i:
                return "uses non-singleton cluster before it is formed", i
            if value != value or value != <Py_ssize_t>value:
                return "contains indices that are not whole numbers", i
            child = <Py_ssize_t>value
            if is_used[child]:
                return "uses the same cluster more than once", i
            is_used[child] = True
            children[i, side] = child
            sizes[n + i] += sizes[child]
        if not Z[i, 2] >= 0:
            return "contains negative distances" if Z[i, 2] < 0 else "contains NaN distances", i
    return None


def compute_leaf_offsets(const Py_ssize_t[:, ::1] children, const Py_ssize_t[::1] sizes):
    """Return, for each node, the number of leaves to its left."""
    cdef Py_ssize_t n = children.shape[0] + 1, i
    result = np.zeros(2 * n - 1, np.intp)
    cdef Py_ssize_t[::1] offsets = result
    for i in range(n - 2, -1, -1):
        offsets[children[i, 0]] = offsets[n + i]
        offsets[children[i, 1]] = offsets[n + i] + sizes[children[i, 0]]
    return result


def compute_depths(const Py_ssize_t[:, ::1] children):
    """Return, for each node, the number of its ancestors."""
    cdef Py_ssize_t n = children.shape[0] + 1, i
    result = np.zeros(2 * n - 1, np.intp)
    cdef Py_ssize_t[::1] depths = result
    for i in range(n - 2, -1, -1):
        depths[children[i, 0]] = depths[children[i, 1]] = depths[n + i] + 1
    return result


def propagate_labels(const Py_ssize_t[:, ::1] children, Py_ssize_t[::1] labels):
    """Copy each node's non-negative label to its descendants, in `labels` (2n - 1,)."""
    cdef Py_ssize_t n = children.shape[0] + 1, i
    for i in range(n - 2, -1, -1):
        if labels[n + i] >= 0:
            labels[children[i, 0]] = labels[children[i, 1]] = labels[n + i]


cdef inline void sift_node(int* heap, Py_ssize_t size, Py_ssize_t index, int node) noexcept nogil:
    """Insert `node` into a max-heap of `size` elements whose free `index` is its first or last."""
    cdef Py_ssize_t child = 2 * index + 1
    while index and heap[(index - 1) // 2] < node:
        heap[index], index = heap[(index - 1) // 2], (index - 1) // 2
    while child < size:
        child += child + 1 < size and heap[child + 1] > heap[child]
        if heap[child] < node:
            break
        heap[index], index, child = heap[child], child, 2 * child + 1
    heap[index] = node


def label_by_count(const double[:, :] Z, Py_ssize_t n_clusters, bint oldest_first):
    """Return the leaves' labels after the first n - `n_clusters` merges of `Z`.

    A label is the index of the cluster's node in a max-heap or, if `oldest_first`, its rank.
    """
    cdef Py_ssize_t n = Z.shape[0] + 1, i, side
    result, buffer = np.empty(n, np.intp), np.empty(2 * n + n_clusters, np.int32)
    cdef Py_ssize_t* leaf_labels = as_indices(result)
    cdef int* labels = as_ints(buffer)
    cdef int* heap = labels + 2 * n
    for i in range(n - 1):
        if not (0 <= Z[i, 0] < n + i and 0 <= Z[i, 1] < n + i):
            raise ValueError(f"Linkage 'Z' contains a cluster index out of range, in row {i}.")
    heap[0] = 2 * n - 2
    for i in range(1, n_clusters):
        sift_node(heap, i + 1, i, <int>Z[n - 1 - i, 0])
        sift_node(heap, i + 1, 0, <int>Z[n - 1 - i, 1])
    if oldest_first:
        buffer[2 * n :].sort()
    memset(labels, 0, 2 * n * sizeof(int))
    for i in range(n_clusters):
        labels[heap[i]] = i
    for i in range(n - 1 - n_clusters, -1, -1):
        for side in range(2):
            labels[<Py_ssize_t>Z[i, side]] = labels[n + i]
    for i in range(n):
        leaf_labels[i] = labels[i]
    return result


def compute_dyadic_weights(const double[:, :] Z, Py_ssize_t n_clusters):
    """Return each leaf's weight 2^-depth within its cluster, for `n_clusters` of a valid `Z`."""
    cdef Py_ssize_t n = Z.shape[0] + 1, i
    result = np.empty(2 * n - 1)
    cdef double* weights = as_doubles(result)
    for i in range(2 * n - 1):
        weights[i] = 1
    for i in range(n - 1 - n_clusters, -1, -1):
        weights[<Py_ssize_t>Z[i, 0]] = weights[<Py_ssize_t>Z[i, 1]] = weights[n + i] / 2
    return result[:n]


def compute_subtree_maxima(const Py_ssize_t[:, ::1] children, const double[:] values):
    """Return, for each merge, the maximum of `values` over its subtree."""
    cdef Py_ssize_t n = children.shape[0] + 1, i
    result = np.full(2 * n - 1, -np.inf)
    cdef double[::1] maxima = result
    for i in range(n - 1):
        maxima[n + i] = max(values[i], maxima[children[i, 0]], maxima[children[i, 1]])
    return result[n:]


def compute_ancestor_minima(const Py_ssize_t[:, ::1] children, const double[:] values):
    """Return, for each merge, the minimum of `values` over itself and its ancestors."""
    cdef Py_ssize_t n = children.shape[0] + 1, i
    result = np.full(2 * n - 1, np.inf)
    cdef double[::1] minima = result
    for i in range(n - 2, -1, -1):
        minima[n + i] = min(minima[n + i], values[i])
        minima[children[i, 0]] = minima[children[i, 1]] = minima[n + i]
    return result[n:]


def label_by_threshold(
    const Py_ssize_t[:, ::1] children, const double[:] values, double threshold
):
    """Return labels from 1 for the largest subtrees whose value is at most `threshold`.

    They are numbered as SciPy does: left to right, but a singleton after its sibling subtree.
    """
    cdef Py_ssize_t n = children.shape[0] + 1, i, first, second
    cdef int32_t[::1] cluster_counts = np.ones(2 * n - 1, np.int32)
    result = np.ones(2 * n - 1, np.int32)
    cdef int32_t[::1] labels = result
    for i in range(n - 1):
        if not values[i] <= threshold:
            cluster_counts[n + i] = cluster_counts[children[i, 0]] + cluster_counts[children[i, 1]]
    for i in range(n - 2, -1, -1):
        first, second = children[i, 0], children[i, 1]
        if first < n <= second:
            first, second = second, first
        labels[first] = labels[second] = labels[n + i]
        if cluster_counts[n + i] > 1:
            labels[second] += cluster_counts[first]
        else:
            cluster_counts[first] = cluster_counts[second] = 1
    return result[:n].copy()


def find_leaf_merges(const Py_ssize_t[:, ::1] children):
    """Return, for each leaf but 0, its first merge with a lower leaf, and the lowest such leaf."""
    cdef Py_ssize_t n = children.shape[0] + 1, i, a, b
    cdef Py_ssize_t[::1] min_leaves = np.arange(2 * n - 1)
    result = np.zeros((2, n), np.intp)
    cdef Py_ssize_t[:, ::1] merges = result
    for i in range(n - 1):
        a, b = min_leaves[children[i, 0]], min_leaves[children[i, 1]]
        min_leaves[n + i] = min(a, b)
        merges[0, max(a, b)] = i
        merges[1, max(a, b)] = min(a, b)
    return result


def label_levels(
    const double[::1] merge_values, const Py_ssize_t[::1] partners, const double[::1] levels,
    int64_t[:, ::1] labels,
):
    """Write `labels` (n_levels, n), numbered by first appearance, for each of `levels`.

    `partners` (n,) is from `find_leaf_merges`, and `merge_values` (n,) holds the values of its
    merges.
    """
    cdef Py_ssize_t cut, leaf, count
    with nogil:
        for cut in range(levels.shape[0]):
            labels[cut, 0] = 0
            count = 1
            for leaf in range(1, partners.shape[0]):
                labels[cut, leaf] = count
                count += merge_values[leaf] >= levels[cut]
                # The index is computed without a branch, which would be unpredictable.
                labels[cut, leaf] = labels[
                    cut, leaf + (merge_values[leaf] < levels[cut]) * (partners[leaf] - leaf)
                ]


def compute_height_statistics(
    const Py_ssize_t[:, ::1] children, const double[::1] heights, Py_ssize_t depth,
    double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop,
):
    """Write rows `start` to `stop` of the inconsistency matrix `out` (n - 1, 4).

    Its columns are the mean, standard deviation and count of the heights within `depth` levels, and
    the merge's z-score.
    """
    cdef Py_ssize_t n = children.shape[0] + 1, i, _level, side, child, head, count, level_end
    cdef Py_ssize_t[::1] queue = np.empty(n + 1, np.intp)
    cdef double total, squares, offset, variance
    with nogil:
        for i in range(start, stop):
            queue[0], head, count = i, 0, 1
            for _level in range(depth - 1):
                level_end = count
                if head == level_end:
                    break
                while head < level_end:
                    for side in range(2):
                        child = children[queue[head], side]
                        queue[count] = child - n
                        count += child >= n
                    head += 1
            # Offsets from the merge's own height do not cancel, and are zero for equal heights.
            total = squares = 0
            for head in range(1, count):
                offset = heights[i] - heights[queue[head]]
                total += offset
                squares += offset * offset
            variance = (squares - total * total / count) / (count - 1) if count > 1 else 0
            out[i, 0] = heights[i] - total / count
            out[i, 1] = sqrt(max(variance, 0))
            out[i, 2] = count
            out[i, 3] = total / count / out[i, 1] if variance > 0 else 0


def fill_cophenetic_rows(
    const Py_ssize_t[::1] parents, const Py_ssize_t[::1] offsets, const Py_ssize_t[::1] sizes,
    const double[::1] heights, double[::1] out, Py_ssize_t start, Py_ssize_t stop,
):
    """Write the cophenetic distances of leaves `start` to `stop` to the condensed matrix `out`."""
    cdef Py_ssize_t n = heights.shape[0] + 1, leaf, node, parent, index, other
    cdef Py_ssize_t cursor = get_condensed_index(start, start + 1, n)
    cdef double[::1] by_position = np.empty(n)
    cdef double height
    with nogil:
        for leaf in range(start, stop):
            node = leaf
            while node < 2 * n - 2:
                parent = parents[node]
                height = heights[parent - n]
                for index in range(offsets[parent], offsets[node]):
                    by_position[index] = height
                for index in range(offsets[node] + sizes[node], offsets[parent] + sizes[parent]):
                    by_position[index] = height
                node = parent
            for other in range(leaf + 1, n):
                out[cursor] = by_position[offsets[other]]
                cursor += 1


def sum_centered_products(
    const double[::1] x, const double[::1] y, double x_scale, double y_scale, double x_center,
    double y_center,
):
    """Return the sums of u, v, uu, vv and uv, where u = x * x_scale - x_center and v likewise."""
    cdef Py_ssize_t i
    cdef double u, v, sum_u = 0, sum_v = 0, uu = 0, vv = 0, uv = 0
    with nogil:
        for i in range(x.shape[0]):
            u, v = x[i] * x_scale - x_center, y[i] * y_scale - y_center
            sum_u += u
            sum_v += v
            uu += u * u
            vv += v * v
            uv += u * v
    return sum_u, sum_v, uu, vv, uv


def compute_layout(
    const Py_ssize_t[:, ::1] children, const uint8_t[::1] is_drawn, const uint8_t[::1] is_below
):
    """Traverse the merges for which `is_drawn` (n - 1,) is set, from left to right.

    Return the dendrogram's leaves, its links in post-order, each drawn node's x coordinate, and for
    each merge the id of its run of consecutive `is_below` (n - 1,) links, or -1.
    """
    cdef Py_ssize_t n = children.shape[0] + 1, node, i, top = 0, n_leaves = 0, n_links = 0, run = 0
    cdef bint in_run = False
    order, positions, run_ids = np.empty((2, n), np.intp), np.empty(2 * n), np.full(n, -1)
    cdef Py_ssize_t[:, ::1] ordered_nodes = order
    cdef double[::1] x = positions
    cdef int64_t[::1] runs = run_ids
    cdef Py_ssize_t[::1] stack = np.empty(n, np.intp)
    cdef uint8_t[::1] visits = np.zeros(n, np.uint8)
    stack[0] = 2 * n - 2
    while top >= 0:
        node = stack[top]
        i = node - n
        if i < 0 or not is_drawn[i]:
            ordered_nodes[0, n_leaves] = node
            x[node] = 10 * n_leaves + 5
            n_leaves += 1
            top -= 1
        elif visits[i] < 2:
            if visits[i] == 1:
                run += in_run and not is_below[i]
                in_run = is_below[i]
                runs[i] = run if in_run else -1
            top += 1
            stack[top] = children[i, visits[i]]
            visits[i] += 1
        else:
            ordered_nodes[1, n_links] = i
            x[node] = (x[children[i, 0]] + x[children[i, 1]]) / 2
            n_links += 1
            top -= 1
    return order[0, :n_leaves], order[1, :n_links], positions, run_ids
