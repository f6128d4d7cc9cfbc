# SplitMix64 (Steele, Lea and Flood, "Fast splittable pseudorandom number generators", 2014).
from libc.stdint cimport uint64_t


cdef inline uint64_t draw_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ state[0] >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef inline double draw_uniform(uint64_t* state) noexcept nogil:
    return (draw_bits(state) >> 11) / <double>(1ULL << 53)
