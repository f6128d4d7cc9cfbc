# Depth-first traversal of a k-d tree by a group of nearby queries, one per vector lane.
# A box is `n_features` minimum coordinates followed by `n_features` maximum coordinates.
from fastclust._kernels.core.buffers cimport as_doubles, as_indices
from fastclust._kernels.core.tile cimport Term, add_term
from fastclust._kernels.core.vec cimport Vec, maximum, minimum, splat, sum_lanes

cdef enum:
    MAX_DEPTH = 64

cdef struct KDTreeView:  # the arrays of the Python class KDTree
    const double* points
    const Py_ssize_t* order
    const double* bounds
    const Py_ssize_t* starts
    Py_ssize_t first_leaf

cdef struct NodeStack:  # nodes to visit, with their distances to the queries
    Py_ssize_t nodes[MAX_DEPTH]
    Vec[double] distances[MAX_DEPTH]


cdef inline KDTreeView view_tree(object tree) except *:
    return KDTreeView(
        as_doubles(tree.points), as_indices(tree.order), as_doubles(tree.bounds),
        as_indices(tree.starts), len(tree.starts) - 2,
    )


cdef inline Vec[double] compute_node_distances(
    const KDTreeView* tree, Py_ssize_t node, const Vec[double]* queries, Py_ssize_t n_features,
    Term term,
) noexcept nogil:
    """Return the distance under `term` from each query to the box of `node`."""
    cdef const double* box = tree.bounds + node * 2 * n_features
    cdef Vec[double] total = splat(0.0), nearest
    cdef Py_ssize_t f
    for f in range(n_features):
        nearest = minimum(
            maximum(queries[f], splat(<double>box[f])), splat(<double>box[n_features + f])
        )
        total = add_term[double](total, queries[f], nearest, term)
    return total


cdef inline Vec[double] add_point_distances(
    Vec[double] total, const double* point, const Vec[double]* queries, Py_ssize_t n_features,
    Term term,
) noexcept nogil:
    """Return `total` plus the distance under `term` from each query to `point`."""
    cdef Py_ssize_t f
    for f in range(n_features):
        total = add_term[double](total, queries[f], splat(<double>point[f]), term)
    return total


cdef inline Py_ssize_t push_children(
    NodeStack* stack, Py_ssize_t height, const KDTreeView* tree, Py_ssize_t node,
    const Vec[double]* queries, Py_ssize_t n_features, Term term,
) noexcept nogil:
    """Push the children of `node`, the nearer on top, and return the new `height`."""
    cdef Vec[double] left = compute_node_distances(tree, 2 * node + 1, queries, n_features, term)
    cdef Vec[double] right = compute_node_distances(tree, 2 * node + 2, queries, n_features, term)
    cdef Py_ssize_t swap = sum_lanes(left - right) > 0
    stack.nodes[height + 1 - swap], stack.distances[height + 1 - swap] = 2 * node + 1, left
    stack.nodes[height + swap], stack.distances[height + swap] = 2 * node + 2, right
    return height + 2


cdef inline double compute_box_distance(
    const double* a_min, const double* a_max, const double* b, Py_ssize_t n_features
) noexcept nogil:
    """Return the squared distance from the box with corners `a_min` and `a_max` to box `b`."""
    cdef double total = 0, difference
    cdef Py_ssize_t f
    for f in range(n_features):
        difference = max(a_min[f] - b[n_features + f], b[f] - a_max[f], 0.0)
        total += difference * difference
    return total
