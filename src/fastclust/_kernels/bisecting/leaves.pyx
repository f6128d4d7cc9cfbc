"""Assignment of rows to the leaves of a tree of splits."""

import numpy as np

from fastclust._kernels.bisecting.pair_distances cimport (
    CenterSummary, Distances, compute_dense_distances, compute_sparse_distances, summarize_center,
)
from fastclust._kernels.core.fetch cimport fetch_rows
from fastclust._kernels.core.rows cimport RowView, Rows
from fastclust._kernels.core.tile cimport allocate, release
from fastclust._kernels.core.vec cimport real

cdef enum:
    MAX_BLOCK_ROWS = 256
    BLOCK_ELEMENTS = 2048


def summarize_pairs(const real[:, :, ::1] pairs):
    """Return the `summaries` of `assign_leaves` for `pairs` (n_splits, 2, n_features)."""
    cdef double[:, ::1] out = np.empty((2 * pairs.shape[0], 2))
    cdef Py_ssize_t j
    with nogil:
        for j in range(out.shape[0]):
            (<CenterSummary*>&out[j, 0])[0] = summarize_center(
                &pairs[j // 2, j % 2, 0], pairs.shape[2]
            )
    return out


def assign_leaves(
    Rows rows, const real[:, :, ::1] pairs, const int[:, ::1] children,
    const double[:, ::1] summaries, int[::1] labels, Py_ssize_t start, Py_ssize_t stop,
):
    """Write the leaves of rows `start` to `stop` to `labels` (n_rows).

    `pairs` has shape (n_splits, 2, n_features). `children` (n_splits, 2) holds a later split's
    index, or ~label. `summaries` (2 * n_splits, 2) selects the sparse kernel, and None the dense.
    """
    cdef Py_ssize_t n_features = pairs.shape[2], row
    cdef real* buffer = <real*>allocate(get_block_size(n_features) * n_features * sizeof(real))
    cdef const real* points = &pairs[0, 0, 0]
    cdef const int* links = &children[0, 0]
    cdef const CenterSummary* node_summaries
    cdef Distances distances
    cdef Py_ssize_t node
    with nogil:
        if summaries is not None:
            for row in range(start, stop):
                node = 0
                while node >= 0:
                    node_summaries = <const CenterSummary*>&summaries[2 * node, 0]
                    distances = compute_sparse_distances(
                        buffer, &rows.view, row, &pairs[node, 0, 0], node_summaries
                    )
                    node = links[2 * node + (distances.right < distances.left)]
                labels[row] = ~node
        elif n_features == 2:
            assign_dense(&labels[0], buffer, &rows.view, points, links, 2, start, stop)
        elif n_features == 3:
            assign_dense(&labels[0], buffer, &rows.view, points, links, 3, start, stop)
        else:
            assign_dense(&labels[0], buffer, &rows.view, points, links, n_features, start, stop)
    release(buffer)


cdef inline Py_ssize_t get_block_size(Py_ssize_t n_features) noexcept nogil:
    """Return the rows per block; for wide rows, enough to use a column's whole cache line."""
    return min(
        max(BLOCK_ELEMENTS // n_features, 16 if n_features <= 4 * BLOCK_ELEMENTS else 1),
        <Py_ssize_t>MAX_BLOCK_ROWS,
    )


cdef inline void assign_dense(
    int* labels, real* buffer, const RowView* rows, const real* pairs, const int* children,
    Py_ssize_t n_features, Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Advance a block of rows one level at a time, which hides each row's dependency chain."""
    cdef Py_ssize_t size = get_block_size(n_features)
    cdef const real* values[MAX_BLOCK_ROWS]
    cdef Py_ssize_t active[MAX_BLOCK_ROWS]
    cdef Distances distances
    cdef Py_ssize_t node, count, n_active, i, r
    while start < stop:
        count = min(size, stop - start)
        for r in range(count):
            active[r], labels[start + r] = start + r, ~0
        fetch_rows(&values[0], buffer, rows, &active[0], count)
        while count:
            n_active = 0
            for i in range(count):
                r = active[i]
                node = ~labels[r]
                distances = compute_dense_distances(
                    values[r - start], pairs + 2 * node * n_features, n_features
                )
                node = children[2 * node + (distances.right < distances.left)]
                labels[r], active[n_active] = ~node, r
                n_active += node >= 0
            count = n_active
        start += size
