"""Convert merges, which identify each cluster by one of its rows, to a linkage matrix."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from fastclust._kernels.core.buffers cimport as_doubles, as_indices, as_ints
from fastclust._kernels.core.tile cimport allocate, release
from fastclust._kernels.core.union_find cimport find_root
from fastclust._kernels.core.vec cimport prefetch

import numpy as np

cdef enum:
    PREFETCH_DISTANCE = 16

cdef struct Root:
    int parent, node, count


def scale_heights(Z, double factor):
    """Multiply the heights of `Z` (n - 1, 4) by `factor` in place; return True if all are finite.
    """
    cdef double* elements = as_doubles(Z)
    cdef bint finite = True
    cdef Py_ssize_t step
    for step in range(len(Z)):
        elements[4 * step + 2] *= factor
        finite &= elements[4 * step + 2] < INFINITY
    return finite


def stable_argsort(heights):
    """Return the stable argsort of non-negative float64 `heights`.

    Sorting integers is several times faster than an indirect sort, so the low bits of each height
    are replaced by its index. Runs with equal high bits are then sorted by the exact heights.
    """
    cdef const double* values = as_doubles(heights)
    cdef Py_ssize_t n = len(heights), first = 0, i, j
    cdef int64_t low_bits = (<int64_t>1 << <int>len(heights).bit_length()) - 1, bits
    order = np.empty(n, np.intp)
    cdef Py_ssize_t* keys = as_indices(order)
    cdef vector[pair[double, int64_t]] run
    for i in range(n):
        memcpy(&bits, &values[i], sizeof(bits))
        keys[i] = bits & INT64_MAX & ~low_bits | i
    order.sort()
    for i in range(1, n + 1):
        if i < n and keys[i] ^ keys[first] <= low_bits:
            continue
        keys[first] &= low_bits
        if i - first > 1:
            run.clear()
            for j in range(first, i):
                run.push_back(pair[double, int64_t](values[keys[j] & low_bits], keys[j] & low_bits))
            sort(run.begin(), run.end())
            for j in range(first, i):
                keys[j] = run[j - first].second
        first = i
    return order


cdef int relabel_nodes(double* rows, Py_ssize_t n) except -1 nogil:
    """Replace the row ids in the linkage matrix `rows` by node ids, and write the leaf counts."""
    cdef Root* roots = <Root*>allocate(n * sizeof(Root))
    cdef Py_ssize_t step, side
    cdef double* row = rows
    cdef int ends[2]
    cdef int a, b
    for a in range(n):
        roots[a] = Root(a, a, 1)
    for step in range(n - 1):
        for side in range(2):
            prefetch(roots + <int>rows[4 * min(step + 2 * PREFETCH_DISTANCE, n - 2) + side])
            prefetch(
                roots + roots[<int>rows[4 * min(step + PREFETCH_DISTANCE, n - 2) + side]].parent
            )
        for side in range(2):
            ends[side] = find_root(<int*>roots, <int>row[side], 3)
        side = roots[ends[0]].count < roots[ends[1]].count
        a, b = ends[side], ends[1 - side]
        row[0], row[1] = min(roots[a].node, roots[b].node), max(roots[a].node, roots[b].node)
        roots[b].parent, roots[a].node = a, n + step
        roots[a].count += roots[b].count
        row[3] = roots[a].count
        row += 4
    release(roots)
    return 0


def build_linkage_matrix(pairs, heights, bint squared, bint monotonic, bint sort_by_height):
    """Return SciPy's linkage matrix for `pairs` (n - 1, 2) and `heights`, which is overwritten.

    If `squared`, take the square roots of the heights. If `monotonic`, raise each height to those
    of its children; a union must then have the first id of its pair. If `sort_by_height`, sort
    stably.
    """
    cdef Py_ssize_t n = len(heights) + 1, step, side
    cdef int* ids = as_ints(pairs)
    cdef double* values = as_doubles(heights)
    Z = np.empty((n - 1, 4))
    cdef double* rows = as_doubles(Z)
    cdef double* max_heights = rows  # per cluster; borrows Z until it is written
    cdef const Py_ssize_t* order
    if n == 1:
        return Z
    if squared:
        for step in range(n - 1):
            values[step] = sqrt(max(values[step], 0.0))
    if monotonic:
        memset(max_heights, 0, n * sizeof(double))
        for step in range(n - 1):
            values[step] = max(
                values[step], max_heights[ids[2 * step]], max_heights[ids[2 * step + 1]]
            )
            max_heights[ids[2 * step]] = values[step]
    steps = stable_argsort(heights) if sort_by_height else np.arange(n - 1)
    order = as_indices(steps)
    with nogil:
        for step in range(n - 1):
            prefetch(ids + 2 * order[min(step + 2 * PREFETCH_DISTANCE, n - 2)])
            prefetch(values + order[min(step + 2 * PREFETCH_DISTANCE, n - 2)])
            for side in range(2):
                rows[4 * step + side] = ids[2 * order[step] + side]
            rows[4 * step + 2] = values[order[step]]
        relabel_nodes(rows, n)
    return Z
