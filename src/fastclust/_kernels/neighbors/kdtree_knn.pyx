"""k-nearest-neighbor search in a k-d tree, for plain rows and for NeighborLists of clusters.

Nearby queries share one traversal, one query per vector lane. `neighbors` is a NeighborLists, and
`cluster_tree` a ClusterTree.
"""

from libc.math cimport INFINITY

from fastclust._kernels.core.buffers cimport as_doubles, as_ints
from fastclust._kernels.core.tile cimport (
    ABSOLUTE_DIFFERENCE, LARGEST_DIFFERENCE, MAX_LANES, SQUARED_DIFFERENCE, Term, allocate, release,
)
from fastclust._kernels.core.vec cimport (
    BYTES, Index, Vec, equal_index, index_lane, lane, less, less_equal, load, load_index, mask_bits,
    splat, splat_index, where,
)
from fastclust._kernels.neighbors.lists cimport MAX_LIST_LENGTH, ListsView, view_lists
from fastclust._kernels.neighbors.top_k cimport insert_in_lanes, insert_with_ties_in_lanes
from fastclust._kernels.neighbors.traversal cimport (
    MAX_DEPTH, KDTreeView, NodeStack, add_point_distances, compute_box_distance,
    compute_node_distances, push_children, view_tree,
)

import numpy as np

cdef enum:
    MAX_FEATURES = 32
    MAX_LEAF_SIZE = 32
    MIXED = -1  # the group of a node with points from several groups
    LIMIT_CACHE_SIZE = 64  # groups whose latest distance limit a search caches

cdef struct ClusterTreeView:
    KDTreeView kd
    const int* ids  # the cluster of each point
    int* groups  # per node
    double* half_inverse_sizes  # the maximum per node


cdef inline void traverse_for_rows(
    const KDTreeView* tree, const Vec[double]* queries, Vec[double]* distances, Vec[double]* rows,
    Py_ssize_t k, Py_ssize_t n_features, Term term,
) noexcept nogil:
    """Search from the root. A query stops once its list holds only zero distances."""
    cdef NodeStack stack
    cdef Vec[double] total, zero = splat(0.0)
    cdef Py_ssize_t height = 1, node, i
    stack.nodes[0], stack.distances[0] = 0, zero
    while height:
        height -= 1
        node, total = stack.nodes[height], distances[k - 1]
        if not mask_bits(less_equal(stack.distances[height], total) & less(zero, total)):
            continue
        if node < tree.first_leaf:
            height = push_children(&stack, height, tree, node, queries, n_features, term)
            continue
        node -= tree.first_leaf
        for i in range(tree.starts[node], tree.starts[node + 1]):
            total = add_point_distances(
                zero, tree.points + i * n_features, queries, n_features, term
            )
            if mask_bits(less_equal(total, distances[k - 1])):
                insert_with_ties_in_lanes(distances, rows, k, total, splat(<double>tree.order[i]))


def search_rows(
    kdtree, double power, const double[:, ::1] queries,
    double[:, ::1] distances, int[:, ::1] rows,
):
    """Write the k nearest rows of `queries` (m, n_features) to `distances` and `rows` (m, k).

    `queries` should be in spatial order. `power` is 1 for city-block distances, 2 for squared
    Euclidean, and infinite for Chebyshev. Among more than k duplicates of a query, any k may be
    returned.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(double), n_features = queries.shape[1]
    cdef Py_ssize_t k = rows.shape[1]
    cdef Py_ssize_t n = queries.shape[0], first = 0, i, j
    cdef KDTreeView tree = view_tree(kdtree)
    cdef Vec[double]* group = <Vec[double]*>allocate((n_features + 2 * k) * BYTES)
    cdef Vec[double]* lane_distances = group + n_features
    cdef Vec[double]* lane_rows = lane_distances + k
    with nogil:
        while first < n:
            for j in range(n_features):
                for i in range(lanes):
                    (<double*>group)[j * lanes + i] = queries[min(first + i, n - 1), j]
            for j in range(2 * k):
                lane_distances[j] = splat(<double>INFINITY)
            if power == 2 and n_features == 2:
                traverse_for_rows(&tree, group, lane_distances, lane_rows, k, 2, SQUARED_DIFFERENCE)
            elif power == 2:
                traverse_for_rows(
                    &tree, group, lane_distances, lane_rows, k, n_features, SQUARED_DIFFERENCE
                )
            elif power == 1:
                traverse_for_rows(
                    &tree, group, lane_distances, lane_rows, k, n_features, ABSOLUTE_DIFFERENCE
                )
            else:
                traverse_for_rows(
                    &tree, group, lane_distances, lane_rows, k, n_features, LARGEST_DIFFERENCE
                )
            for i in range(min(lanes, n - first)):
                for j in range(k):
                    distances[first + i, j] = lane(lane_distances[j], i)
                    rows[first + i, j] = <int>lane(lane_rows[j], i)
            first += lanes
    release(group)


cdef ClusterTreeView view_cluster_tree(object cluster_tree) except *:
    return ClusterTreeView(
        view_tree(cluster_tree.tree), as_ints(cluster_tree.ids), as_ints(cluster_tree.groups),
        as_doubles(cluster_tree.half_inverse_sizes),
    )


cdef inline Py_ssize_t find_leaf(
    const ClusterTreeView* tree, Py_ssize_t index, Py_ssize_t n
) noexcept nogil:
    return ((index + 1) * (tree.kd.first_leaf + 1) - 1) // n


def update_nodes(neighbors, cluster_tree):
    """Write the group and the maximum half inverse size of each node of `cluster_tree`."""
    cdef ListsView lists = view_lists(neighbors)
    cdef ClusterTreeView tree = view_cluster_tree(cluster_tree)
    cdef Py_ssize_t node, j, leaf
    cdef int group
    cdef double half_inverse_size
    with nogil:
        for leaf in range(tree.kd.first_leaf + 1):
            group, half_inverse_size = lists.groups[tree.ids[tree.kd.starts[leaf]]], 0
            for j in range(tree.kd.starts[leaf], tree.kd.starts[leaf + 1]):
                group = group if lists.groups[tree.ids[j]] == group else MIXED
                half_inverse_size = max(half_inverse_size, lists.half_inverse_sizes[tree.ids[j]])
            node = tree.kd.first_leaf + leaf
            tree.groups[node], tree.half_inverse_sizes[node] = group, half_inverse_size
        for node in range(tree.kd.first_leaf - 1, -1, -1):
            group = tree.groups[2 * node + 1]
            tree.groups[node] = group if group == tree.groups[2 * node + 2] else MIXED
            tree.half_inverse_sizes[node] = max(
                tree.half_inverse_sizes[2 * node + 1], tree.half_inverse_sizes[2 * node + 2]
            )


cdef inline void traverse_for_clusters(
    const ClusterTreeView* tree, const ListsView* lists, Py_ssize_t start,
    const Vec[double]* queries, Vec[double] variance, Vec[double] half_inverse_size,
    Index[double] group, Vec[double]* lower_bounds, Index[double]* ids, Py_ssize_t n_features,
) noexcept nogil:
    """Search the leaf `start`, then the sibling of each node on the path from it to the root."""
    cdef const KDTreeView* kd = &tree.kd
    cdef NodeStack stack
    cdef Py_ssize_t height = 1, node, j, b, count, length = lists.length
    cdef Py_ssize_t candidates[MAX_LEAF_SIZE]
    cdef Vec[double] totals[MAX_LEAF_SIZE]
    cdef Vec[double] total, threshold, cost
    stack.nodes[0] = start
    stack.distances[0] = compute_node_distances(kd, start, queries, n_features, SQUARED_DIFFERENCE)
    while height or start:
        if height:
            height -= 1
            node, total = stack.nodes[height], stack.distances[height]
        else:
            node, start = ((start + 1) ^ 1) - 1, (start - 1) >> 1
            total = compute_node_distances(kd, node, queries, n_features, SQUARED_DIFFERENCE)
        threshold = where(
            equal_index(group, splat_index(tree.groups[node], <double>0)), splat(<double>0),
            <Vec[double]>lower_bounds[length - 1]
            * (half_inverse_size + splat(<double>tree.half_inverse_sizes[node])),
        )
        if not mask_bits(less(total + variance, threshold)):
            continue
        if node < kd.first_leaf:
            height = push_children(
                &stack, height, kd, node, queries, n_features, SQUARED_DIFFERENCE
            )
            continue
        node -= kd.first_leaf
        count = 0
        for j in range(kd.starts[node], kd.starts[node + 1]):
            total = add_point_distances(
                variance, kd.points + j * n_features, queries, n_features, SQUARED_DIFFERENCE
            )
            totals[count], candidates[count] = total, j
            count += mask_bits(less(total, threshold)) != 0
        for j in range(count):
            b = tree.ids[candidates[j]]
            cost = where(
                equal_index(group, splat_index(lists.groups[b], <double>0)),
                splat(<double>INFINITY),
                (totals[j] + splat(<double>lists.variances[b]))
                / (half_inverse_size + splat(<double>lists.half_inverse_sizes[b])),
            )
            insert_in_lanes(lower_bounds, ids, length, cost, splat_index(b, <double>0))


cdef bint is_isolated(
    const ClusterTreeView* tree, const ListsView* lists, Py_ssize_t leaf, double limit,
    Py_ssize_t n_features,
) noexcept nogil:
    """Return True if no point of another group is within `limit` of a single-group `leaf`."""
    cdef const double* box = tree.kd.bounds + leaf * 2 * n_features
    cdef const double* other
    cdef Py_ssize_t stack[MAX_DEPTH]
    cdef Py_ssize_t height = 1, node, j
    cdef int group = tree.groups[leaf]
    stack[0] = 0
    while height:
        height -= 1
        node = stack[height]
        if tree.groups[node] == group:
            continue
        other = tree.kd.bounds + node * 2 * n_features
        if compute_box_distance(other, other + n_features, box, n_features) >= limit:
            continue
        if node < tree.kd.first_leaf:
            stack[height], stack[height + 1] = 2 * node + 1, 2 * node + 2
            height += 2
            continue
        node -= tree.kd.first_leaf
        for j in range(tree.kd.starts[node], tree.kd.starts[node + 1]):
            if lists.groups[tree.ids[j]] != group:
                other = tree.kd.points + j * n_features
                if compute_box_distance(other, other, box, n_features) < limit:
                    return False
    return True


def prune_queries(neighbors, cluster_tree, const Py_ssize_t[::1] queries, const double[::1] limits):
    """Return the `queries` (m,) whose leaf may have another group within `limits` (n_groups,).

    For the other queries, write the limit of their group as the unlisted bound.
    """
    cdef ListsView lists = view_lists(neighbors)
    cdef ClusterTreeView tree = view_cluster_tree(cluster_tree)
    cdef Py_ssize_t n_features = cluster_tree.tree.points.shape[1], n = len(cluster_tree.ids)
    cdef Py_ssize_t first = 0, last, leaf, count = 0, i
    out = np.empty(queries.shape[0], np.intp)
    cdef Py_ssize_t[::1] unpruned = out
    cdef int group
    cdef bint isolated
    with nogil:
        while first < queries.shape[0]:
            leaf, last = find_leaf(&tree, queries[first], n), first
            while last < queries.shape[0] and queries[last] < tree.kd.starts[leaf + 1]:
                last += 1
            group = tree.groups[tree.kd.first_leaf + leaf]
            isolated = last - first > 4 and group != MIXED and is_isolated(
                &tree, &lists, tree.kd.first_leaf + leaf, limits[group], n_features
            )
            for i in range(first, last):
                unpruned[count] = queries[i]
                count += not isolated
                if isolated:
                    lists.unlisted_bounds[tree.ids[queries[i]]] = limits[group]
            first = last
    return out[:count]


def search_clusters(
    neighbors, cluster_tree, const Py_ssize_t[::1] queries, const double[::1] limits
):
    """Overwrite the lists and unlisted bounds of the points at ascending indices `queries` (m,).

    With `limits` (n_groups,), only the nearest point outside each group is guaranteed to be found,
    and only if it is nearer than the limit of the group.
    """
    cdef ListsView lists = view_lists(neighbors)
    cdef ClusterTreeView tree = view_cluster_tree(cluster_tree)
    cdef Py_ssize_t n_features = cluster_tree.tree.points.shape[1], n = len(cluster_tree.ids)
    cdef Py_ssize_t lanes = BYTES // sizeof(double), first = 0, count, r, f, k, a, start
    cdef Vec[double] coordinates[MAX_FEATURES]
    cdef Vec[double] lower_bounds[MAX_LIST_LENGTH]
    cdef Index[double] ids[MAX_LIST_LENGTH]
    cdef Py_ssize_t indices[MAX_LANES]
    cdef double values[3][MAX_LANES]
    cdef int groups[MAX_LANES]
    cdef int cached_groups[LIMIT_CACHE_SIZE]
    cdef double cached_limits[LIMIT_CACHE_SIZE]
    cdef Vec[double] variance, half_inverse_size
    cdef Index[double] group
    cdef bint has_limits = limits is not None
    cdef Py_ssize_t n_leaves = tree.kd.first_leaf + 1
    if n_features > MAX_FEATURES or n > MAX_LEAF_SIZE * n_leaves:
        raise ValueError(
            f"cluster_tree must have at most {MAX_FEATURES} features and {MAX_LEAF_SIZE} points "
            f"per leaf; got {n_features} features and {n} points in {n_leaves} leaves."
        )
    with nogil:
        for r in range(LIMIT_CACHE_SIZE):
            cached_groups[r] = MIXED
        while first < queries.shape[0]:
            count = min(lanes, queries.shape[0] - first)
            for r in range(lanes):
                indices[r] = queries[first + min(r, count - 1)]
            for f in range(n_features):
                for r in range(lanes):
                    values[0][r] = tree.kd.points[indices[r] * n_features + f]
                coordinates[f] = load(&values[0][0])
            for r in range(lanes):
                a = tree.ids[indices[r]]
                groups[r], values[0][r] = lists.groups[a], INFINITY
                values[1][r], values[2][r] = lists.variances[a], lists.half_inverse_sizes[a]
                if has_limits:
                    k = groups[r] & (LIMIT_CACHE_SIZE - 1)
                    if cached_groups[k] != groups[r]:
                        cached_groups[k], cached_limits[k] = groups[r], limits[groups[r]]
                    values[0][r] = cached_limits[k]
            for k in range(lists.length):
                lower_bounds[k], ids[k] = load(&values[0][0]), splat_index(-1, <double>0)
            start = tree.kd.first_leaf + find_leaf(&tree, indices[count // 2], n)
            variance, half_inverse_size = load(&values[1][0]), load(&values[2][0])
            group = load_index(&groups[0], <double>0)
            # A constant n_features keeps the queries in registers.
            if n_features == 2:
                traverse_for_clusters(
                    &tree, &lists, start, coordinates, variance, half_inverse_size, group,
                    lower_bounds, ids, 2,
                )
            elif n_features == 3:
                traverse_for_clusters(
                    &tree, &lists, start, coordinates, variance, half_inverse_size, group,
                    lower_bounds, ids, 3,
                )
            elif n_features == 4:
                traverse_for_clusters(
                    &tree, &lists, start, coordinates, variance, half_inverse_size, group,
                    lower_bounds, ids, 4,
                )
            else:
                traverse_for_clusters(
                    &tree, &lists, start, coordinates, variance, half_inverse_size, group,
                    lower_bounds, ids, n_features,
                )
            for r in range(count):
                a = tree.ids[indices[r]]
                for k in range(lists.length):
                    lists.lower_bounds[a * lists.length + k] = lane(lower_bounds[k], r)
                    lists.ids[a * lists.length + k] = index_lane(ids[k], r)
                lists.unlisted_bounds[a] = lane(lower_bounds[lists.length - 1], r)
                k = groups[r] & (LIMIT_CACHE_SIZE - 1)
                if cached_groups[k] == groups[r]:
                    cached_limits[k] = min(cached_limits[k], lane(lower_bounds[0], r))
            first += count
