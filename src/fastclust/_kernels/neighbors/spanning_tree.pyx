"""Minimum spanning trees: SLINK on a condensed matrix, and the steps of Borůvka's algorithm.

`neighbors` is a NeighborLists whose groups are the connected components.
"""

from libc.stdint cimport INT64_MAX, int64_t

from fastclust._kernels.core.buffers cimport as_doubles, as_ints
from fastclust._kernels.core.condensed cimport row_offset
from fastclust._kernels.core.progress cimport report_progress
from fastclust._kernels.core.union_find cimport find_root
from fastclust._kernels.neighbors.lists cimport NO_NEIGHBOR, ListsView, view_lists

import numpy as np


def run_slink(matrix, Py_ssize_t n, advance):
    """Return the edges (n - 1, 2) and lengths (n - 1,) of the tree of a condensed `matrix`.

    This is the first loop of SLINK (Sibson, 1973). Rows are added from last to first. Each row
    holds the bottleneck edge of its path to a lower row, its parent. When a row is added, each
    other row keeps the shorter of that edge and its candidate edge to the new row, and passes the
    longer to its old parent.
    """
    pairs, heights, memory = np.empty((n - 1, 2), np.int32), np.empty(n - 1), np.empty(4 * n)
    # An edge is the bit pattern of its length, which sorts like the length, and its packed
    # endpoints, which break ties consistently. The edge of row j is at index j - 1.
    cdef int64_t* lengths = <int64_t*>as_doubles(heights)
    cdef int64_t* ends = <int64_t*>as_doubles(memory)
    cdef int64_t* new_lengths = ends + n
    cdef int64_t* new_ends = ends + 2 * n
    cdef int64_t* parents = ends + 3 * n
    cdef const int64_t* elements = <const int64_t*>as_doubles(matrix)
    cdef int* endpoints = as_ints(pairs)
    cdef int64_t length, end, parent_length, shorter_mask
    cdef Py_ssize_t i, j, parent, offset
    with nogil:
        for i in range(n - 2, -1, -1):
            offset = row_offset(i, n)
            for j in range(i + 1, n):
                new_lengths[j], new_ends[j] = elements[offset + j] & INT64_MAX, i << 32 | j
            for j in range(n - 1, i + 1, -1):
                length, end, parent = new_lengths[j], new_ends[j], parents[j]
                if length <= lengths[j - 1] and length < lengths[j - 1] + (end < ends[j - 1]):
                    lengths[j - 1], length = length, lengths[j - 1]
                    ends[j - 1], end, parents[j] = end, ends[j - 1], i
                parent_length = new_lengths[parent]
                if length == parent_length:
                    new_ends[parent] = min(new_ends[parent], end)
                shorter_mask = (length - parent_length) >> 63
                new_lengths[parent] = min(length, parent_length)
                new_ends[parent] ^= (new_ends[parent] ^ end) & shorter_mask
            lengths[i], ends[i], parents[i + 1] = new_lengths[i + 1], new_ends[i + 1], i
            if i % 256 == 0:
                report_progress(advance, min(n - 1 - i, 256))
        for j in range(n - 1):
            endpoints[2 * j], endpoints[2 * j + 1] = ends[j] >> 32, <int>ends[j]
    return pairs, heights


def update_shortest_edges(
    neighbors, const Py_ssize_t[::1] rows, int first_group, unsigned char[::1] cursors,
    double[::1] lengths, int[:, ::1] edges,
):
    """Update each group's shortest outgoing edge from the lists of `rows`.

    `lengths` (n_groups,), `edges` (n_groups, 2) and `cursors` (n,) are updated; a cursor skips list
    entries that are known to be in the row's own group. Groups below `first_group` belong to
    another thread: return the rows that have an outgoing edge for those.
    """
    cdef ListsView lists = view_lists(neighbors)
    out = np.empty(rows.shape[0], np.intp)
    cdef Py_ssize_t[::1] deferred = out
    cdef Py_ssize_t i, a, k, count = 0
    cdef int group, b = NO_NEIGHBOR
    with nogil:
        for i in range(rows.shape[0]):
            a = rows[i]
            k, group = cursors[a], lists.groups[a]
            while k < lists.length:
                b = lists.ids[a * lists.length + k]
                if b != NO_NEIGHBOR and lists.groups[b] != group:
                    if group < first_group:
                        deferred[count] = a
                        count += 1
                    elif lists.lower_bounds[a * lists.length + k] < lengths[group]:
                        lengths[group] = lists.lower_bounds[a * lists.length + k]
                        edges[group, 0], edges[group, 1] = a, b
                    break
                k += 1
            cursors[a] = k
    return out[:count]


def find_unresolved_rows(neighbors, const Py_ssize_t[::1] rows, const double[::1] lengths):
    """Return the `rows` whose unlisted bound is below their group's entry in `lengths`."""
    cdef ListsView lists = view_lists(neighbors)
    out = np.empty(rows.shape[0], np.intp)
    cdef Py_ssize_t[::1] unresolved = out
    cdef Py_ssize_t i, count = 0
    with nogil:
        for i in range(rows.shape[0]):
            unresolved[count] = rows[i]
            count += lists.unlisted_bounds[rows[i]] < lengths[lists.groups[rows[i]]]
    return out[:count]


def merge_groups(
    int[::1] groups, const double[::1] lengths, const int[:, ::1] edges, const int[::1] counts,
    int[:, ::1] pairs, double[::1] heights,
):
    """Append each group's edge to `pairs` and `heights`, except for cycles and negative lengths.

    `lengths`, `edges` and `counts` have one entry per group. `groups` (n,) is renumbered in place,
    in the order of each group's first row. Return the new row count of each group.
    """
    cdef int[::1] parents = np.arange(counts.shape[0], dtype=np.int32)
    out = np.zeros(counts.shape[0], np.int32)
    cdef int[::1] new_counts = out
    cdef Py_ssize_t g, step = groups.shape[0] - counts.shape[0], count = 0
    cdef int a, b
    with nogil:
        for g in range(counts.shape[0]):
            if lengths[g] >= 0:
                a, b = find_root(&parents[0], g, 1), find_root(&parents[0], groups[edges[g, 1]], 1)
                # All edges of a cycle have the same length, so any one can be dropped.
                parents[max(a, b)] = min(a, b)
                if a != b:
                    pairs[step, 0], pairs[step, 1] = edges[g, 0], edges[g, 1]
                    heights[step] = lengths[g]
                    step += 1
        # A parent has a lower index than its child, so it is renumbered first.
        for g in range(counts.shape[0]):
            a, parents[g] = parents[g], count
            parents[g] = parents[a]
            count += a == g
            new_counts[parents[g]] += counts[g]
        for g in range(groups.shape[0]):
            groups[g] = parents[groups[g]]
    return out[:count]
