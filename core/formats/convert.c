#include "formats/convert.h"

#include <trainhost/scalar.h>

/* The two 16-bit floats differ only in how they divide their bits. */
static int fraction_bits(ThDtype dtype) {
    return dtype == TH_F16 ? 10 : 7;
}

static double half_to_double(uint16_t bits, int fraction) {
    int top = (1 << (15 - fraction)) - 1, bias = top / 2;
    int exponent = (bits >> fraction) & top, mantissa = bits & ((1 << fraction) - 1);
    double size = exponent == top ? (mantissa ? NAN : INFINITY)
                  : exponent      ? ldexp(mantissa + (1 << fraction), exponent - bias - fraction)
                                  : ldexp(mantissa, 1 - bias - fraction);
    return bits >> 15 ? -size : size;
}

static uint16_t double_to_half(double value, int fraction) {
    int top = (1 << (15 - fraction)) - 1, bias = top / 2, infinity = top << fraction;
    int sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return (uint16_t)(sign | infinity | (isnan(value) ? 1 << (fraction - 1) : 0));
    int64_t exponent = value == 0 ? 1 - bias : th_max_int(ilogb(value), 1 - bias);
    /* With its leading one, so that rounding up carries into the exponent by itself. */
    int64_t mantissa = (int64_t)nearbyint(ldexp(fabs(value), fraction - (int)exponent));
    return (uint16_t)(sign | th_min_int(((exponent + bias - 1) << fraction) + mantissa, infinity));
}

double element_load(const void *data, ThDtype dtype, int64_t index) {
    switch (dtype) {
    case TH_F16:
    case TH_BF16: return half_to_double(((const uint16_t *)data)[index], fraction_bits(dtype));
    case TH_I8: return ((const int8_t *)data)[index];
    case TH_I16: return ((const int16_t *)data)[index];
    case TH_U16: return ((const uint16_t *)data)[index];
    case TH_U32: return ((const uint32_t *)data)[index];
    case TH_U64: return (double)((const uint64_t *)data)[index];
    default: return th_load(data, dtype, index);
    }
}

static void element_store(void *data, ThDtype dtype, int64_t index, double value) {
    switch (dtype) {
    case TH_F16:
    case TH_BF16: ((uint16_t *)data)[index] = double_to_half(value, fraction_bits(dtype)); break;
    case TH_I8: ((int8_t *)data)[index] = (int8_t)th_saturate(value, INT8_MIN, INT8_MAX); break;
    case TH_I16:
        ((int16_t *)data)[index] = (int16_t)th_saturate(value, INT16_MIN, INT16_MAX);
        break;
    case TH_U16: ((uint16_t *)data)[index] = (uint16_t)th_saturate(value, 0, UINT16_MAX); break;
    case TH_U32: ((uint32_t *)data)[index] = (uint32_t)th_saturate(value, 0, UINT32_MAX); break;
    case TH_U64:
        ((uint64_t *)data)[index] = (uint64_t)th_saturate(value, 0, 0x1.fffffffffffffp63);
        break;
    default: th_store(data, dtype, index, value); break;
    }
}

static uint16_t float_to_bfloat16(const void *value) {
    uint32_t bits;
    memcpy(&bits, value, sizeof bits);
    if ((bits & INT32_MAX) > 0x7f800000) /* rounding could turn a NaN into infinity */
        return (uint16_t)((bits >> 16 & 0x8000) | 0x7fc0);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

void elements_convert(void *to, ThDtype to_dtype, const void *from, ThDtype from_dtype,
                      int64_t count) {
    if (count == 0)
        return;
    if (to_dtype == from_dtype) {
        memcpy(to, from, (size_t)(count * th_dtype_size(to_dtype)));
    } else if (to_dtype == TH_F32 && from_dtype == TH_BF16) { /* how large models are published */
        for (int64_t i = 0; i < count; i++) {
            uint32_t bits = (uint32_t)((const uint16_t *)from)[i] << 16;
            memcpy((float *)to + i, &bits, sizeof bits);
        }
    } else if (to_dtype == TH_BF16 && from_dtype == TH_F32) { /* and how they are held frozen */
        for (int64_t i = 0; i < count; i++)
            ((uint16_t *)to)[i] = float_to_bfloat16((const float *)from + i);
    } else {
        for (int64_t i = 0; i < count; i++)
            element_store(to, to_dtype, i, element_load(from, from_dtype, i));
    }
}

bool tensor_bytes(const ThShape *shape, ThDtype dtype, int64_t *bytes) {
    int64_t extent = 8; /* as if no size were 0, so that every stride fits too */
    if (shape->rank < 0 || shape->rank > TH_MAX_RANK || !th_dtype_size(dtype))
        return false;
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0 ||
            __builtin_mul_overflow(extent, th_max_int(shape->dims[axis], 1), &extent))
            return false;
    *bytes = th_shape_count(shape) * th_dtype_size(dtype);
    return extent < (int64_t)1 << 52;
}

int64_t strided_reach(const ThShape *shape, const int64_t *strides) {
    if (th_shape_count(shape) == 0)
        return 0;
    int64_t reach = 1, step;
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (strides[axis] < 0 ||
            __builtin_mul_overflow(shape->dims[axis] - 1, strides[axis], &step) ||
            __builtin_add_overflow(reach, step, &reach))
            return -1;
    return reach;
}
