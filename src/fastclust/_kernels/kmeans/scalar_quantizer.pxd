# Scalar quantization of points to int16, relative to `origin`. Points outside a ball of RADIUS
# steps are first projected onto it. Projection never increases a distance, and rounding changes one
# by at most sqrt(n_features) steps, so an exact integer distance minus `margin` is a lower bound.
from libc.math cimport sqrt, sqrtf

from fastclust._kernels.core.vec cimport (
    BYTES, Vec, as_bits, load, multiply_add, pair_dot, real, splat, splat_index, store_as,
    store_index, sum_lanes,
)

cdef enum:
    LANES = BYTES // 4
    RADIUS = 22000  # the square of twice this, with rounding, fits 31 bits
    FAR = 65535

cdef struct Quantizer:
    const void* origin
    Py_ssize_t n_features
    Py_ssize_t n_pairs  # ints per quantized point: two int16 each, padded to whole vectors
    double steps_per_unit
    double relative_error  # of a distance by the direct formula
    int margin


cdef inline double write_offsets(
    float* offsets, const Quantizer* quantizer, const real* point, real scale
) noexcept nogil:
    """Write (`point` - origin) * `scale` to `offsets`; return the squared norm before scaling."""
    cdef const real* origin = <const real*>quantizer.origin
    cdef Py_ssize_t lanes = BYTES // sizeof(real), f = 0
    cdef Vec[real] offset, squares = splat(<real>0)
    cdef real tail_sum = 0
    while f + lanes <= quantizer.n_features:
        offset = load(point + f) - load(origin + f)
        squares = multiply_add(offset, offset, squares)
        store_as(offsets + f, offset * splat(scale))
        f += lanes
    while f < quantizer.n_features:
        tail_sum += (point[f] - origin[f]) * (point[f] - origin[f])
        offsets[f] = (point[f] - origin[f]) * scale
        f += 1
    return sum_lanes(squares) + tail_sum


cdef inline double compute_float64_square(
    const Quantizer* quantizer, const real* point
) noexcept nogil:
    cdef double total = 0, offset
    cdef Py_ssize_t f
    for f in range(quantizer.n_features):
        offset = <double>point[f] - (<const real*>quantizer.origin)[f]
        total += offset * offset
    return total


cdef inline int quantize_point(
    int* codes, float* offsets, const Quantizer* quantizer, const real* point
) noexcept nogil:
    """Write the quantized `point` to `codes` and return its squared norm in steps. `offsets` is
    scratch for 2 * n_pairs values, which are zero beyond n_features."""
    cdef double square = write_offsets(offsets, quantizer, point, <real>quantizer.steps_per_unit)
    if square * quantizer.steps_per_unit * quantizer.steps_per_unit > RADIUS * RADIUS:
        write_offsets(
            offsets, quantizer, point,
            <real>(RADIUS / sqrt(compute_float64_square(quantizer, point))),
        )
    # Adding 1.5 * 2 ** 23 leaves the nearest integer in a float's low bits.
    cdef Vec[float] low, high, magic = splat(<float>12582912)
    cdef Vec[int] norms = splat(<int>0)
    cdef Py_ssize_t v
    for v in range(quantizer.n_pairs // LANES):
        low = load(offsets + 2 * v * LANES) + magic
        high = load(offsets + (2 * v + 1) * LANES) + magic
        store_index(
            codes + v * LANES,
            (as_bits(low) & splat_index(0xffff, <float>0)) | (as_bits(high) << 16),
        )
        norms = pair_dot(load(codes + v * LANES), load(codes + v * LANES), norms)
    return sum_lanes(norms)


cdef inline float to_upper_bound(const Quantizer* quantizer, double square) noexcept nogil:
    """Return an upper bound in steps on sqrt(`square`), valid for any summation order."""
    cdef double in_steps = square * quantizer.steps_per_unit * quantizer.steps_per_unit
    return sqrtf(min(in_steps, 1e30)) * <float>(1 + quantizer.relative_error) + 1


cdef inline int to_lower_bound(const Quantizer* quantizer, double square) noexcept nogil:
    cdef double in_steps = square * quantizer.steps_per_unit * quantizer.steps_per_unit
    return <int>(sqrtf(min(in_steps, <double>FAR * FAR)) * <float>(1 - quantizer.relative_error))
