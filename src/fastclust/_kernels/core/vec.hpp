// Vec<T>: one SIMD register of T. The build sets VEC_BYTES for each instruction set.
// This is the only C++ in the project, and the only place with intrinsics.
#pragma once
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#ifndef VEC_BYTES
#define VEC_BYTES 16
#endif

#if VEC_BYTES == 64 && defined(__AVX512F__)
#define X86(name) _mm512_##name
#define X86_INTS __m512i
#elif VEC_BYTES == 32 && defined(__AVX2__)
#define X86(name) _mm256_##name
#define X86_INTS __m256i
#elif VEC_BYTES == 16 && defined(__SSE2__)
#define X86(name) _mm_##name
#define X86_INTS __m128i
#endif
#if defined(X86) && defined(__AVX__)
#include <immintrin.h>
#elif defined(X86)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define VEC_INLINE inline __attribute__((always_inline))

namespace vec {

// The compiler's test also asks whether the operating system saves the wide registers.
#ifdef __x86_64__
#define CPU_HAS(feature) __builtin_cpu_supports(feature)
#else
#define CPU_HAS(feature) false
#endif
inline bool runs_avx2() { return CPU_HAS("avx2") && CPU_HAS("fma") && CPU_HAS("bmi"); }
inline bool runs_avx512() {
    return runs_avx2() && CPU_HAS("avx512bw") && CPU_HAS("avx512dq") && CPU_HAS("avx512vl") && CPU_HAS("avx512vnni");
}

// A tile product keeps TILE_VECS × TILE_POINTS sums in registers: 12 of 16, or 24 of 32.
enum { BYTES = VEC_BYTES, TILE_VECS = VEC_BYTES == 64 ? 4 : 2, TILE_POINTS = 6 };

template <class T> constexpr int LANES = VEC_BYTES / sizeof(T);
template <class T> using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

template <class T> struct Vec {
    typedef T Native __attribute__((vector_size(VEC_BYTES)));
    Native v;
    VEC_INLINE Vec operator+(Vec b) const { return {v + b.v}; }
    VEC_INLINE Vec operator-(Vec b) const { return {v - b.v}; }
    VEC_INLINE Vec operator*(Vec b) const { return {v * b.v}; }
    VEC_INLINE Vec operator/(Vec b) const { return {v / b.v}; }
    VEC_INLINE Vec operator&(Vec b) const { return {v & b.v}; }
    VEC_INLINE Vec operator|(Vec b) const { return {v | b.v}; }
    VEC_INLINE Vec operator<<(int n) const { return {v << n}; }
    VEC_INLINE Vec operator>>(int n) const { return {v >> n}; }
    VEC_INLINE Vec operator-() const { return {-v}; }
    VEC_INLINE Vec operator~() const { return {~v}; }
};

// Integer lanes as wide as T's: an Index counts or names something in each lane, and a Mask is
// all ones or all zeros there.
template <class T> using Index = Vec<Bits<T>>;
template <class T> using Mask = Vec<Bits<T>>;

template <class T, int N> struct Lanes { typedef T type __attribute__((vector_size(N * sizeof(T)))); };

template <class T> VEC_INLINE Vec<T> splat(T x) { return {x - typename Vec<T>::Native{}}; }
template <class T> VEC_INLINE Vec<T> load(const T* p) { Vec<T> a; std::memcpy(&a.v, p, VEC_BYTES); return a; }
// For a vector that is used more than once: GCC would read it from memory again each time.
template <class T> VEC_INLINE Vec<T> load_once(const T* p) {
    Vec<T> a = load(p);
#ifdef X86
    asm("" : "+v"(a.v));
#endif
    return a;
}
template <class T> VEC_INLINE void store(T* p, Vec<T> a) { std::memcpy(p, &a.v, VEC_BYTES); }
template <class T> VEC_INLINE T lane(Vec<T> a, int i) { return a.v[i]; }

// Load or store one vector's worth of another type's values, converting each.
template <class T, class S> VEC_INLINE Vec<T> load_as(const S* p, T) {
    typename Lanes<S, LANES<T>>::type raw;
    std::memcpy(&raw, p, sizeof raw);
#if defined(X86) && VEC_BYTES > 16
    // GCC would widen each half by itself.
    using Half = typename Lanes<long long, VEC_BYTES / 16>::type;
    if constexpr (std::is_same_v<S, float> && std::is_same_v<T, double>) return {X86(cvtps_pd)(raw)};
    if constexpr (std::is_same_v<S, uint16_t> && std::is_same_v<T, int>)
        return {(typename Vec<T>::Native)X86(cvtepu16_epi32)((Half)raw)};
#endif
    return {__builtin_convertvector(raw, typename Vec<T>::Native)};
}
template <class T, class S> VEC_INLINE void store_as(S* p, Vec<T> a) {
    auto raw = __builtin_convertvector(a.v, typename Lanes<S, LANES<T>>::type);
    std::memcpy(p, &raw, sizeof raw);
}

template <class T> VEC_INLINE Index<T> as_bits(Vec<T> a) { return {(typename Index<T>::Native)a.v}; }
template <class T> VEC_INLINE Vec<T> from_bits(Index<T> a) { return {(typename Vec<T>::Native)a.v}; }
template <class T> VEC_INLINE Index<T> splat_index(int64_t i, T) { return splat(Bits<T>(i)); }
template <class T> VEC_INLINE Index<T> count_from(int64_t first, T) {
    Index<T> a;
    for (int i = 0; i < LANES<T>; i++) a.v[i] = i;
    return a + splat(Bits<T>(first));
}
template <class T> VEC_INLINE int64_t index_lane(Index<T> a, int i) { return a.v[i]; }
template <class T, class S> VEC_INLINE Index<T> load_index(const S* p, T) { return load_as(p, Bits<T>()); }
template <class T, class S> VEC_INLINE void store_index(S* p, Index<T> a) { store_as(p, a); }

template <class T> VEC_INLINE Mask<T> less(Vec<T> a, Vec<T> b) { return {(typename Mask<T>::Native)(a.v < b.v)}; }
template <class T> VEC_INLINE Mask<T> less_equal(Vec<T> a, Vec<T> b) { return {(typename Mask<T>::Native)(a.v <= b.v)}; }
template <class T> VEC_INLINE Mask<T> equal(Vec<T> a, Vec<T> b) { return {(typename Mask<T>::Native)(a.v == b.v)}; }
template <class T> VEC_INLINE Mask<T> equal_index(Index<T> a, Index<T> b) { return equal(a, b); }
template <class T> VEC_INLINE Mask<T> less_index(Index<T> a, Index<T> b) { return less(a, b); }
template <class T> VEC_INLINE Vec<T> where(Mask<T> m, Vec<T> a, Vec<T> b) { return {m.v ? a.v : b.v}; }
template <class T> VEC_INLINE Index<T> where_index(Mask<T> m, Index<T> a, Index<T> b) { return {m.v ? a.v : b.v}; }

// Bit i of the result is lane i of the mask.
template <class T> VEC_INLINE unsigned mask_bits(Mask<T> m) {
#if defined(X86) && VEC_BYTES == 64
    if constexpr (sizeof(T) == 4) return _mm512_movepi32_mask((__m512i)m.v);
    else return _mm512_movepi64_mask((__m512i)m.v);
#elif defined(X86)
    if constexpr (sizeof(T) == 4) return X86(movemask_ps)((Vec<float>::Native)m.v);
    else return X86(movemask_pd)((Vec<double>::Native)m.v);
#else
    unsigned bits = 0;
    for (int i = 0; i < LANES<T>; i++) bits |= m.v[i] & (1u << i);
    return bits;
#endif
}
VEC_INLINE int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
VEC_INLINE void prefetch(const void* p) { __builtin_prefetch(p); }

// Both give b where either is NaN. GCC does not find the one-instruction form by itself.
template <class T> VEC_INLINE Vec<T> minimum(Vec<T> a, Vec<T> b) {
#ifdef X86
    if constexpr (std::is_same_v<T, float>) return {X86(min_ps)(a.v, b.v)};
    if constexpr (std::is_same_v<T, double>) return {X86(min_pd)(a.v, b.v)};
#endif
    return {a.v < b.v ? a.v : b.v};
}
template <class T> VEC_INLINE Vec<T> maximum(Vec<T> a, Vec<T> b) {
#ifdef X86
    if constexpr (std::is_same_v<T, float>) return {X86(max_ps)(a.v, b.v)};
    if constexpr (std::is_same_v<T, double>) return {X86(max_pd)(a.v, b.v)};
#endif
    return {a.v > b.v ? a.v : b.v};
}
// Fused explicitly, so that it rounds the same way wherever it is inlined.
template <class T> VEC_INLINE Vec<T> multiply_add(Vec<T> a, Vec<T> b, Vec<T> c) {
    if constexpr (std::is_floating_point_v<T>) {
#if defined(X86) && defined(__FMA__)
        if constexpr (sizeof(T) == 4) return {X86(fmadd_ps)(a.v, b.v, c.v)};
        else return {X86(fmadd_pd)(a.v, b.v, c.v)};
#elif defined(__aarch64__)
        if constexpr (sizeof(T) == 4) return {vfmaq_f32(c.v, a.v, b.v)};
        else return {vfmaq_f64(c.v, a.v, b.v)};
#elif defined(__FMA__)
        for (int i = 0; i < LANES<T>; i++) c.v[i] = std::fma(a.v[i], b.v[i], c.v[i]);
        return c;
#endif
    }
    return {a.v * b.v + c.v};
}
template <class T> VEC_INLINE Vec<T> absolute(Vec<T> a) { return from_bits<T>(as_bits(a) & ~as_bits(splat(T(-0.0)))); }
template <class T> VEC_INLINE Vec<T> square_root(Vec<T> a) {
#ifdef X86
    if constexpr (sizeof(T) == 4) return {X86(sqrt_ps)(a.v)};
    else return {X86(sqrt_pd)(a.v)};
#else
    for (int i = 0; i < LANES<T>; i++) a.v[i] = std::sqrt(a.v[i]);
    return a;
#endif
}

// Each int lane holds two 16-bit values: adds their two products to the lane's sum.
VEC_INLINE Vec<int> pair_dot(Vec<int> a, Vec<int> b, Vec<int> sum) {
#if defined(X86) && VEC_BYTES == 64
    return {(Vec<int>::Native)_mm512_dpwssd_epi32((__m512i)sum.v, (__m512i)a.v, (__m512i)b.v)};
#elif defined(X86)
    return sum + Vec<int>{(Vec<int>::Native)X86(madd_epi16)((X86_INTS)a.v, (X86_INTS)b.v)};
#elif defined(__aarch64__)
    int16x8_t x = (int16x8_t)a.v, y = (int16x8_t)b.v;
    int32x4_t dots = vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
    return sum + Vec<int>{(Vec<int>::Native)dots};
#else
    auto low = [](Vec<int> x) { return Vec<int>{((x.v & 0xffff) ^ 0x8000) - 0x8000}; };
    return sum + low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
}

template <class T> using Order = std::make_index_sequence<LANES<T>>;

template <int Step, class T, size_t... I> VEC_INLINE Vec<T> swap_lanes(Vec<T> a, std::index_sequence<I...>) {
    return {__builtin_shufflevector(a.v, a.v, (I ^ Step)...)};
}
enum Fold { SUM, LEAST, GREATEST };
template <Fold How, class T, int Step = LANES<T> / 2> VEC_INLINE T fold(Vec<T> a) {
    if constexpr (Step == 0) return a.v[0];
    else {
        Vec<T> b = swap_lanes<Step>(a, Order<T>());
        return fold<How, T, Step / 2>(How == SUM ? a + b : How == LEAST ? minimum(a, b) : maximum(a, b));
    }
}
template <class T> VEC_INLINE T sum_lanes(Vec<T> a) { return fold<SUM>(a); }
template <class T> VEC_INLINE T min_lanes(Vec<T> a) { return fold<LEAST>(a); }
template <class T> VEC_INLINE T max_lanes(Vec<T> a) { return fold<GREATEST>(a); }

// Transposes a square of LANES vectors in place, by swapping ever larger off-diagonal blocks.
template <int Step, class T, size_t... I> VEC_INLINE void swap_blocks(Vec<T>& a, Vec<T>& b, std::index_sequence<I...>) {
    auto upper = __builtin_shufflevector(a.v, b.v, (I & Step ? LANES<T> + I - Step : I)...);
    b.v = __builtin_shufflevector(a.v, b.v, (I & Step ? LANES<T> + I : I + Step)...);
    a.v = upper;
}
template <class T, int Step = 1> VEC_INLINE void transpose(Vec<T>* square) {
    if constexpr (Step < LANES<T>) {
#pragma GCC unroll 16
        for (int i = 0; i < LANES<T>; i++)
            if (!(i & Step)) swap_blocks<Step>(square[i], square[i + Step], Order<T>());
        transpose<T, 2 * Step>(square);
    }
}

// Lane i of the result is the sum of the lanes of square[i]. The square is used up.
template <class T, int Step = 1> VEC_INLINE Vec<T> sum_each(Vec<T>* square) {
    if constexpr (Step == LANES<T>) return square[0];
    else {
#pragma GCC unroll 8
        for (int i = 0; i < LANES<T>; i += 2 * Step) {
            swap_blocks<Step>(square[i], square[i + Step], Order<T>());
            square[i] = square[i] + square[i + Step];
        }
        return sum_each<T, 2 * Step>(square);
    }
}

}  // namespace vec
