/* Vectors as wide as the instruction set that this file is compiled for. Only this header knows
 * which one that is. Wherever a function takes a `count`, it handles min(count, LANES) values. */
#ifndef CPU_SIMD_VECTOR_H
#define CPU_SIMD_VECTOR_H

#include <math.h>

#include <trainhost/base.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#define ZIP_LOW 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define ZIP_HIGH 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define SWAP_PAIRS 1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#define LANE_NUMBERS 0, 1, 2, 3, 4, 5, 6, 7
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#define SWAP_PAIRS 1, 0, 3, 2, 5, 4, 7, 6
#else
#define LANES 4
#define LANE_NUMBERS 0, 1, 2, 3
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#define SWAP_PAIRS 1, 0, 3, 2
#endif

#define INLINE static inline __attribute__((always_inline))
#define VECTOR_OF(Type) Type __attribute__((vector_size(LANES * sizeof(Type))))

typedef VECTOR_OF(float) Floats;
typedef VECTOR_OF(int32_t) Ints; /* also what comparisons give: -1 for true */
typedef VECTOR_OF(uint32_t) Bits;
typedef VECTOR_OF(uint8_t) Bytes;
/* These two fill two registers, so they are never passed by value. */
typedef VECTOR_OF(double) Doubles;
typedef VECTOR_OF(uint64_t) Words;
typedef Floats UnalignedFloats __attribute__((aligned(4)));

#define CONVERT(vector, Type) __builtin_convertvector(vector, Type)
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#define SHUFFLE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define SHUFFLE(a, b, lanes) __builtin_shuffle(a, b, (Ints){lanes})
#endif

static const Floats ZEROS = {0};

INLINE Floats splat(float value) {
    return value - ZEROS; /* a sum would lose the sign of -0 */
}

INLINE Ints first_lanes(int64_t count) {
    return (Ints){LANE_NUMBERS} < (int32_t)th_min_int(count, LANES);
}

INLINE Floats choose(Ints condition, Floats then, Floats otherwise) {
    return (Floats)((condition & (Ints)then) | (~condition & (Ints)otherwise));
}

/* ---- What each instruction set does in its own way ----
 *   load_part, store_part  touch only `count` < LANES values; the other lanes read as 0
 *   at_least, at_most      keep a NaN in x and ignore one in the bound */

#if LANES == 16

INLINE Floats load_part(const float *from, int64_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
}

INLINE void store_part(float *to, Floats x, int64_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), x);
}

INLINE Floats at_least(Floats x, Floats bound) {
    return _mm512_max_ps(bound, x);
}

INLINE Floats at_most(Floats x, Floats bound) {
    return _mm512_min_ps(bound, x);
}

INLINE Floats square_root(Floats x) {
    return _mm512_sqrt_ps(x);
}

INLINE float sum_lanes(Floats x) {
    return _mm512_reduce_add_ps(x);
}

INLINE bool any_lane(Ints condition) {
    return _mm512_movepi32_mask((__m512i)condition) != 0;
}

INLINE Ints widen(Bytes bytes) {
    return (Ints)_mm512_cvtepu8_epi32((__m128i)bytes);
}

#elif LANES == 8

INLINE Floats load_part(const float *from, int64_t count) {
    return _mm256_maskload_ps(from, (__m256i)first_lanes(count));
}

/* In pieces, as a masked store is slow on AMD's processors. */
INLINE void store_part(float *to, Floats x, int64_t count) {
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(x, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(to + (count & 4), (__m128i)rest);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        _mm_store_ss(to + (count & 6), rest);
}

INLINE Floats at_least(Floats x, Floats bound) {
    return _mm256_max_ps(bound, x);
}

INLINE Floats at_most(Floats x, Floats bound) {
    return _mm256_min_ps(bound, x);
}

INLINE Floats square_root(Floats x) {
    return _mm256_sqrt_ps(x);
}

INLINE float sum_lanes(Floats x) {
    Floats halves = x + _mm256_permute2f128_ps(x, x, 1);
    return (halves[0] + halves[2]) + (halves[1] + halves[3]);
}

INLINE bool any_lane(Ints condition) {
    return _mm256_movemask_ps((Floats)condition) != 0;
}

INLINE Ints widen(Bytes bytes) {
    return (Ints)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)bytes));
}

#else

INLINE Floats load_part(const float *from, int64_t count) {
    return (Floats){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void store_part(float *to, Floats x, int64_t count) {
    to[0] = x[0];
    if (count > 1)
        to[1] = x[1];
    if (count > 2)
        to[2] = x[2];
}

INLINE Floats at_least(Floats x, Floats bound) {
    return choose(x < bound, bound, x);
}

INLINE Floats at_most(Floats x, Floats bound) {
    return choose(x > bound, bound, x);
}

INLINE Floats square_root(Floats x) {
    return (Floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE float sum_lanes(Floats x) {
    return (x[0] + x[2]) + (x[1] + x[3]);
}

INLINE bool any_lane(Ints condition) {
    return condition[0] | condition[1] | condition[2] | condition[3];
}

INLINE Ints widen(Bytes bytes) {
    return CONVERT(bytes, Ints);
}

#endif

/* ---- Memory ---- */

INLINE Floats load(const float *from, int64_t count) {
    if (__builtin_expect(count >= LANES, 1))
        return *(const UnalignedFloats *)from;
    return load_part(from, count);
}

INLINE void store(float *to, Floats x, int64_t count) {
    if (__builtin_expect(count >= LANES, 1))
        *(UnalignedFloats *)to = x;
    else
        store_part(to, x, count);
}

INLINE void accumulate(float *to, Floats x, int64_t count) {
    store(to, load(to, count) + x, count);
}

static inline Floats load_scattered(const float *from, int64_t stride, int64_t count) {
    Floats x = ZEROS;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = from[th_min_int(lane, count - 1) * stride];
    return x;
}

/* Unlike `load`, this leaves the lanes past `count` undefined. */
INLINE Floats load_strided(const float *from, int64_t stride, int64_t count) {
    if (__builtin_expect(stride == 1, 1))
        return load(from, count);
    return stride == 0 ? splat(*from) : load_scattered(from, stride, count);
}

INLINE Ints load_bytes(const uint8_t *from, int64_t stride, int64_t count) {
    Bytes bytes;
    if (stride == 1 && count >= LANES) {
        memcpy(&bytes, from, LANES);
        return widen(bytes);
    }
    if (stride == 0)
        return (Ints){0} + *from;
    Ints x = {0};
    for (int lane = 0; lane < th_min_int(count, LANES); lane++)
        x[lane] = from[lane * stride];
    return x;
}

INLINE void store_bools(uint8_t *to, Ints condition, int64_t count) {
    Bytes bytes = CONVERT(-condition, Bytes);
    if (count >= LANES)
        memcpy(to, &bytes, LANES);
    else
        memcpy(to, &bytes, (size_t)count);
}

/* ---- Signs and NaN ---- */

INLINE Floats magnitude(Floats x) {
    return (Floats)((Ints)x & INT32_MAX);
}

/* x, negated wherever `sign` has its sign bit set. */
INLINE Floats flip_sign(Floats x, Floats sign) {
    return (Floats)((Ints)x ^ ((Ints)sign & INT32_MIN));
}

INLINE Ints is_nan(Floats x) {
    return (Ints)magnitude(x) > (Ints)splat(INFINITY);
}

INLINE Floats maximum(Floats a, Floats b) {
    return choose((a > b) | is_nan(a), a, b);
}

INLINE Floats minimum(Floats a, Floats b) {
    return choose((a < b) | is_nan(a), a, b);
}

INLINE float max_lanes(Floats x) {
    UNROLLED
    for (int width = LANES; width > 1; width /= 2)
        x = maximum(SHUFFLE(x, x, ZIP_LOW), SHUFFLE(x, x, ZIP_HIGH));
    return x[0];
}

#endif
