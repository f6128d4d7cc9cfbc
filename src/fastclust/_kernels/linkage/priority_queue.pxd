# The priority queue of the "generic" algorithm in Müllner, "Modern hierarchical, agglomerative
# clustering algorithms" (2011).
#
# Of any two clusters, at least one has a key that is at most their distance. A key is exact while
# the cached neighbor is unchanged; a stale key is recomputed only once it is the minimum.
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY

cdef struct Entry:
    double key
    Py_ssize_t cluster

cdef struct NeighborCandidate:
    int nearest
    int cached_at, changed_at  # values of n_merges

cdef struct MergeQueue:
    Entry* entries  # a tournament tree: entry i is the minimum of 2i and 2i + 1; leaves are last
    NeighborCandidate* candidates
    Py_ssize_t n_leaves
    int n_merges


cdef inline size_t get_queue_size(Py_ssize_t n) noexcept nogil:
    return n * (4 * sizeof(Entry) + sizeof(NeighborCandidate))


cdef inline MergeQueue create_queue(void* memory, Py_ssize_t n) noexcept nogil:
    """Return an empty queue for `n` clusters, in `memory` of get_queue_size(n) bytes."""
    cdef MergeQueue queue = MergeQueue(
        <Entry*>memory, <NeighborCandidate*>(<Entry*>memory + 4 * n), 1, 0
    )
    cdef Py_ssize_t i
    while queue.n_leaves < n:
        queue.n_leaves *= 2
    for i in range(2 * queue.n_leaves):
        queue.entries[i] = Entry(INFINITY, 0)
    for i in range(n):
        queue.candidates[i].changed_at = 0
    return queue


cdef inline void set_key(MergeQueue* queue, Py_ssize_t a, double key) noexcept nogil:
    cdef Entry* entries = queue.entries
    cdef Py_ssize_t node = queue.n_leaves + a, use_sibling
    cdef Entry sibling
    entries[node] = Entry(key, a)
    while node > 1:
        sibling = entries[node ^ 1]
        use_sibling = (sibling.key < key) | ((sibling.key == key) & node)  # ties go left
        a ^= (a ^ sibling.cluster) & -use_sibling
        key = min(key, sibling.key)
        node >>= 1
        entries[node] = Entry(key, a)


cdef inline void set_nearest(
    MergeQueue* queue, Py_ssize_t a, int nearest, double key
) noexcept nogil:
    queue.candidates[a].nearest, queue.candidates[a].cached_at = nearest, queue.n_merges
    set_key(queue, a, key if key < DBL_MAX else DBL_MAX)


cdef inline bint pop_closest_pair(MergeQueue* queue, int* pair) noexcept nogil:
    """Return True if `pair` is set to the closest pair, which the caller merges into pair[0].

    In either case, the caller must then search for the neighbor of pair[0] and call set_nearest.
    """
    cdef int a = queue.entries[1].cluster, b = queue.candidates[a].nearest
    if queue.candidates[b].changed_at > queue.candidates[a].cached_at:
        pair[0] = a
        return False
    pair[0], pair[1] = min(a, b), max(a, b)
    queue.n_merges += 1
    queue.candidates[pair[0]].changed_at = queue.n_merges
    queue.candidates[pair[1]].changed_at = 0x7fffffff
    set_key(queue, pair[1], INFINITY)
    return True
