/* The meaning of each elementwise primitive, on one element in double precision. Integer
 * arithmetic is therefore exact up to 2^53; a cast to an integer type truncates and saturates. */
#ifndef TRAINHOST_SCALAR_H
#define TRAINHOST_SCALAR_H

#include <math.h>

#include "opcodes.h"

/* All but TH_OP_ROUND, which is below. */
TH_ANYWHERE static inline double th_scalar_op(ThOpCode op, double a, double b, double c) {
    switch (op) {
    case TH_OP_NEG: return -a;
    case TH_OP_ABS: return fabs(a);
    case TH_OP_FLOOR: return floor(a);
    case TH_OP_EXP: return exp(a);
    case TH_OP_LOG: return log(a);
    case TH_OP_LOG1P: return log1p(a);
    case TH_OP_SQRT: return sqrt(a);
    case TH_OP_SIN: return sin(a);
    case TH_OP_COS: return cos(a);
    case TH_OP_TANH: return tanh(a);
    case TH_OP_SIGMOID: return 1 / (1 + exp(-a));
    case TH_OP_ERF: return erf(a);
    case TH_OP_ADD: return a + b;
    case TH_OP_SUB: return a - b;
    case TH_OP_MUL: return a * b;
    case TH_OP_DIV: return a / b;
    case TH_OP_POW: return pow(a, b);
    case TH_OP_MAXIMUM: return a > b || isnan(a) ? a : b;
    case TH_OP_MINIMUM: return a < b || isnan(a) ? a : b;
    case TH_OP_LESS: return a < b;
    case TH_OP_LESS_EQUAL: return a <= b;
    case TH_OP_EQUAL: return a == b;
    case TH_OP_SELECT: return a != 0 ? b : c;
    default: return a;
    }
}

/* TH_OP_ROUND: ties go to even, and what is too large to infinity. */
static inline double th_scalar_round(double value, ThDtype dtype) {
    int fraction_bits = dtype == TH_F16 ? 10 : 7, largest_exponent = dtype == TH_F16 ? 15 : 127;
    if (!isfinite(value) || value == 0)
        return value;
    int last_bit = (int)th_max_int(ilogb(value), 1 - largest_exponent) - fraction_bits;
    double rounded = ldexp(nearbyint(ldexp(value, -last_bit)), last_bit);
    return fabs(rounded) < ldexp(1, largest_exponent + 1) ? rounded : copysign(INFINITY, value);
}

/* The order of TH_OP_ARGSORT and TH_OP_ARGMAX: NaN is above everything. */
TH_ANYWHERE static inline bool th_scalar_precedes(double a, double b) {
    return a < b || (isnan(b) && !isnan(a));
}

TH_ANYWHERE static inline double th_saturate(double value, double low, double high) {
    return isnan(value) ? 0 : value < low ? low : value > high ? high : value;
}

/* For the types that graphs compute in. */
TH_ANYWHERE static inline double th_load(const void *data, ThDtype dtype, int64_t index) {
    switch (dtype) {
    case TH_F32: return ((const float *)data)[index];
    case TH_F64: return ((const double *)data)[index];
    case TH_I64: return (double)((const int64_t *)data)[index];
    case TH_I32: return ((const int32_t *)data)[index];
    default: return ((const uint8_t *)data)[index];
    }
}

TH_ANYWHERE static inline void th_store(void *data, ThDtype dtype, int64_t index, double value) {
    switch (dtype) {
    case TH_F32: ((float *)data)[index] = (float)value; break;
    case TH_F64: ((double *)data)[index] = value; break;
    case TH_I64:
        ((int64_t *)data)[index] = (int64_t)th_saturate(value, -0x1p63, 0x1.fffffffffffffp62);
        break;
    case TH_I32:
        ((int32_t *)data)[index] = (int32_t)th_saturate(value, INT32_MIN, INT32_MAX);
        break;
    case TH_U8: ((uint8_t *)data)[index] = (uint8_t)th_saturate(value, 0, UINT8_MAX); break;
    default: ((uint8_t *)data)[index] = value != 0; break;
    }
}

#endif
