"""Distances from CSR rows to dense centers, as |x|² - 2 x·c + |c|².

That cancels for rows much nearer to a center than to the origin; the direct formula on the
densified row is then used instead.
"""

from libc.math cimport INFINITY, sqrt

from fastclust._kernels.core.csr cimport sparse_dots, sparse_offsets, squared_length
from fastclust._kernels.core.error_bounds cimport get_rounding_bound, get_underflow_bound
from fastclust._kernels.core.rows cimport RowView, Rows, fetch_row, first_entry
from fastclust._kernels.core.tile cimport MAX_LANES, allocate, release, squared_distance
from fastclust._kernels.core.vec cimport (
    BYTES, Vec, equal, load, lowest_bit, mask_bits, maximum, min_lanes, minimum, real, splat, store,
    transpose, where,
)
from fastclust._kernels.kmeans.nearest cimport update_nearest_center

cdef enum:
    MAX_VECS = 8
    BATCH = 256

cdef struct TopTwo:  # the center with the lowest score, and the second-lowest score
    Py_ssize_t label
    double best, second

# A squared distance below this fraction of the row's squared norm has lost too many digits.
cdef double CANCELLATION_RATIO = 1.0 / 16

LANE_BYTES = BYTES


def transpose_centers(
    const real[:, ::1] centers, real[:, ::1] columns, Py_ssize_t start, Py_ssize_t stop
):
    """Write features `start` to `stop` of `centers` (k, n_features) to `columns` (n_features,
    padded k). Padding lanes repeat the last center."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), k = centers.shape[0], j, r
    cdef Vec[real] square[MAX_LANES]
    with nogil:
        while start + lanes <= stop:
            for j in range(columns.shape[1] // lanes):
                for r in range(BYTES // sizeof(real)):
                    square[r] = load(&centers[min(j * lanes + r, k - 1), start])
                transpose(&square[0])
                for r in range(BYTES // sizeof(real)):
                    store(&columns[start + r, j * lanes], square[r])
            start += lanes
        for r in range(start, stop):
            for j in range(columns.shape[1]):
                columns[r, j] = centers[min(j, k - 1), r]


cdef inline double score_lanes(
    real* scores, int n_vecs, const RowView* rows, Py_ssize_t row, const real* columns,
    const real* norms, Py_ssize_t padded_k,
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), v
    cdef Vec[real] dots[MAX_VECS]
    cdef double square = sparse_dots(dots, n_vecs, rows, row, columns, padded_k)
    for v in range(n_vecs):
        store(scores + v * lanes, load(norms + v * lanes) - dots[v] - dots[v])
    return square


cdef inline double score_row(
    real* scores, const RowView* rows, Py_ssize_t row, const real* columns, const real* norms,
    Py_ssize_t padded_k,
) noexcept nogil:
    """Write |c|² - 2 x·c to `scores` for every lane of `columns`; return |x|²."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), done = 0, n_vecs
    cdef const real* table
    cdef const real* block_norms
    cdef real* out
    cdef double square = 0
    while done < padded_k:
        n_vecs = min((padded_k - done) // lanes, <Py_ssize_t>MAX_VECS)
        out, table, block_norms = scores + done, columns + done, norms + done
        # Each count gets its own unrolled copy of the product.
        if n_vecs == 1:
            square = score_lanes(out, 1, rows, row, table, block_norms, padded_k)
        elif n_vecs == 2:
            square = score_lanes(out, 2, rows, row, table, block_norms, padded_k)
        elif n_vecs == 3:
            square = score_lanes(out, 3, rows, row, table, block_norms, padded_k)
        elif n_vecs == 4:
            square = score_lanes(out, 4, rows, row, table, block_norms, padded_k)
        elif n_vecs == 5:
            square = score_lanes(out, 5, rows, row, table, block_norms, padded_k)
        elif n_vecs == 6:
            square = score_lanes(out, 6, rows, row, table, block_norms, padded_k)
        elif n_vecs == 7:
            square = score_lanes(out, 7, rows, row, table, block_norms, padded_k)
        else:
            square = score_lanes(out, MAX_VECS, rows, row, table, block_norms, padded_k)
        done += n_vecs * lanes
    return square


cdef inline TopTwo find_top_two(const real* scores, Py_ssize_t padded_k) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), j
    cdef Vec[real] lowest = load(scores), second = splat(<real>INFINITY), best_scores, block
    cdef unsigned is_best
    cdef TopTwo top_two
    for j in range(1, padded_k // lanes):
        block = load(scores + j * lanes)
        second, lowest = minimum(second, maximum(lowest, block)), minimum(lowest, block)
    top_two.best = min_lanes(lowest)
    best_scores = splat(<real>top_two.best)
    is_best = mask_bits(equal(lowest, best_scores))
    top_two.second = min_lanes(where(equal(lowest, best_scores), second, lowest))
    if is_best & (is_best - 1):
        top_two.second = top_two.best
    top_two.label = 0
    for j in reversed(range(padded_k // lanes)):
        is_best = mask_bits(equal(load(scores + j * lanes), best_scores))
        top_two.label = j * lanes + lowest_bit(is_best) if is_best else top_two.label
    return top_two


cdef inline void label_rows(
    int* labels, double* margins, real* scores, const RowView* rows, const Py_ssize_t* row_indices,
    Py_ssize_t count, const real* centers, Py_ssize_t k, const real* columns, const real* norms,
    Py_ssize_t padded_k,
) noexcept nogil:
    cdef Py_ssize_t i, row, n_entries
    cdef double square, near, far, tolerance
    cdef double underflow = get_underflow_bound(rows.n_features, <real>0)
    cdef TopTwo top_two
    for i in range(count):
        row = row_indices[i]
        square = score_row(scores, rows, row, columns, norms, padded_k)
        top_two = find_top_two(scores, padded_k)
        labels[row], near, far = top_two.label, square + top_two.best, square + top_two.second
        n_entries = first_entry(rows, row + 1) - first_entry(rows, row)
        tolerance = 8 * get_rounding_bound(n_entries, <real>0)
        if margins != NULL:
            # |c|² ≤ 2 |x|² + 2 |x - c|², so a score's rounding error is relative to those two.
            far = far * (1 - tolerance) - tolerance * square - underflow
            margins[row] = (
                sqrt(max(far, 0.0)) - sqrt(near * (1 + tolerance) + tolerance * square + underflow)
            )
        if (
            near < CANCELLATION_RATIO * square
            and top_two.second <= top_two.best + tolerance * square
        ):
            labels[row] = rerank_directly(
                scores, rows, row, centers, k, top_two.label, top_two.best + tolerance * square,
                scores + padded_k,
            )


def assign(
    Rows rows, const real[:, ::1] centers, const real[:, ::1] columns, const real[::1] norms,
    int[::1] labels, double[::1] margins, const double[::1] decrements, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Assign rows `start` to `stop` to their nearest `centers` (k, n_features).

    `columns` is from `transpose_centers`, and `norms` has the squared norm of each of its lanes.
    `labels` (n_rows) and `margins` (n_rows, or None) are updated in place. A row keeps its label if
    its margin exceeds its cluster's entry in `decrements` (k) (Hamerly, 2010).
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(real), k = centers.shape[0], padded_k = columns.shape[1]
    cdef Py_ssize_t count, row
    cdef real* scores = <real*>allocate((padded_k + centers.shape[1]) * sizeof(real))
    cdef double* bounds = <double*>NULL if margins is None else &margins[0]
    cdef RowView view = rows.view
    cdef Py_ssize_t unpruned[BATCH]
    with nogil:
        while start < stop:
            count = 0
            for row in range(start, min(start + BATCH, stop)):
                unpruned[count] = row
                if bounds != NULL:
                    bounds[row] -= decrements[labels[row]]
                count += bounds == NULL or not bounds[row] > 0
            start += BATCH
            # A constant lane count lets the compiler keep the scores in registers.
            if padded_k == lanes:
                label_rows(
                    &labels[0], bounds, scores, &view, unpruned, count, &centers[0, 0], k,
                    &columns[0, 0], &norms[0], lanes,
                )
            else:
                label_rows(
                    &labels[0], bounds, scores, &view, unpruned, count, &centers[0, 0], k,
                    &columns[0, 0], &norms[0], padded_k,
                )
    release(scores)


def write_distances(
    Rows rows, const real[:, ::1] centers, const real[:, ::1] columns, const real[::1] norms,
    real[:, ::1] out, Py_ssize_t start, Py_ssize_t stop,
):
    """Write the distances of rows `start` to `stop` to `out` (n_rows, k). See `assign` for the
    rest."""
    cdef Py_ssize_t padded_k = columns.shape[1], n_features = centers.shape[1], row, j
    cdef real* scores = <real*>allocate((padded_k + n_features) * sizeof(real))
    cdef double square, distance
    with nogil:
        for row in range(start, stop):
            square = score_row(scores, &rows.view, row, &columns[0, 0], &norms[0], padded_k)
            for j in range(centers.shape[0]):
                distance = square + scores[j]
                if distance < CANCELLATION_RATIO * square:
                    distance = squared_distance(
                        fetch_row(scores + padded_k, &rows.view, row), &centers[j, 0], n_features
                    )
                out[row, j] = sqrt(distance)
    release(scores)


cdef int rerank_directly(
    const real* scores, const RowView* rows, Py_ssize_t row, const real* centers, Py_ssize_t k,
    int initial_label, double limit, real* buffer,
) noexcept nogil:
    """Return the nearest of the centers whose `scores` are at most `limit`, by the direct
    formula."""
    cdef const real* values = fetch_row(buffer, rows, row)
    cdef real min_dist = squared_distance(
        values, centers + initial_label * rows.n_features, rows.n_features
    )
    cdef int candidate, label = initial_label
    for candidate in range(k):
        if candidate != initial_label and scores[candidate] <= limit:
            update_nearest_center(&min_dist, &label, candidate, values, centers, rows.n_features)
    return label


def write_assigned_distances(
    Rows rows, const real[:, ::1] centers, const double[::1] norms, const int[::1] labels,
    double[::1] out, Py_ssize_t start,
):
    """Write to `out` (count) the squared distances from rows `start` onward to their assigned
    `centers` (k, n_features). `norms` (k) are squared, and `labels` has shape (n_rows)."""
    cdef Py_ssize_t n_features = centers.shape[1], i, label
    cdef real* buffer = <real*>allocate(n_features * sizeof(real))
    cdef RowView view = rows.view
    cdef double offset
    with nogil:
        for i in range(out.shape[0]):
            label = labels[start + i]
            sparse_offsets(&offset, 1, &view, start + i, &centers[label, 0])
            out[i] = norms[label] + offset
            if out[i] < 1e-6 * norms[label]:
                out[i] = squared_distance(
                    fetch_row(buffer, &view, start + i), &centers[label, 0], n_features
                )
    release(buffer)


def write_squared_norms(const real[:, ::1] centers, double[::1] out):
    """Write the squared norms of `centers` (k, n_features) to `out` (k)."""
    cdef Py_ssize_t j
    with nogil:
        for j in range(centers.shape[0]):
            out[j] = squared_length(&centers[j, 0], centers.shape[1])
