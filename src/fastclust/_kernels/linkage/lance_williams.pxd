# The Lance-Williams update formulas. Ward, centroid and median linkage use squared distances.
from fastclust._kernels.core.vec cimport Vec, maximum, splat

# The values of LinkageMethod.code.
cdef enum Method:
    SINGLE
    COMPLETE
    AVERAGE
    WEIGHTED
    CENTROID
    MEDIAN
    WARD


cdef inline double get_merge_weight(Method method, double size_a, double size_b) noexcept nogil:
    """Return the weight of cluster a in the union of a and b."""
    return 0.5 if method == WEIGHTED or method == MEDIAN else size_a / (size_a + size_b)


cdef inline Vec[double] update_distances(
    Method method, Vec[double] to_a, Vec[double] to_b, double merge_distance,
    double size_a, double size_b, double weight_a, double weight_b, Vec[double] sizes,
) noexcept nogil:
    """Return the distances from clusters of `sizes` to the union of a and b.

    Distances are multiplied only by factors of at most 1, so no product overflows.
    """
    cdef Vec[double] inverse, mean = splat(weight_a) * to_a + splat(weight_b) * to_b
    if method == COMPLETE:
        return maximum(to_a, to_b)
    if method == AVERAGE or method == WEIGHTED:
        return mean
    if method == WARD:
        inverse = splat(<double>1) / (sizes + splat(<double>(size_a + size_b)))
        return (
            (sizes + splat(size_a)) * inverse * to_a + (sizes + splat(size_b)) * inverse * to_b
            - sizes * inverse * splat(merge_distance)
        )
    return mean - splat(<double>(weight_a * weight_b * merge_distance))
