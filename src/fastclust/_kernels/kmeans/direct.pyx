"""Nearest centers by the direct formula, for all rows or for those whose margin is not positive.

A row's margin is a lower bound on its second-nearest distance minus its nearest distance. Each
shift of the centers decrements it (Hamerly, "Making k-means even faster", 2010).
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport sqrt
from libc.string cimport memcpy

from fastclust._kernels.core.error_bounds cimport get_rounding_bound, get_underflow_bound
from fastclust._kernels.core.rows cimport RowView, Rows, fetch_row
from fastclust._kernels.core.tile cimport (
    MAX_LANES, MAX_TILE_ROWS, allocate, load_tile, release, squared_distance, tile_bytes, tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Index, Vec, less_equal, load, lowest_bit, mask_bits, real, splat, square_root,
    store, store_index,
)
from fastclust._kernels.kmeans.columnwise cimport (
    MAX_TILES, compute_columnwise_distances, is_columnwise,
)
from fastclust._kernels.kmeans.nearest cimport (
    find_nearest_in_tile, rank_tile, reset_ranking, update_nearest_center, update_ranking,
)
from fastclust._kernels.kmeans.rowwise cimport (
    MAX_POINTS, compute_rowwise_distances, fetch_group, is_column_major, is_rowwise,
)

cdef enum:
    QUEUE_SIZE = 256  # rows collected before their distances are computed
    MIN_TILED_ROWS = 4

cdef struct Pass:
    RowView rows
    Py_ssize_t k
    int* labels
    double* margins  # or NULL
    const double* decrements  # per cluster, or NULL while the margins are uninitialized


def has_column_major_layout(Rows rows):
    """Return True if `rows` is dense and its row stride is smaller than its column stride."""
    return is_column_major(&rows.view)


def assign(
    Rows rows, const real[:, ::1] centers, int[::1] labels, double[::1] margins,
    const double[::1] decrements, Py_ssize_t start, Py_ssize_t stop,
):
    """Assign rows `start` to `stop` to their nearest `centers` (k, n_features).

    `labels` (n_rows) is written. `margins` (n_rows, or None) is updated in place. `decrements` (k)
    is subtracted from the margins; if it is None, they are initialized.
    """
    cdef Py_ssize_t k = centers.shape[0], n_features = centers.shape[1], row
    cdef const real* points = &centers[0, 0]
    cdef Pass work = Pass(rows.view, k, &labels[0], NULL, NULL)
    if margins is not None:
        work.margins = &margins[0]
    if decrements is not None:
        work.decrements = &decrements[0]
    cdef bint is_scalar = rows.view.n_rows < MIN_TILED_ROWS and margins is None
    cdef bint rowwise = is_rowwise(&work.rows, k, <real>0)
    cdef bint columnwise = is_columnwise(&work.rows, k, <real>0) and not rowwise
    cdef size_t n_bytes = n_features * BYTES if rowwise else tile_bytes(n_features)
    n_bytes += columnwise * MAX_TILES * k * TILE_VECS * BYTES
    cdef real* scratch = <real*>allocate(n_features * sizeof(real) if is_scalar else n_bytes)
    with nogil:
        if is_scalar:
            for row in range(start, stop):
                labels[row] = find_nearest_center(
                    fetch_row(scratch, &work.rows, row), points, k, n_features
                )
        elif columnwise:
            row = assign_columnwise(work, scratch, points, start, stop)
            assign_unpruned(work, scratch, points, False, row, stop)
        elif rowwise or work.margins != NULL:
            assign_unpruned(work, scratch, points, rowwise, start, stop)
        # A constant n_features lets the compiler unroll the loop over features.
        elif n_features == 2:
            assign_tiles(work, scratch, points, 2, start, stop)
        elif n_features == 3:
            assign_tiles(work, scratch, points, 3, start, stop)
        else:
            assign_tiles(work, scratch, points, n_features, start, stop)
    release(scratch)


cdef int find_nearest_center(
    const real* row, const real* centers, Py_ssize_t k, Py_ssize_t n_features
) noexcept nogil:
    cdef real min_dist = squared_distance(row, centers, n_features)
    cdef int label = 0, candidate
    for candidate in range(1, k):
        update_nearest_center(&min_dist, &label, candidate, row, centers, n_features)
    return label


cdef inline void assign_tiles(
    Pass work, real* tile, const real* centers, Py_ssize_t n_features, Py_ssize_t start,
    Py_ssize_t stop,
) noexcept nogil:
    cdef Py_ssize_t size = tile_rows(<real>0), lanes = BYTES // sizeof(real), count
    cdef Index[real] nearest[TILE_VECS]
    cdef Vec[real] min_dist[TILE_VECS]
    cdef int tail_labels[MAX_TILE_ROWS]
    cdef int* target
    cdef int v
    while start < stop:
        count = min(size, stop - start)
        load_tile(tile, &work.rows, NULL, start, count)
        find_nearest_in_tile(nearest, min_dist, tile, centers, n_features, NULL, work.k)
        target = work.labels + start if count == size else &tail_labels[0]
        for v in range(TILE_VECS):
            store_index(target + v * lanes, nearest[v])
        if count < size:
            memcpy(work.labels + start, tail_labels, count * sizeof(int))
        start += size


cdef void assign_unpruned(
    Pass work, real* scratch, const real* centers, bint rowwise, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t queue[QUEUE_SIZE + MAX_TILE_ROWS]
    cdef Py_ssize_t size = tile_rows(<real>0), n_queued = 0, count, n_unpruned, done, i
    # Gathering a quarter of a column-major tile costs as much as copying all of it.
    cdef Py_ssize_t whole_tile_threshold = size // 4 if is_column_major(&work.rows) else size
    while start < stop:
        count = min(size, stop - start)
        n_unpruned = find_unpruned(queue + n_queued, &work, start, count)
        if n_unpruned >= whole_tile_threshold and not rowwise:
            for i in range(count):
                queue[n_queued + i] = start + i
            assign_tile(&work, scratch, centers, queue + n_queued, count)
        else:
            n_queued += n_unpruned
        start += size
        if n_queued >= QUEUE_SIZE or start >= stop:
            done = 0
            while done < n_queued and not rowwise:
                assign_tile(&work, scratch, centers, queue + done, min(size, n_queued - done))
                done += size
            if rowwise:
                assign_rowwise(&work, scratch, centers, queue, n_queued)
            n_queued = 0


cdef Py_ssize_t assign_columnwise(
    Pass work, real* sums, const real* centers, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Assign each whole tile that has an unpruned row. Return the first row after the tiles."""
    cdef Py_ssize_t size = tile_rows(<real>0), lanes = BYTES // sizeof(real), n_tiles, t, j, r
    cdef Py_ssize_t tile_starts[MAX_TILES]
    cdef Py_ssize_t row_indices[MAX_TILE_ROWS]
    cdef Index[real] nearest[TILE_VECS]
    cdef Vec[real] min_dist[TILE_VECS]
    cdef Vec[real] second[TILE_VECS]
    cdef int v
    while start + size <= stop:
        n_tiles = 0
        while start + size <= stop and n_tiles < MAX_TILES:
            tile_starts[n_tiles] = start
            n_tiles += find_unpruned(row_indices, &work, start, size) > 0
            start += size
        compute_columnwise_distances(sums, &work.rows, &tile_starts[0], n_tiles, centers, work.k)
        for t in range(n_tiles):
            reset_ranking(nearest, min_dist, second, TILE_VECS)
            for j in range(work.k):
                for v in range(TILE_VECS):
                    update_ranking(
                        nearest, min_dist, second, v,
                        load(sums + (t * work.k + j) * size + v * lanes), j,
                    )
            for r in range(size):
                row_indices[r] = tile_starts[t] + r
            for v in range(TILE_VECS):
                store_labels(
                    &work, row_indices + v * lanes, lanes, nearest[v], min_dist[v], second[v]
                )
    return start


cdef inline Py_ssize_t find_unpruned(
    Py_ssize_t* unpruned, const Pass* work, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Decrement `count` margins; write the rows that fail to `unpruned` and return their count."""
    cdef Py_ssize_t row, n_unpruned = 0
    cdef double margin
    if work.decrements == NULL:
        for row in range(count):
            unpruned[row] = start + row
        return count
    for row in range(start, start + count):
        margin = work.margins[row] * (1 - 2 * DBL_EPSILON) - work.decrements[work.labels[row]]
        work.margins[row], unpruned[n_unpruned] = margin, row
        n_unpruned += not margin > 0
    return n_unpruned


cdef inline unsigned store_labels(
    const Pass* work, const Py_ssize_t* row_indices, Py_ssize_t count, Index[real] nearest,
    Vec[real] min_dist, Vec[real] second,
) noexcept nogil:
    """Store labels and margins. Return a bit for each row whose label may depend on the summation
    order. A positive margin therefore also covers the rounding of later passes."""
    cdef real relative_error = 2 * get_rounding_bound(work.rows.n_features, <real>0)
    cdef Vec[real] margin = (
        square_root(second) * splat(<real>(1 - relative_error))
        - square_root(min_dist) * splat(<real>(1 + relative_error))
        - splat(<real>sqrt(4 * get_underflow_bound(work.rows.n_features, <real>0)))
    )
    cdef int labels[MAX_LANES]
    cdef real margins[MAX_LANES]
    cdef Py_ssize_t r
    store_index(&labels[0], nearest)
    store(&margins[0], margin)
    for r in range(count):
        work.labels[row_indices[r]] = labels[r]
        if work.margins != NULL:
            work.margins[row_indices[r]] = margins[r]
    return mask_bits(less_equal(margin, splat(<real>0))) & ((1u << count) - 1)


cdef void assign_tile(
    const Pass* work, real* tile, const real* centers, const Py_ssize_t* row_indices,
    Py_ssize_t count,
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real)
    cdef Index[real] nearest[TILE_VECS]
    cdef Vec[real] min_dist[TILE_VECS]
    cdef Vec[real] second[TILE_VECS]
    cdef int v
    if row_indices[count - 1] - row_indices[0] == count - 1:
        load_tile(tile, &work.rows, NULL, row_indices[0], count)
    else:
        load_tile(tile, &work.rows, row_indices, 0, count)
    rank_tile(nearest, min_dist, second, tile, centers, work.rows.n_features, NULL, work.k)
    for v in range(TILE_VECS):
        if v * lanes < count:
            store_labels(
                work, row_indices + v * lanes, min(lanes, count - v * lanes), nearest[v],
                min_dist[v], second[v],
            )


cdef void assign_rowwise(
    const Pass* work, real* buffer, const real* centers, const Py_ssize_t* row_indices,
    Py_ssize_t n_rows,
) noexcept nogil:
    cdef Py_ssize_t lanes = BYTES // sizeof(real), n_features = work.rows.n_features, k = work.k
    cdef Py_ssize_t done = 0, count, n_points, j, r
    cdef const real* values[2 * MAX_LANES]
    cdef Index[real] nearest[1]
    cdef Vec[real] min_dist[1]
    cdef Vec[real] second[1]
    cdef Vec[real] distances[MAX_POINTS]
    cdef unsigned unresolved
    while done < n_rows:
        count = min(lanes, n_rows - done)
        fetch_group(&values[0], buffer, &work.rows, row_indices, done, n_rows)
        reset_ranking(nearest, min_dist, second, 1)
        for j in range(k):
            if j % MAX_POINTS == 0:
                n_points = min(k - j, <Py_ssize_t>MAX_POINTS)
                compute_rowwise_distances(
                    distances, values, centers + j * n_features, n_points, n_features
                )
            update_ranking(nearest, min_dist, second, 0, distances[j % MAX_POINTS], j)
        unresolved = store_labels(
            work, row_indices + done, count, nearest[0], min_dist[0], second[0]
        )
        while unresolved:
            r = lowest_bit(unresolved)
            work.labels[row_indices[done + r]] = find_nearest_center(
                values[r], centers, k, n_features
            )
            unresolved &= unresolved - 1
        done += lanes
