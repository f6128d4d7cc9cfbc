ctypedef fused member:
    int
    Py_ssize_t


cdef inline Py_ssize_t find_root(member* parents, Py_ssize_t a, Py_ssize_t step) noexcept nogil:
    """The root of a's set, halving the path to it. The parent of a is `parents[a * step]`."""
    while parents[a * step] != a:
        parents[a * step] = parents[parents[a * step] * step]
        a = parents[a * step]
    return a
