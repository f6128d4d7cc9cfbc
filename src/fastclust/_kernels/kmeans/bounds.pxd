# A row's bounds, in quantization steps: an upper bound on the distance to its own center, and a
# lower bound on the distance to the other centers of each group (Ding et al., "Yinyang k-means",
# 2015).
#
# Centers are stored in panels of PANEL lanes. A group is `panels_per_group` whole panels or, if
# that is 0, a single center (Elkan, "Using the triangle inequality to accelerate k-means", 2003).
from libc.math cimport sqrtf
from libc.stdint cimport uint16_t

from fastclust._kernels.core.vec cimport (
    Vec, less_equal, load, load_as, mask_bits, maximum, minimum, splat, square_root, store,
    store_as,
)
from fastclust._kernels.kmeans.scalar_quantizer cimport FAR, LANES

cdef enum:
    PANEL = 16  # on every instruction set

cdef struct Bounds:
    float* upper_bounds
    uint16_t* lower_bounds  # NULL if no bounds are kept
    Py_ssize_t stride  # of both bound tables: the groups, rounded up to a multiple of PANEL
    int panels_per_group
    float* shifts  # each center's last shift
    int* group_shifts  # the maximum per group; -FAR for padding, which is then always pruned
    const uint16_t* center_bounds  # the lower bounds of the centers themselves, or NULL


cdef inline int get_group(Bounds* bounds, int lane) noexcept nogil:
    if bounds.panels_per_group > 1:
        return lane // PANEL // bounds.panels_per_group
    return lane // PANEL if bounds.panels_per_group else lane


cdef inline Vec[int] get_upper_bound(Bounds* bounds, Py_ssize_t row) noexcept nogil:
    return splat(<int>(min(bounds.upper_bounds[row], <float>(FAR - 1)) + 1))


cdef inline Vec[int] tighten_bounds(
    Bounds* bounds, Vec[int] lower, int label, Py_ssize_t first, Vec[int] upper
) noexcept nogil:
    """Tighten `lower` by the triangle inequality through the row's own center, `label`."""
    if bounds.center_bounds == NULL:
        return lower
    cdef uint16_t* center_bounds = <uint16_t*>bounds.center_bounds + label * bounds.stride + first
    return maximum(lower, load_as(center_bounds, <int>0) - upper)


cdef inline bint update_bounds(Bounds* bounds, Py_ssize_t row, int label) noexcept nogil:
    """Apply the centers' shifts to the bounds of `row`; return True if they still prove `label`."""
    bounds.upper_bounds[row] += bounds.shifts[label]
    cdef uint16_t* lower_bounds = bounds.lower_bounds + row * bounds.stride
    cdef Vec[int] lower, min_lower = splat(<int>FAR), upper = get_upper_bound(bounds, row)
    cdef Py_ssize_t first = 0
    while first < bounds.stride:
        lower = maximum(
            load_as(lower_bounds + first, <int>0) - load(bounds.group_shifts + first), splat(<int>0)
        )
        lower = minimum(tighten_bounds(bounds, lower, label, first, upper), splat(<int>FAR))
        store_as(lower_bounds + first, lower)
        min_lower = minimum(min_lower, lower)
        first += LANES
    return mask_bits(less_equal(min_lower, upper)) == 0


cdef inline unsigned find_unpruned_groups(
    Bounds* bounds, Py_ssize_t row, int label, Py_ssize_t first
) noexcept nogil:
    """Return a bit for each of PANEL groups from `first`, set if it may hold a nearer center."""
    cdef uint16_t* lower_bounds = bounds.lower_bounds + row * bounds.stride + first
    cdef Vec[int] lower, upper = get_upper_bound(bounds, row)
    cdef unsigned bits = 0
    cdef int v
    for v in range(PANEL // LANES):
        lower = tighten_bounds(
            bounds, load_as(lower_bounds + v * LANES, <int>0), label, first + v * LANES, upper
        )
        bits |= mask_bits(less_equal(lower, upper)) << (v * LANES)
    return bits


cdef inline int compute_lower_bound(int square, int margin) noexcept nogil:
    return max(<int>sqrtf(square) - margin, 0)


cdef inline void write_lower_bounds(
    uint16_t* lower_bounds, const int* scores, int norm, int margin
) noexcept nogil:
    """Write `compute_lower_bound` for each lane of a panel; `scores` + `norm` are the squares."""
    cdef int quantized[LANES]
    cdef Vec[float] lengths
    cdef int v
    for v in range(PANEL // LANES):
        store(&quantized[0], load(scores + v * LANES) + splat(norm))
        lengths = square_root(load_as(&quantized[0], <float>0)) - splat(<float>margin)
        store_as(&quantized[0], maximum(lengths, splat(<float>0)))
        store_as(lower_bounds + v * LANES, load(&quantized[0]))
