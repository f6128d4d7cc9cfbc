# Error bounds of computed squared distances.
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON, FLT_MIN

from fastclust._kernels.core.vec cimport real


cdef inline double get_rounding_bound(Py_ssize_t n_features, real like) noexcept nogil:
    """Bounds the relative difference between two orders of summing a squared distance."""
    return (n_features + 8) * (FLT_EPSILON if real is float else DBL_EPSILON)


cdef inline double get_underflow_bound(Py_ssize_t n_features, real like) noexcept nogil:
    """Bounds the absolute error of a squared distance whose terms underflow."""
    return n_features * (FLT_MIN if real is float else DBL_MIN)
