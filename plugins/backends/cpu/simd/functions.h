/* Elementary functions on vectors, to a few ulp, with libm's results for infinities and NaN. The
 * polynomials are Taylor's or interpolate at Chebyshev nodes; coefficients start at degree 0. */
#ifndef CPU_SIMD_FUNCTIONS_H
#define CPU_SIMD_FUNCTIONS_H

#include "vector.h"

/* Adding this rounds a small number to a whole one, which is then in the sum's lowest bits. */
static const float ROUNDER = 0x1.8p23f;
/* The first part has so few bits that its multiples are exact. */
static const float LN2_HIGH = 0x1.62e4p-1f, LN2_LOW = 0x1.7f7d1cp-20f;

INLINE Floats polynomial(Floats x, const float *coefficients, int64_t count) {
    Floats sum = splat(coefficients[count - 1]);
    UNROLLED
    for (int64_t i = count - 2; i >= 0; i--)
        sum = sum * x + coefficients[i];
    return sum;
}

#define POLYNOMIAL(x, ...)                                                                         \
    polynomial(x, (const float[]){__VA_ARGS__}, TH_COUNT(((const float[]){__VA_ARGS__})))

INLINE Floats vector_floor(Floats x) {
    Floats size = magnitude(x);
    Floats nearest = flip_sign(choose(size < 0x1p23f, (size + 0x1p23f) - 0x1p23f, size), x);
    return choose(nearest > x, nearest - 1, nearest);
}

/* ---- Exponentials ---- */

INLINE Floats power_of_two(Ints exponent) {
    return (Floats)(((Bits)exponent + 127) << 23);
}

/* e^x = 2^exponent * (1 + excess) */
typedef struct Exponential {
    Ints exponent;
    Floats excess;
} Exponential;

INLINE Exponential split_exp(Floats x) {
    Floats rounded = x * (float)M_LOG2E + ROUNDER, whole = rounded - ROUNDER;
    Floats r = x - whole * LN2_HIGH - whole * LN2_LOW;
    Floats curve = POLYNOMIAL(r, 0.5f, 0.16666577f, 0.0416665538f, 0.00836317853f, 0.00139262591f);
    return (Exponential){(Ints)((Bits)rounded - (Bits)splat(ROUNDER)), r * r * curve + r};
}

INLINE Floats vector_exp(Floats x) {
    Exponential e = split_exp(at_most(at_least(x, splat(-104)), splat(89)));
    Ints half = e.exponent >> 1; /* two factors reach infinity and the subnormal numbers */
    return (1 + e.excess) * power_of_two(half) *
           power_of_two((Ints)((Bits)e.exponent - (Bits)half));
}

/* For x below 88. Gives 0 in place of subnormal numbers, on which some processors are very slow. */
INLINE Floats exp_or_zero(Floats x) {
    Exponential e = split_exp(at_least(x, splat(-88)));
    Floats scale = power_of_two(e.exponent); /* 0 for the exponent -127 */
    return scale * e.excess + scale;
}

INLINE Floats vector_sigmoid(Floats x) {
    Floats decay = exp_or_zero(-magnitude(x));
    return choose(x < 0, decay, splat(1)) / (1 + decay);
}

INLINE Floats vector_tanh(Floats x) {
    Exponential e = split_exp(2 * at_most(magnitude(x), splat(10)));
    Floats scale = power_of_two(e.exponent), less_one = scale * e.excess + (scale - 1);
    return flip_sign(less_one / (less_one + 2), x);
}

/* erfc(x) * e^(x * x), for x from 0 on. */
INLINE Floats scaled_erfc(Floats x) {
    Floats t = 1 / (1 + 0.4f * x);
    return t * POLYNOMIAL(t, 0.225621707f, 0.226673265f, 0.200125255f, 0.200742548f, 0.0614656868f,
                          0.115858613f, 0.0584508879f, -0.127446435f, 0.038508509f);
}

INLINE Floats vector_erf(Floats x) {
    Floats square = x * x;
    Floats near = x * POLYNOMIAL(square, 1.12837917f, -0.376126267f, 0.112835947f, -0.026854212f,
                                 0.00518908742f, -0.000801686428f, 7.87587505e-05f);
    Floats far = 1 - scaled_erfc(magnitude(x)) * exp_or_zero(-square);
    return choose(square < 1, near, flip_sign(far, x));
}

/* ---- Logarithms ---- */

/* For finite x of at least 2^-126: log(x) + offset * log(2). */
INLINE Floats log_of_normal(Floats x, Floats offset) {
    Ints exponent = (Ints)((Bits)x - (Bits)splat((float)M_SQRT1_2)) >> 23;
    Floats f = (Floats)((Bits)x - ((Bits)exponent << 23)) - 1;
    Floats s = f / (2 + f), square = s * s; /* log(1 + f) = 2 atanh(s), and 2 s = f - s f */
    Floats tail = square * POLYNOMIAL(square, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9);
    Floats whole = CONVERT(exponent, Floats) + offset;
    return whole * LN2_HIGH + (f - s * (f - tail) + whole * LN2_LOW);
}

INLINE Floats vector_log(Floats x) {
    Ints subnormal = x < 0x1p-126f;
    Floats y =
        log_of_normal(choose(subnormal, x * 0x1p23f, x), choose(subnormal, splat(-23), ZEROS));
    Floats special = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
    return choose((x > 0) & (x < INFINITY), y, special);
}

INLINE Floats vector_log1p(Floats x) {
    Floats sum = 1 + x, lost = x - (sum - 1);
    return vector_log(sum) + choose((sum > 0) & (sum < INFINITY), lost / sum, ZEROS);
}

/* For x from 0 to 1, with no division. */
INLINE Floats log1p_of_fraction(Floats x) {
    return x * POLYNOMIAL(x, 0.999999966f, -0.49999445f, 0.333181217f, -0.24835399f, 0.190768807f,
                          -0.136022476f, 0.0775160866f, -0.0290740646f, 0.00512610212f);
}

/* ---- Sine and cosine ---- */

/* sin(angle + quarters * pi / 2), for an angle within pi / 4. */
INLINE Floats turned_sine(Floats angle, Bits quarters) {
    Floats square = angle * angle;
    Floats curve = POLYNOMIAL(square, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880);
    Floats cosine =
        POLYNOMIAL(square, 1, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800);
    Floats wave = choose((quarters & 1) == 0, angle + angle * square * curve, cosine);
    return flip_sign(wave, (Floats)(quarters << 30));
}

/* sin(x) for 0 quarters, cos(x) for 1. */
INLINE Floats vector_sine(Floats x, uint32_t quarters) {
    if (any_lane(magnitude(x) > 1e5f)) { /* beyond the reach of the reduction below */
        for (int lane = 0; lane < LANES; lane++)
            x[lane] = quarters ? cosf(x[lane]) : sinf(x[lane]);
        return x;
    }
    Floats rounded = x * (float)M_2_PI + ROUNDER;
    Doubles whole = CONVERT(rounded - ROUNDER, Doubles);
    Doubles angle = CONVERT(x, Doubles) - whole * 0x1.921fb544p0 - whole * 0x1.0b4611a626331p-34;
    return turned_sine(CONVERT(angle, Floats), (Bits)rounded + quarters);
}

/* cos(2 pi * turns), for turns from 0 to 1. */
INLINE Floats cosine_of_turns(Floats turns) {
    Floats rounded = 4 * turns + ROUNDER;
    return turned_sine((4 * turns - (rounded - ROUNDER)) * (float)M_PI_2, (Bits)rounded + 1);
}

#endif
