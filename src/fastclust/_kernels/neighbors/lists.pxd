# A view of the Python class NeighborLists, which documents the arrays.
from fastclust._kernels.core.buffers cimport as_doubles, as_ints
from fastclust._kernels.neighbors.top_k cimport insert_sorted

cdef enum:
    NO_NEIGHBOR = -1
    MAX_LIST_LENGTH = 64

cdef struct ListsView:
    int* ids
    double* lower_bounds
    double* unlisted_bounds
    int* groups
    double* variances
    double* half_inverse_sizes
    Py_ssize_t length


cdef inline ListsView view_lists(object lists) except *:
    return ListsView(
        as_ints(lists.ids), as_doubles(lists.lower_bounds), as_doubles(lists.unlisted_bounds),
        as_ints(lists.groups), as_doubles(lists.variances), as_doubles(lists.half_inverse_sizes),
        lists.ids.shape[1],
    )


cdef inline double get_last_bound(const ListsView* lists, Py_ssize_t a) noexcept nogil:
    return lists.lower_bounds[(a + 1) * lists.length - 1]


cdef inline void insert_neighbor(
    const ListsView* lists, Py_ssize_t a, int b, double bound
) noexcept nogil:
    """Insert `b` into the sorted list of `a` if `bound` is less than its last entry."""
    cdef Py_ssize_t length = lists.length
    insert_sorted(lists.lower_bounds + a * length, lists.ids + a * length, length, bound, b)
