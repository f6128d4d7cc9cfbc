"""Two-pass k-nearest-neighbor search among few targets, whose distances fit in the cache.

With few targets, sorted insertion costs more than the distances. The first pass computes all
distances and a threshold that few more than k of them pass; the second inserts only those.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from fastclust._kernels.core.metric cimport Metric, metric_tile
from fastclust._kernels.core.panel cimport PANEL_POINTS
from fastclust._kernels.core.rows cimport Rows
from fastclust._kernels.core.tile cimport (
    MAX_TILE_ROWS, allocate, load_tile, release, tile_bytes, tile_rows,
)
from fastclust._kernels.core.vec cimport (
    BYTES, TILE_VECS, Vec, equal_index, less_equal, load, load_index, lowest_bit, mask_bits,
    maximum, minimum, real, splat, splat_index, store, where,
)
from fastclust._kernels.neighbors.lists cimport (
    MAX_LIST_LENGTH, NO_NEIGHBOR, ListsView, get_last_bound, insert_neighbor, view_lists,
)

cdef enum:
    N_BUCKETS = 32

cdef struct Hit:
    uint64_t lanes
    Py_ssize_t target


cdef void compute_costs(
    real* costs, const ListsView* lists, const real* tile, const Py_ssize_t* queries,
    Py_ssize_t count, const real* points, Py_ssize_t n_features, const Py_ssize_t* targets,
    Py_ssize_t n_targets, Metric metric, double p, double inverse_scale,
) noexcept nogil:
    """Write `costs` (n_targets, tile size), one query per lane; infinite within a group."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), size = tile_rows(<real>0), first, i, v, a
    cdef Vec[real] distances[PANEL_POINTS * TILE_VECS]
    cdef const real* starts[PANEL_POINTS]
    cdef real variances[MAX_TILE_ROWS]
    cdef real half_inverse_sizes[MAX_TILE_ROWS]
    cdef int groups[MAX_TILE_ROWS]
    cdef real variance, half_inverse_size, like = 0
    cdef int group
    cdef Vec[real] cost
    for i in range(size):
        a = queries[min(i, count - 1)]
        variances[i] = <real>(lists.variances[a] * inverse_scale)
        half_inverse_sizes[i] = <real>lists.half_inverse_sizes[a]
        groups[i] = lists.groups[a]
    first = 0
    while first < n_targets:
        for i in range(PANEL_POINTS):
            starts[i] = points + targets[min(first + i, n_targets - 1)] * n_features
        metric_tile(&distances[0], tile, starts, PANEL_POINTS, n_features, metric, p)
        for i in range(min(<Py_ssize_t>PANEL_POINTS, n_targets - first)):
            a = targets[first + i]
            variance = <real>(lists.variances[a] * inverse_scale)
            half_inverse_size = <real>lists.half_inverse_sizes[a]
            group = lists.groups[a]
            for v in range(TILE_VECS):
                cost = load(&variances[v * lanes]) + splat(variance) + distances[i * TILE_VECS + v]
                store(costs + (first + i) * size + v * lanes, where(
                    equal_index(load_index(&groups[v * lanes], like), splat_index(group, like)),
                    splat(<real>INFINITY),
                    cost / (load(&half_inverse_sizes[v * lanes]) + splat(half_inverse_size)),
                ))
        first += PANEL_POINTS


cdef inline Vec[real] compute_threshold(
    const real* costs, Py_ssize_t n_targets, Py_ssize_t length
) noexcept nogil:
    """Return an upper bound on the cost of rank `length`: that rank among the bucket minima."""
    cdef Py_ssize_t size = tile_rows(<real>0), j, k
    cdef Vec[real] minima[N_BUCKETS]
    cdef Vec[real] smallest[MAX_LIST_LENGTH]
    cdef Vec[real] cost, entry
    for j in range(N_BUCKETS):
        minima[j] = splat(<real>INFINITY)
    for k in range(length):
        smallest[k] = splat(<real>INFINITY)
    for j in range(n_targets):
        minima[j & (N_BUCKETS - 1)] = minimum(minima[j & (N_BUCKETS - 1)], load(costs + j * size))
    for j in range(N_BUCKETS):
        cost = minima[j]
        for k in range(length):
            entry = smallest[k]
            smallest[k], cost = minimum(cost, entry), maximum(cost, entry)
    return smallest[length - 1]


def search_rows(
    neighbors, const real[:, ::1] points, Rows rows, int metric, double p, double distance_scale,
    const Py_ssize_t[::1] queries, const Py_ssize_t[::1] targets,
):
    """Overwrite the lists and unlisted bounds of `queries` with their nearest `targets`.

    The arguments are those of `brute_force_knn.scan_rows`.
    """
    cdef ListsView lists = view_lists(neighbors)
    cdef Py_ssize_t n_features = points.shape[1], size = tile_rows(<real>0), n = targets.shape[0]
    cdef Py_ssize_t lanes = BYTES // sizeof(real), first = 0, count, n_hits, j, v, r, a
    cdef Vec[real] thresholds[TILE_VECS]
    cdef uint64_t passed
    cdef real* tile = <real*>allocate(
        tile_bytes(n_features) + n * (TILE_VECS * BYTES + sizeof(Hit))
    )
    cdef real* costs = tile + tile_bytes(n_features) // sizeof(real)
    cdef Hit* hits = <Hit*>(costs + n * size)
    with nogil:
        while first < queries.shape[0]:
            count = min(size, queries.shape[0] - first)
            load_tile(tile, &rows.view, &queries[0], first, count)
            compute_costs(
                costs, &lists, tile, &queries[first], count, &points[0, 0], n_features, &targets[0],
                n, <Metric>metric, p, 1 / distance_scale,
            )
            for v in range(TILE_VECS):
                thresholds[v] = compute_threshold(costs + v * lanes, n, lists.length)
            n_hits = 0
            for j in range(n):
                passed = 0
                for v in range(TILE_VECS):
                    passed |= <uint64_t>mask_bits(
                        less_equal(load(costs + j * size + v * lanes), thresholds[v])
                    ) << (v * lanes)
                hits[n_hits] = Hit(passed & (~<uint64_t>0 >> (64 - count)), j)
                n_hits += hits[n_hits].lanes != 0
            for r in range(count):
                a = queries[first + r]
                for j in range(a * lists.length, (a + 1) * lists.length):
                    lists.ids[j], lists.lower_bounds[j] = NO_NEIGHBOR, INFINITY
            for v in range(n_hits):
                passed, j = hits[v].lanes, hits[v].target
                while passed:
                    r = lowest_bit(passed)
                    passed &= passed - 1
                    insert_neighbor(
                        &lists, queries[first + r], targets[j], distance_scale * costs[j * size + r]
                    )
            for r in range(count):
                lists.unlisted_bounds[queries[first + r]] = get_last_bound(
                    &lists, queries[first + r]
                )
            first += count
    release(tile)
