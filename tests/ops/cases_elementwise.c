/* Views, casts and elementwise arithmetic. */
#include <float.h>

#include "cases.h"

/* Magnitudes from 2^-40 to 2^8, with alternating signs. */
static double any_magnitude(int64_t i) {
    return (i % 2 ? -1 : 1) * exp2((double)(i % 4801) / 100 - 40);
}

/* Every binade of float32, the subnormal ones too. */
static double any_positive(int64_t i) {
    return exp2((double)(i % 2760) / 10 - 149);
}

/* Where the sine or the cosine almost vanishes, up to an angle of 1000. */
static double quarter_turns(int64_t i) {
    return (double)(i % 640) * M_PI_2;
}

/* clang-format off */
#define SPECIALS {TH_F32, DIMS(23), VALUES(NAN, INFINITY, -INFINITY, 0, -0.0, 1, -1, 0.5, -2.5, 1e-40, \
    -1e-40, 88.7, 88.8, -87, -104, 200, -200, 8388607.5, -8388607.5, 1e6, 3e9, FLT_MAX, -FLT_MAX)}
#define EDGES(...) {TH_F32, DIMS(__VA_ARGS__), VALUES(NAN, INFINITY, -INFINITY, 0, 1, -1, 2)}

/* The gradient is checked between `from` and `to`, and the value everywhere. */
#define UNARY(code, demand, from, to) \
    {#code, TH_OP_##code, {BETWEEN(TH_F32, from, to, 3, 37)}, .accuracy = (demand)}, \
    {#code " of a range", TH_OP_##code, {BETWEEN(TH_F32, -6, 6, 9001)}, .accuracy = (demand), .forward_only = true}, \
    {#code " of any magnitude", TH_OP_##code, {{TH_F32, DIMS(4801), .formula = any_magnitude}}, .accuracy = (demand), .forward_only = true}, \
    {#code " of special values", TH_OP_##code, {SPECIALS}, .accuracy = (demand), .forward_only = true}, \
    {#code " in float64", TH_OP_##code, {{TH_F64, DIMS(2, 3), .low = (from), .high = (to), .layout = TRANSPOSED}}}

#define BINARY(code, demand, low) \
    {#code, TH_OP_##code, {BETWEEN(TH_F32, low, 2, 3, 37), BETWEEN(TH_F32, 0.5, 2, 3, 37)}, .accuracy = (demand)}, \
    {#code " broadcasts", TH_OP_##code, {BETWEEN(TH_F32, low, 2, 5, 1, 19), BETWEEN(TH_F32, 0.5, 2, 4, 1)}, .accuracy = (demand)}, \
    {#code " of special values", TH_OP_##code, {EDGES(7, 1), EDGES(21)}, .accuracy = (demand), .forward_only = true}, \
    {#code " in float64", TH_OP_##code, {BETWEEN(TH_F64, low, 2, 2, 3), BETWEEN(TH_F64, 0.5, 2, 3)}}, \
    {#code " in int32", TH_OP_##code, {BETWEEN(TH_I32, -3, 4, 4, 9), BETWEEN(TH_I32, 1, 4, 9)}, .accuracy = (demand)}

#define CAST(from, to, low, high) \
    {"cast " #from " to " #to, TH_OP_CAST, {BETWEEN(TH_##from, low, high, 3, 37)}, {.dtype = TH_##to}, EXACT, .forward_only = true}

#define ROUND(to) \
    {"round to " #to, TH_OP_ROUND, {{TH_F32, DIMS(4801), .formula = any_magnitude}}, {.dtype = TH_##to}, EXACT, .forward_only = true}, \
    {"round special values to " #to, TH_OP_ROUND, {SPECIALS}, {.dtype = TH_##to}, EXACT, .forward_only = true}

/* A reshape that no strides can express, which makes the host copy its input. */
#define COPY(name, type, how, ...) \
    {"copy " name, TH_OP_RESHAPE, {{(type), DIMS(__VA_ARGS__), .low = 0, .high = 200, .layout = (how)}}, {.shape = DIMS(-1)}, EXACT}

static const Case cases[] = {
    {"reshape", TH_OP_RESHAPE, {X(2, 3, 4)}, {.shape = DIMS(4, -1)}, EXACT},
    {"permute", TH_OP_PERMUTE, {X(2, 3, 4, 5)}, {.shape = DIMS(2, 0, 3, 1)}, EXACT},
    {"permute eight axes", TH_OP_PERMUTE, {X(2, 3, 2, 3, 2, 3, 2, 3)}, {.shape = DIMS(7, 0, 5, 2, 4, 1, 6, 3)}, EXACT},
    {"permute short runs", TH_OP_PERMUTE, {X(5, 43, 7, 12)}, {.shape = DIMS(1, 0, 2, 3)}, EXACT},
    {"slice", TH_OP_SLICE, {X(3, 7, 5)}, {.axis = 1, .start = 2, .count = 4}, EXACT},
    {"slice one column", TH_OP_SLICE, {X(19, 4)}, {.axis = -1, .start = 3, .count = 1}, EXACT},
    {"broadcast", TH_OP_BROADCAST, {X(3, 1, 5)}, {.shape = DIMS(2, 3, 4, 5)}, EXACT},
    {"stop gradient", TH_OP_STOP_GRADIENT, {X(5)}, .accuracy = EXACT, .forward_only = true},
    {"across shards, on one rank", TH_OP_ACROSS_SHARDS, {X(5)}, .accuracy = EXACT, .forward_only = true},

    ROUND(BF16),
    ROUND(F16),
    {"round ties to BF16", TH_OP_ROUND, {LIST_OF(TH_F32, 1 + 0x1p-8, 1 + 0x3p-8, -3.14159, FLT_MAX)}, {.dtype = TH_BF16}, EXACT, .forward_only = true, .expected = VALUES(1, 1 + 0x1p-6, -3.140625, INFINITY)},
    {"round ties to F16", TH_OP_ROUND, {LIST_OF(TH_F32, 65519, -65520, 0x1p-25, 0x3p-25, 0.1)}, {.dtype = TH_F16}, EXACT, .forward_only = true, .expected = VALUES(65504, -INFINITY, 0, 0x1p-23, 0.0999755859375)},
    {"round to a wide type", TH_OP_ROUND, {X(3)}, {.dtype = TH_F64}, .refusal = "not a 16-bit float"},

    COPY("transposed", TH_F32, TRANSPOSED, 2, 67, 150),
    COPY("reversed", TH_F32, REVERSED, 5, 17, 33),
    COPY("padded", TH_F32, PADDED, 700, 24),
    COPY("long rows", TH_F32, PADDED, 2, 9001),
    COPY("int32", TH_I32, TRANSPOSED, 19, 35),
    COPY("int64", TH_I64, TRANSPOSED, 5, 7),
    COPY("float64", TH_F64, PADDED, 5, 7),
    COPY("uint8", TH_U8, TRANSPOSED, 5, 37),
    COPY("rows of uint8", TH_U8, PADDED, 5, 37),

    CAST(U8, F32, 0, 256),
    CAST(BOOL, F32, 0, 2),
    CAST(I32, F32, -2e9, 2e9),
    CAST(I64, F32, -1e15, 1e15),
    CAST(I64, I32, -4e9, 4e9),
    CAST(I32, BOOL, -1, 2),
    CAST(U8, I64, 0, 256),
    CAST(F32, U8, -50, 300),
    CAST(F32, I32, -9, 9),
    {"cast F32 to F64", TH_OP_CAST, {X(37)}, {.dtype = TH_F64}, EXACT},
    {"cast F64 to F32", TH_OP_CAST, {{TH_F64, DIMS(37)}}, {.dtype = TH_F32}, EXACT},
    {"cast an image to channels first", TH_OP_CAST, {{TH_U8, DIMS(3, 4001), .high = 256, .layout = TRANSPOSED}}, {.dtype = TH_F32}, EXACT},
    {"cast special values to I64", TH_OP_CAST, {SPECIALS}, {.dtype = TH_I64}},
    {"cast special values to BOOL", TH_OP_CAST, {SPECIALS}, {.dtype = TH_BOOL}},

    UNARY(NEG, EXACT, -2, 2),
    UNARY(ABS, EXACT, -2, 2),
    UNARY(FLOOR, EXACT, -9, 9),
    UNARY(EXP, FEW_ULPS, -3, 3),
    UNARY(LOG, FEW_ULPS, 0.1, 9),
    UNARY(LOG1P, FEW_ULPS, -0.9, 9),
    UNARY(SQRT, EXACT, 0.1, 9),
    UNARY(SIN, FEW_ULPS, -9, 9),
    UNARY(COS, FEW_ULPS, -9, 9),
    UNARY(TANH, FEW_ULPS, -3, 3),
    UNARY(SIGMOID, FEW_ULPS, -6, 6),
    UNARY(ERF, FEW_ULPS, -3, 3),
    {"LOG of every binade", TH_OP_LOG, {{TH_F32, DIMS(2760), .formula = any_positive}}, .accuracy = FEW_ULPS, .forward_only = true},
    {"LOG near 1", TH_OP_LOG, {BETWEEN(TH_F32, 0.999, 1.001, 501)}, .accuracy = FEW_ULPS},
    {"SIN of large angles", TH_OP_SIN, {BETWEEN(TH_F32, -1e5, 1e5, 5001)}, .accuracy = FEW_ULPS, .forward_only = true},
    {"SIN near its zeros", TH_OP_SIN, {{TH_F32, DIMS(640), .formula = quarter_turns}}, .accuracy = FEW_ULPS},
    {"COS near its zeros", TH_OP_COS, {{TH_F32, DIMS(640), .formula = quarter_turns}}, .accuracy = FEW_ULPS},
    {"COS of NaN among small angles", TH_OP_COS, {LIST_OF(TH_F32, 1, NAN, 2)}, .accuracy = FEW_ULPS, .forward_only = true},
    {"EXP of a scalar", TH_OP_EXP, {{TH_F32, SCALAR}}, .accuracy = FEW_ULPS},
    {"EXP of spaced values", TH_OP_EXP, {VIEW(SPACED, 3, 37)}, .accuracy = FEW_ULPS},
    {"NEG of int64", TH_OP_NEG, {BETWEEN(TH_I64, -1e15, 1e15, 9)}},

    BINARY(ADD, EXACT, -2),
    BINARY(SUB, EXACT, -2),
    BINARY(MUL, EXACT, -2),
    BINARY(DIV, EXACT, -2),
    BINARY(POW, FEW_ULPS, 0.5),
    BINARY(MAXIMUM, EXACT, -2),
    BINARY(MINIMUM, EXACT, -2),
    BINARY(LESS, EXACT, -2),
    BINARY(LESS_EQUAL, EXACT, -2),
    BINARY(EQUAL, EXACT, -2),
    {"POW with the exponent 2", TH_OP_POW, {X(37), {TH_F32, SCALAR, VALUES(2), .is_fixed = true}}, .accuracy = EXACT},
    {"ADD of size 1", TH_OP_ADD, {X(1, 1), X(1)}, .accuracy = EXACT},
    {"ADD in place", TH_OP_ADD, {X(3, 3001), X(3001)}, .accuracy = EXACT, .forward_only = true, .in_place = true},
    {"ADD of nothing", TH_OP_ADD, {X(0, 3), X(3)}, .accuracy = EXACT},
    {"ADD of bytes", TH_OP_ADD, {BETWEEN(TH_U8, 0, 256, 37), BETWEEN(TH_U8, 0, 256, 37)}},
    {"ADD promotes", TH_OP_ADD, {BETWEEN(TH_I64, -9, 9, 3, 1), X(19)}, .accuracy = EXACT},
    {"ADD over many tasks", TH_OP_ADD, {X(3, 1, 9001), X(2, 1)}, .accuracy = EXACT},
    {"MUL of views over many tasks", TH_OP_MUL, {VIEW(TRANSPOSED, 3, 71, 131), VIEW(PADDED, 71, 131)}, .accuracy = EXACT},
    {"MUL of booleans", TH_OP_MUL, {BETWEEN(TH_BOOL, 0, 2, 37), BETWEEN(TH_BOOL, 0, 2, 37)}},
    {"LESS over many tasks", TH_OP_LESS, {X(7, 2503), X(2503)}},

    {"select", TH_OP_SELECT, {BETWEEN(TH_BOOL, 0, 2, 3, 37), X(3, 37), X(3, 37)}, .accuracy = EXACT},
    {"select whole rows", TH_OP_SELECT, {BETWEEN(TH_BOOL, 0, 2, 9, 1), X(9, 37), {TH_F32, SCALAR}}, .accuracy = EXACT},
    {"select by a strided condition", TH_OP_SELECT, {{TH_BOOL, DIMS(5, 37), .high = 2, .layout = TRANSPOSED}, X(37), X(5, 1)}, .accuracy = EXACT},
    {"select by an integer", TH_OP_SELECT, {BETWEEN(TH_I64, -1, 2, 37), X(37), X(37)}, .accuracy = EXACT},
    {"select integers", TH_OP_SELECT, {BETWEEN(TH_BOOL, 0, 2, 37), BETWEEN(TH_I32, -9, 9, 37), BETWEEN(TH_I32, -9, 9, 1)}},
    {"select special values", TH_OP_SELECT, {BETWEEN(TH_BOOL, 0, 2, 23), SPECIALS, X(23)}, .accuracy = EXACT, .forward_only = true},
};
/* clang-format on */

const CaseList elementwise_cases = {cases, TH_COUNT(cases)};
