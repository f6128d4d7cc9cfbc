"""The dynamic-programming table of optimal leaf ordering, filled by min-plus products.

Rows and columns are leaves in the tree's current order, so each node is a range. Below the
diagonal the table holds distances. Above it, entry (u, w) is the length of the best order of the
smallest subtree that holds both, with u at one end and w at the other. The diagonal is zero.

A merge is described by five bounds: its start, the splits of its left child, of itself and of its
right child, and its stop. A leaf's split is its start. `matrix` is the (n, n) table, and `bounds`
is (n_merges, 5).
"""

import numpy as np

from libc.math cimport INFINITY

from fastclust._kernels.core.condensed cimport get_condensed_index
from fastclust._kernels.core.vec cimport BYTES, Vec, load, minimum, round_up, splat, store

cdef enum:
    ROWS = 4
    VECS = 2
    MAX_LANES = 8
    DEPTH = 256
    STRIP_ROWS = 128  # rows that share the packing of a panel

cdef struct Range:
    Py_ssize_t start, stop

cdef struct View:
    double* origin
    Py_ssize_t row_stride, column_stride

cdef struct Table:
    double* matrix
    Py_ssize_t n


cdef inline Range get_opposite_range(const Py_ssize_t* child, Py_ssize_t leaf) noexcept nogil:
    """Return the leaves that can end an order of `child` (three bounds) that starts at `leaf`."""
    if leaf < child[1] or child[0] == child[1]:
        return Range(child[1], child[2])
    return Range(child[0], child[1])


cdef inline View view_lengths(Table table, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
    """Return the block of optimal lengths at (`row`, `column`); it must not cross the diagonal."""
    if row <= column:
        return View(table.matrix + row * table.n + column, table.n, 1)
    return View(table.matrix + column * table.n + row, 1, table.n)


cdef inline void pack_panel(
    const double* source, Py_ssize_t stride, Py_ssize_t depth_stride, Py_ssize_t count,
    Py_ssize_t depth, Py_ssize_t panel_width, double* panel,
) noexcept nogil:
    cdef Py_ssize_t i, k
    for k in range(depth):
        for i in range(panel_width):
            panel[k * panel_width + i] = source[min(i, count - 1) * stride + k * depth_stride]


cdef void multiply_min_plus(
    View a, View b, View out, Py_ssize_t n_rows, Py_ssize_t n_terms, Py_ssize_t n_columns,
    double* packed_a,
) noexcept nogil:
    """Set out[i, j] to the minimum over k of a[i, k] + b[k, j], for at most STRIP_ROWS rows."""
    cdef Py_ssize_t lanes = BYTES // sizeof(double), panel_width = VECS * lanes
    cdef Py_ssize_t first = 0, depth, group, row, column, k, i, j, v
    cdef Py_ssize_t n_groups = round_up(n_rows, ROWS) // ROWS
    cdef double* packed_b = packed_a + STRIP_ROWS * DEPTH
    cdef double* out_row
    cdef double tile[ROWS * VECS * MAX_LANES]
    cdef Vec[double] best[ROWS * VECS]
    while first < n_terms:
        depth = min(<Py_ssize_t>DEPTH, n_terms - first)
        for group in range(n_groups):
            row = group * ROWS
            pack_panel(
                a.origin + row * a.row_stride + first * a.column_stride, a.row_stride,
                a.column_stride, n_rows - row, depth, ROWS, packed_a + row * depth,
            )
        column = 0
        while column < n_columns:
            pack_panel(
                b.origin + first * b.row_stride + column * b.column_stride, b.column_stride,
                b.row_stride, n_columns - column, depth, panel_width, packed_b,
            )
            for group in range(n_groups):
                row = group * ROWS
                for i in range(ROWS * VECS):
                    best[i] = splat(<double>INFINITY)
                for k in range(depth):
                    for i in range(ROWS):
                        for v in range(VECS):
                            best[i * VECS + v] = minimum(
                                best[i * VECS + v],
                                splat(packed_a[row * depth + k * ROWS + i])
                                + load(packed_b + k * panel_width + v * lanes),
                            )
                for i in range(ROWS * VECS):
                    store(tile + i * lanes, best[i])
                for i in range(min(<Py_ssize_t>ROWS, n_rows - row)):
                    out_row = out.origin + (row + i) * out.row_stride + column
                    for j in range(min(panel_width, n_columns - column)):
                        out_row[j] = min(
                            out_row[j] if first else INFINITY, tile[i * panel_width + j]
                        )
            column += panel_width
        first += depth


cdef void fill_strip(
    Table table, const Py_ssize_t* bounds, Py_ssize_t start, Py_ssize_t stop, double* scratch
) noexcept nogil:
    """Write the optimal lengths from leaves `start` to `stop` to all leaves of the right child.

    The leaves must all lie on one side of the left child's split.
    """
    cdef Py_ssize_t middle = bounds[2], n_right = bounds[4] - middle, side
    cdef Range inner = get_opposite_range(bounds, start), ends
    cdef double* partial_lengths = scratch + (STRIP_ROWS + VECS * BYTES) * DEPTH
    # The shortest paths through the left child to each leaf of the right child.
    multiply_min_plus(
        view_lengths(table, start, inner.start),
        View(table.matrix + middle * table.n + inner.start, 1, table.n),
        View(partial_lengths, n_right, 1), stop - start, inner.stop - inner.start, n_right, scratch,
    )
    # Their extensions through the right child.
    for side in range(2):
        ends = Range(bounds[2 + side], bounds[3 + side])
        inner = get_opposite_range(bounds + 2, ends.start)
        if ends.start < ends.stop:
            multiply_min_plus(
                View(partial_lengths + inner.start - middle, n_right, 1),
                view_lengths(table, inner.start, ends.start),
                view_lengths(table, start, ends.start),
                stop - start, inner.stop - inner.start, ends.stop - ends.start, scratch,
            )


def fill_merges(
    double[:, ::1] matrix, const Py_ssize_t[:, ::1] bounds, Py_ssize_t start, Py_ssize_t stop
):
    """Write rows `start` to `stop` of `matrix` for each merge in `bounds`, in order."""
    cdef Table table = Table(&matrix[0, 0], matrix.shape[0])
    cdef double[::1] scratch = np.empty((STRIP_ROWS + VECS * BYTES) * DEPTH + STRIP_ROWS * table.n)
    cdef Py_ssize_t merge, side, first, last, n_rows
    with nogil:
        for merge in range(bounds.shape[0]):
            for side in range(2):
                first, last = max(start, bounds[merge, side]), min(stop, bounds[merge, side + 1])
                while first < last:
                    n_rows = last - first
                    if n_rows > STRIP_ROWS:  # the last two strips get similar sizes
                        n_rows = min(<Py_ssize_t>STRIP_ROWS, round_up((n_rows + 1) // 2, ROWS))
                    fill_strip(table, &bounds[merge, 0], first, first + n_rows, &scratch[0])
                    first += n_rows


def scatter_distances(
    const double[::1] condensed, double scale, const Py_ssize_t[::1] positions,
    double[:, ::1] matrix, Py_ssize_t start, Py_ssize_t stop,
):
    """Write the `condensed` distances of leaves `start` to `stop` below the diagonal of `matrix`.

    They are multiplied by `scale`. `positions` (n,) maps each leaf to its row of `matrix`.
    """
    cdef Py_ssize_t n = matrix.shape[0], i, j, index = get_condensed_index(start, start + 1, n)
    with nogil:
        for i in range(start, stop):
            for j in range(i + 1, n):
                matrix[max(positions[i], positions[j]), min(positions[i], positions[j])] = (
                    condensed[index] * scale
                )
                index += 1


def trace_back(
    double[:, ::1] matrix, const Py_ssize_t[:, ::1] bounds, const Py_ssize_t[:, ::1] children,
    Py_ssize_t first, Py_ssize_t last,
):
    """Return a mask of the merges to swap for the optimal order from leaf `first` to `last`."""
    cdef Table table = Table(&matrix[0, 0], matrix.shape[0])
    cdef Py_ssize_t n = table.n, merge, u, w, m, k, left_end, right_end, left, right
    cdef Py_ssize_t[:, ::1] ends = np.empty((2 * n - 1, 2), np.intp)
    cdef double[::1] left_lengths = np.empty(n)
    result = np.zeros(n - 1, np.uint8)
    cdef unsigned char[::1] swapped = result
    cdef Range left_range, right_range
    cdef double best, length, right_length
    cdef bint swap
    ends[2 * n - 2, 0], ends[2 * n - 2, 1] = first, last
    with nogil:
        for merge in range(n - 2, -1, -1):
            swap = swapped[merge] = ends[n + merge, 0] > ends[n + merge, 1]
            u, w = ends[n + merge, <int>swap], ends[n + merge, 1 - swap]
            left_range = get_opposite_range(&bounds[merge, 0], u)
            right_range = get_opposite_range(&bounds[merge, 2], w)
            for m in range(left_range.start, left_range.stop):
                left_lengths[m] = view_lengths(table, u, m).origin[0]
            best, left_end, right_end = INFINITY, left_range.start, right_range.start
            for k in range(right_range.start, right_range.stop):
                right_length = view_lengths(table, k, w).origin[0]
                for m in range(left_range.start, left_range.stop):
                    length = left_lengths[m] + matrix[k, m] + right_length
                    if length < best:
                        best, left_end, right_end = length, m, k
            left, right = children[merge, 0], children[merge, 1]
            ends[left, <int>swap], ends[left, 1 - swap] = u, left_end
            ends[right, <int>swap], ends[right, 1 - swap] = right_end, w
    return result.view(bool)
