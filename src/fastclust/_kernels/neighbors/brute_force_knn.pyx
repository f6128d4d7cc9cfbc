"""Brute-force k-nearest-neighbor search over rows, a condensed matrix or blocks of distances.

`neighbors` is a NeighborLists, which is updated in place.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint64_t

from fastclust._kernels.core.buffers cimport as_doubles
from fastclust._kernels.core.pair_distance cimport compute_pair_distance
from fastclust._kernels.core.condensed cimport Block, block_offset, view_block
from fastclust._kernels.core.metric cimport SQEUCLIDEAN, Metric, metric_tile
from fastclust._kernels.core.panel cimport PANEL_POINTS, PANEL_ROWS, count_panel_tiles
from fastclust._kernels.core.rows cimport Rows
from fastclust._kernels.core.tile cimport (
    MAX_TILE_ROWS, SQUARED_DIFFERENCE, allocate, load_tile, release, tile_bytes, tile_product,
    tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, equal_index, less, less_equal, load, load_index, lowest_bit, mask_bits,
    maximum, prefetch, real, splat, splat_index, store,
)
from fastclust._kernels.neighbors.lists cimport (
    MAX_LIST_LENGTH, NO_NEIGHBOR, ListsView, get_last_bound, insert_neighbor, view_lists,
)
from fastclust._kernels.neighbors.top_k cimport insert_with_ties

import numpy as np

# Per-lane copies of the list data of a panel of queries, stored in the float type of the search.
cdef struct Panel:
    double thresholds[PANEL_ROWS]  # the last entry of each list
    double variances[PANEL_ROWS]
    double half_inverse_sizes[PANEL_ROWS]
    int groups[PANEL_ROWS]
    int ids[PANEL_ROWS]
    double distance_scale, inverse_scale  # converts distances of the search to those of the lists
    bint symmetric


cdef inline void set_lane(
    Panel* panel, const ListsView* lists, Py_ssize_t lane, Py_ssize_t a, real like
) noexcept nogil:
    (<real*>panel.thresholds)[lane] = <real>(get_last_bound(lists, a) * panel.inverse_scale)
    (<real*>panel.variances)[lane] = <real>(lists.variances[a] * panel.inverse_scale)
    (<real*>panel.half_inverse_sizes)[lane] = <real>lists.half_inverse_sizes[a]
    panel.groups[lane], panel.ids[lane] = lists.groups[a], a


cdef inline uint64_t make_low_mask(Py_ssize_t count) noexcept nogil:
    return ~<uint64_t>0 if count >= 64 else (<uint64_t>1 << max(count, 0)) - 1


cdef inline void insert_tile(
    Panel* panel, const ListsView* lists, Py_ssize_t first, Py_ssize_t b,
    const Vec[real]* distances, uint64_t lane_mask, real threshold, real variance,
    real half_inverse_size,
) noexcept nogil:
    """Insert `b` into the lists of `lane_mask`, and lanes below `threshold` into that of `b`."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), v, index
    cdef real costs[MAX_TILE_ROWS]
    cdef Vec[real] total, limit, divisor
    cdef uint64_t hits = 0, to_lanes = 0, to_b = 0
    for v in range(TILE_VECS):
        index = first + v * lanes
        total = load(<real*>panel.variances + index) + splat(variance) + <Vec[real]>distances[v]
        limit = maximum(load(<real*>panel.thresholds + index), splat(threshold))
        hits |= <uint64_t>mask_bits(
            less(
                total,
                limit * (load(<real*>panel.half_inverse_sizes + index) + splat(half_inverse_size)),
            )
            & ~equal_index(
                load_index(&panel.groups[index], threshold), splat_index(lists.groups[b], threshold)
            )
        ) << (v * lanes)
        store(&costs[v * lanes], total)
    if not hits & lane_mask:
        return
    for v in range(TILE_VECS):
        index = first + v * lanes
        divisor = load(<real*>panel.half_inverse_sizes + index) + splat(half_inverse_size)
        total = load(&costs[v * lanes]) / divisor
        limit = load(<real*>panel.thresholds + index)
        to_lanes |= <uint64_t>mask_bits(less(total, limit)) << (v * lanes)
        to_b |= <uint64_t>mask_bits(less(total, splat(threshold))) << (v * lanes)
        store(&costs[v * lanes], total)
    to_lanes &= hits & lane_mask
    to_b &= hits & lane_mask
    while to_lanes:
        index = first + lowest_bit(to_lanes)
        to_lanes &= to_lanes - 1
        insert_neighbor(lists, panel.ids[index], b, panel.distance_scale * costs[index - first])
        (<real*>panel.thresholds)[index] = <real>(
            get_last_bound(lists, panel.ids[index]) * panel.inverse_scale
        )
    while to_b:
        index = lowest_bit(to_b)
        to_b &= to_b - 1
        insert_neighbor(lists, b, panel.ids[first + index], panel.distance_scale * costs[index])


cdef void scan_panel(
    Panel* panel, const ListsView* lists, const real* tiles, Py_ssize_t count, const real* points,
    Py_ssize_t n_features, const Py_ssize_t* ids, Py_ssize_t n_ids, Py_ssize_t diagonal,
    Metric metric, double p,
) noexcept nogil:
    """Compare up to PANEL_POINTS rows with a panel: row `ids[i]` with lanes > `diagonal` + i."""
    cdef Vec[real] distances[PANEL_POINTS * TILE_VECS]
    cdef const real* starts[PANEL_POINTS]
    cdef const real* tile
    cdef real variances[PANEL_POINTS]
    cdef real half_inverse_sizes[PANEL_POINTS]
    cdef Py_ssize_t size = tile_rows(<real>0), i, b, t
    cdef double inverse_scale = panel.inverse_scale
    cdef uint64_t lane_mask
    for i in range(PANEL_POINTS):
        b = ids[min(i, n_ids - 1)]
        starts[i] = points + b * n_features
        variances[i] = <real>(lists.variances[b] * inverse_scale)
        half_inverse_sizes[i] = <real>lists.half_inverse_sizes[b]
    for t in range(max(diagonal, 0) // size, (count + size - 1) // size):
        tile = tiles + t * (tile_bytes(n_features) // sizeof(real))
        # SQEUCLIDEAN has its own loop, because GCC spills an accumulator in metric_tile.
        if metric == SQEUCLIDEAN:
            tile_product(distances, tile, starts, PANEL_POINTS, n_features, SQUARED_DIFFERENCE)
        else:
            metric_tile(&distances[0], tile, starts, PANEL_POINTS, n_features, metric, p)
        lane_mask = make_low_mask(count - t * size)
        for i in range(n_ids):
            if diagonal + i >= t * size:
                lane_mask &= ~make_low_mask(diagonal + i + 1 - t * size)
            insert_tile(
                panel, lists, t * size, ids[i], &distances[i * TILE_VECS], lane_mask,
                <real>(get_last_bound(lists, ids[i]) * inverse_scale if panel.symmetric else 0),
                variances[i], half_inverse_sizes[i],
            )


def scan_rows(
    neighbors, const real[:, ::1] points, Rows rows, int metric, double p, double distance_scale,
    const Py_ssize_t[::1] queries, const Py_ssize_t[::1] targets, bint symmetric,
):
    """Insert `targets` into the lists of `queries` and, if `symmetric`, vice versa.

    Both index `points` (n, n_features), which `rows` views. If `symmetric`, they must be disjoint
    or identical. Distances between `points` are multiplied by `distance_scale`.
    """
    cdef ListsView lists = view_lists(neighbors)
    cdef Py_ssize_t n_features = points.shape[1], size = tile_rows(<real>0), first = 0, count, i
    cdef Py_ssize_t n_tiles = count_panel_tiles(n_features, <real>0)
    cdef Py_ssize_t n_targets = targets.shape[0]
    cdef bint same = symmetric and queries[0] == targets[0]
    cdef Panel panel
    panel.distance_scale = distance_scale
    panel.inverse_scale = 1 / distance_scale
    panel.symmetric = symmetric
    cdef real* tiles = <real*>allocate(n_tiles * tile_bytes(n_features))
    with nogil:
        while first < queries.shape[0]:
            count = min(n_tiles * size, queries.shape[0] - first)
            for i in range((count + size - 1) // size):
                load_tile(
                    tiles + i * (tile_bytes(n_features) // sizeof(real)), &rows.view, &queries[0],
                    first + i * size, min(size, count - i * size),
                )
            for i in range((count + size - 1) // size * size):
                set_lane(&panel, &lists, i, queries[first + min(i, count - 1)], <real>0)
            i = 0
            while i < (first + count if same else n_targets):
                scan_panel(
                    &panel, &lists, tiles, count, &points[0, 0], n_features, &targets[i],
                    min(<Py_ssize_t>PANEL_POINTS, n_targets - i),
                    i - first if same else -PANEL_POINTS, <Metric>metric, p,
                )
                i += PANEL_POINTS
            first += count
    release(tiles)


def scan_matrix(neighbors, const Py_ssize_t[::1] ids, matrix, double square_scale, rows, columns):
    """Insert both ends of each pair above the diagonal in the block `rows` × `columns`.

    `matrix` is either the condensed matrix of the clusters `ids` or the 2-D block itself. Unless
    `square_scale` is 0, each value is multiplied by it and squared.
    """
    cdef ListsView lists = view_lists(neighbors)
    cdef Block block = view_block(rows, columns, matrix)
    cdef const double* elements = as_doubles(matrix)
    cdef Py_ssize_t n = ids.shape[0], size = tile_rows(<double>0), count, a, j, t, v, start
    cdef Py_ssize_t lanes = BYTES // sizeof(double), left = block.left, right = block.right
    cdef Vec[double] distances[TILE_VECS]
    cdef double partial_tile[MAX_TILE_ROWS]
    cdef const double* values
    cdef const double* next_row
    cdef uint64_t lane_mask
    cdef Panel panel
    panel.distance_scale = panel.inverse_scale = 1
    with nogil:
        while left < right:
            count = min(<Py_ssize_t>PANEL_ROWS, right - left)
            for j in range(PANEL_ROWS):
                set_lane(&panel, &lists, j, ids[left + min(j, count - 1)], <double>0)
            for a in range(block.top, min(block.bottom, left + count - 1)):
                next_row = elements + block_offset(min(a + 1, block.bottom - 1), n, &block) + left
                for t in range(max(a - left, 0) // size, (count + size - 1) // size):
                    for j in range((size + 7) // 8):
                        prefetch(next_row + t * size + 8 * j)
                    start, lane_mask = left + t * size, make_low_mask(count - t * size)
                    values = elements + block_offset(a, n, &block) + start
                    if start <= a or start + size > right:
                        lane_mask &= ~make_low_mask(a + 1 - start)
                        for j in range(size):
                            partial_tile[j] = values[j] if a < start + j < right else 0
                        values = partial_tile
                    for v in range(TILE_VECS):
                        distances[v] = load(values + v * lanes)
                        if square_scale:
                            distances[v] = distances[v] * splat(square_scale)
                            distances[v] = distances[v] * distances[v]
                    insert_tile(
                        &panel, &lists, t * size, ids[a], &distances[0], lane_mask,
                        get_last_bound(&lists, ids[a]), <double>0,
                        <double>lists.half_inverse_sizes[ids[a]],
                    )
            left += count


def rerank_lists(
    neighbors, const double[:, ::1] rows, int metric, double p, const Py_ssize_t[::1] queries
):
    """Replace the lower bounds in the lists of `queries` by sorted distances between `rows`."""
    cdef ListsView lists = view_lists(neighbors)
    cdef int ids[MAX_LIST_LENGTH]
    cdef Py_ssize_t i, a, k
    with nogil:
        for i in range(queries.shape[0]):
            a = queries[i]
            for k in range(lists.length):
                ids[k] = lists.ids[a * lists.length + k]
                lists.lower_bounds[a * lists.length + k] = INFINITY
            for k in range(lists.length):
                if ids[k] != NO_NEIGHBOR:
                    insert_neighbor(&lists, a, ids[k], compute_pair_distance(
                        &rows[a, 0], &rows[ids[k], 0], rows.shape[1], <Metric>metric, p
                    ))


def write_positions(
    real[:, ::1] points, const double[:, ::1] rows, const double[:, ::1] offsets,
    const int[::1] offset_indices, const Py_ssize_t[::1] clusters, const double[::1] origin,
    double scale,
):
    """Write points[a] = (rows[a] - origin + offsets[offset_indices[a]]) * scale for `clusters`.

    `points` and `rows` are (n, n_features). `offsets` and `offset_indices` may both be None.
    """
    cdef const double[::1] zeros = np.zeros(rows.shape[1])
    cdef const double* offset = &zeros[0]
    cdef bint has_offsets = offsets is not None
    cdef Py_ssize_t i, a, f
    with nogil:
        for i in range(clusters.shape[0]):
            a = clusters[i]
            if has_offsets:
                offset = &offsets[offset_indices[a], 0]
            for f in range(rows.shape[1]):
                points[a, f] = <real>((rows[a, f] - origin[f] + offset[f]) * scale)


def subtract_rounding_error(
    neighbors, const real[:, ::1] points, double scale, const Py_ssize_t[::1] queries
):
    """Turn the squared distances between rounded `points` into lower bounds, for `queries`.

    The error of a point x is at most eps |x| / 2, and that of a point at distance d from it at most
    eps (|x| + d) / 2. Summing squares adds a relative error, and underflow an absolute one.
    """
    cdef ListsView lists = view_lists(neighbors)
    cdef double eps = FLT_EPSILON if real is float else DBL_EPSILON, margin, distance
    cdef double shrink = 1 - (points.shape[1] + 16) * eps if real is float else 1
    cdef double underflow = 1e-18 if real is float else 0
    cdef double* lower_bounds
    cdef Py_ssize_t i, a, k
    with nogil:
        for i in range(queries.shape[0]):
            a, margin = queries[i], 0
            for k in range(points.shape[1]):
                margin += <double>points[a, k] * points[a, k]
            margin = 1.01 * eps * sqrt(margin) + underflow
            margin /= scale * sqrt(lists.half_inverse_sizes[a])
            lower_bounds = lists.lower_bounds + a * lists.length
            for k in range(lists.length):
                if lower_bounds[k] < INFINITY:
                    distance = sqrt(lower_bounds[k] * max(shrink, 0.0))
                    lower_bounds[k] = max(distance - margin, 0.0) ** 2
            lists.unlisted_bounds[a] = lower_bounds[lists.length - 1]


def insert_block(
    const real[:, ::1] block, const Py_ssize_t[::1] queries, const Py_ssize_t[::1] columns,
    real[:, ::1] distances, int[:, ::1] rows,
):
    """Insert `block` (m, n), the distances from `queries` (m,) to `columns` (n,), into lists.

    `distances` and `rows` (n_queries, k) are the top-k lists, updated in place.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(real), k = rows.shape[1], n = block.shape[1], i, j, c
    cdef unsigned hits
    cdef Vec[real] values, threshold
    cdef real* query_distances
    cdef int* query_rows
    with nogil:
        for i in range(block.shape[0]):
            query_distances, query_rows = &distances[queries[i], 0], &rows[queries[i], 0]
            for c in range(n // lanes):
                values = load(&block[i, c * lanes])
                threshold = splat(<real>query_distances[k - 1])
                hits = mask_bits(less_equal(values, threshold))
                while hits:
                    j = c * lanes + lowest_bit(hits)
                    hits &= hits - 1
                    insert_with_ties(query_distances, query_rows, k, block[i, j], columns[j])
            for j in range(n - n % lanes, n):
                insert_with_ties(query_distances, query_rows, k, block[i, j], columns[j])


def store_lists(
    const real[:, ::1] source_distances, const int[:, ::1] source_rows,
    const Py_ssize_t[::1] queries, double[:, ::1] distances, int[:, ::1] rows,
):
    """Copy top-k lists (m, k or k + 1) to rows `queries` (m,) of `distances` and `rows` (n, k).

    A list of length k + 1 loses the query itself, or else its last entry.
    """
    cdef Py_ssize_t i, j, source, query
    cdef bint skips_self = source_rows.shape[1] > rows.shape[1]
    with nogil:
        for i in range(queries.shape[0]):
            query, source = queries[i], 0
            for j in range(rows.shape[1]):
                source += skips_self and source_rows[i, source] == query
                distances[query, j] = source_distances[i, source]
                rows[query, j] = source_rows[i, source]
                source += 1
