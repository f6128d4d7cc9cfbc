# Base-2 logarithms and powers of whole buffers, to within a few units in the last place.
# Both work on GROUP vectors at once, to hide the latency of their polynomials, so they may read
# and write up to GROUP vectors past `count` values. Whatever lies there is clamped, so that no
# integer lane overflows.
from libc.float cimport DBL_MIN, FLT_MIN
from libc.math cimport INFINITY

from fastclust._kernels.core.vec cimport (
    BYTES, Index, Vec, as_bits, from_bits, less, load, maximum, minimum, multiply_add, real, splat,
    splat_index, store, where,
)

cdef enum:
    GROUP = 4


cdef inline int mantissa_bits(real like) noexcept nogil:
    return 23 if sizeof(real) == 4 else 52


cdef inline real get_min_normal(real like) noexcept nogil:
    return <real>(FLT_MIN if sizeof(real) == 4 else DBL_MIN)


cdef inline void take_log2(real* out, const real* values, Py_ssize_t count) noexcept nogil:
    """Zero and denormal values give minus infinity."""
    cdef Py_ssize_t lanes = BYTES // sizeof(real), i = 0
    cdef int bits = mantissa_bits(<real>0), terms = 5 if sizeof(real) == 4 else 10, v, k
    cdef long long unit = <long long>1 << bits, bias = 127 if sizeof(real) == 4 else 1023
    cdef double two_over_ln2 = 2.8853900817779268
    cdef Vec[real] one = splat(<real>1), offset = splat(<real>(unit + bias)), x
    cdef Index[real] root_half = as_bits(splat(<real>0.7071067811865476)), moved
    cdef Vec[real] exponent[GROUP]
    cdef Vec[real] z[GROUP]
    cdef Vec[real] series[GROUP]
    while i < count:
        # x = 2 ** exponent * f, with f within a factor of √2 of 1, and ln f = 2 artanh z.
        for v in range(GROUP):
            x = load(values + i + v * lanes)
            moved = as_bits(maximum(x, splat(<real>0))) + (as_bits(one) - root_half)
            exponent[v] = where(
                less(x, splat(get_min_normal(<real>0))),
                splat(<real>-INFINITY),
                from_bits((moved >> bits) | as_bits(splat(<real>unit))) - offset,
            )
            x = from_bits((moved & splat_index(unit - 1, <real>0)) + root_half)
            z[v] = (x - one) / (x + one)
            series[v] = splat(<real>(two_over_ln2 / (2 * terms - 1)))
        for k in range(terms - 2, -1, -1):
            for v in range(GROUP):
                x = splat(<real>(two_over_ln2 / (2 * k + 1)))
                series[v] = multiply_add(series[v], z[v] * z[v], x)
        for v in range(GROUP):
            store(out + i + v * lanes, multiply_add(series[v], z[v], exponent[v]))
        i += GROUP * lanes


cdef inline void take_exp2(
    real* out, const real* values, real factor, Py_ssize_t count
) noexcept nogil:
    """2 ** (factor * value), which must not overflow.

    Results so small that their products would be denormal, and slow, become zero.
    """
    cdef Py_ssize_t lanes = BYTES // sizeof(real), i = 0
    cdef int bits = mantissa_bits(<real>0), degree = 7 if sizeof(real) == 4 else 12, v, k
    cdef double ln2 = 0.6931471805599453, coefficient
    cdef Vec[real] floor = splat(<real>(-100 if sizeof(real) == 4 else -900)), y
    cdef Vec[real] ceiling = splat(<real>(127 if sizeof(real) == 4 else 1023))
    # Adding this rounds to an integer, which then stands in the lowest bits.
    cdef Vec[real] rounder = splat(<real>(<long long>3 << (bits - 1)))
    cdef Vec[real] whole[GROUP]
    cdef Vec[real] fraction[GROUP]
    cdef Vec[real] series[GROUP]
    while i < count:
        coefficient = 1
        for k in range(1, degree + 1):
            coefficient *= ln2 / k
        for v in range(GROUP):
            y = maximum(load(values + i + v * lanes) * splat(factor), floor)
            y = minimum(y, ceiling)
            whole[v] = y + rounder
            fraction[v] = y - (whole[v] - rounder)
            series[v] = splat(<real>coefficient)
        for k in range(degree, 0, -1):
            coefficient = coefficient * k / ln2 if k > 1 else 1
            for v in range(GROUP):
                series[v] = multiply_add(series[v], fraction[v], splat(<real>coefficient))
        for v in range(GROUP):
            y = from_bits(as_bits(series[v]) + (as_bits(whole[v]) << bits))
            store(out + i + v * lanes, where(less(floor + rounder, whole[v]), y, splat(<real>0)))
        i += GROUP * lanes
