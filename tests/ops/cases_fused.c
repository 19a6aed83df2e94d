/* The fused ops, but for attention. `reference` runs their definitions in primitives. */
#include "cases.h"

/* clang-format off */
#define ACTIVATION(kind) \
    {#kind, TH_OP_ACTIVATION, {BETWEEN(TH_F32, -7, 7, 9001)}, {.flags = TH_##kind}}, \
    {#kind " of a view", TH_OP_ACTIVATION, {VIEW(PADDED, 3, 37)}, {.flags = TH_##kind}}, \
    {#kind " far from 0", TH_OP_ACTIVATION, {LIST_OF(TH_F32, -300, -30, 0, 30, 300)}, {.flags = TH_##kind}}, \
    {#kind " of special values", TH_OP_ACTIVATION, {LIST_OF(TH_F32, NAN, INFINITY, 1)}, {.flags = TH_##kind}, .forward_only = true}, \
    {#kind " in float64", TH_OP_ACTIVATION, {{TH_F64, DIMS(5)}}, {.flags = TH_##kind}}

#define SOFTMAX(name, kind) \
    {name, TH_OP_SOFTMAX, {X(3, 5, 37)}, {.flags = (kind)}}, \
    {name " of size 1", TH_OP_SOFTMAX, {X(3, 1)}, {.flags = (kind)}}, \
    {name " of long rows", TH_OP_SOFTMAX, {X(7, 3001)}, {.flags = (kind)}}, \
    {name " of packed rows", TH_OP_SOFTMAX, {VIEW(PACKED, 3, 5, 7)}, {.flags = (kind)}}, \
    {name " of columns", TH_OP_SOFTMAX, {VIEW(TRANSPOSED, 5, 7)}, {.flags = (kind)}}, \
    {name " far below 0", TH_OP_SOFTMAX, {BETWEEN(TH_F32, -1005, -1000, 3, 19)}, {.flags = (kind)}}, \
    {name " of special values", TH_OP_SOFTMAX, {{TH_F32, DIMS(3, 3), VALUES(1, -INFINITY, 2, 1, NAN, 2, 500, 0, -500)}}, {.flags = (kind)}, .forward_only = true}

#define NORM(name, kind) \
    {name, TH_OP_NORM, {X(3, 5, 37), X(37), X(37)}, {.value = 1e-5, .flags = (kind)}}, \
    {name " without tables", TH_OP_NORM, {X(11, 32)}, {.value = 1e-5, .flags = (kind)}}, \
    {name " with only a shift", TH_OP_NORM, {X(6, 7), ABSENT, X(2, 7)}, {.value = 0.5, .flags = (kind)}}, \
    {name " of size 1", TH_OP_NORM, {X(3, 1), X(1)}, {.value = 0.1, .flags = (kind)}}, \
    {name " of packed heads", TH_OP_NORM, {VIEW(PACKED, 101, 3, 32), X(32)}, {.value = 1e-6, .flags = (kind)}}, \
    {name " of columns", TH_OP_NORM, {VIEW(TRANSPOSED, 5, 19), VIEW(SPACED, 19)}, {.value = 1e-5, .flags = (kind)}}, \
    {name " of wide rows", TH_OP_NORM, {X(35, 531), X(531), X(531)}, {.value = 1e-5, .flags = (kind)}}, \
    {name " of very wide rows", TH_OP_NORM, {X(3, 6408), X(6408), X(6408)}, {.value = 1e-5, .flags = (kind)}}, \
    {name " of many rows in groups", TH_OP_NORM, {X(2, 1100, 9), X(2, 9), X(2, 9)}, {.value = 1e-5, .flags = (kind)}}, \
    {name " in equal groups", TH_OP_NORM, {X(3, 199, 19), VIEW(PADDED, 3, 19), X(3, 19)}, {.value = 1e-5, .flags = (kind)}}, \
    {name " in segments", TH_OP_NORM, {X(600, 19), X(7, 19), VIEW(PADDED, 7, 19), RAGGED}, {.value = 1e-5, .flags = (kind)}}, \
    {name " in float64", TH_OP_NORM, {{TH_F64, DIMS(3, 5)}, {TH_F64, DIMS(5)}}, {.value = 1e-5, .flags = (kind)}}

/* Empty first, middle and last segments, and bounds both on and off the edges of tasks. */
#define RAGGED SEGMENTS(0, 0, 1, 256, 256, 531, 600, 600)
#define ANGLES(...) {TH_F32, DIMS(__VA_ARGS__), .low = -1, .high = 1, .is_fixed = true}
#define ADAM_SETTINGS LIST_OF(TH_F32, 0.9, 0.1, 0.05, 0.3, 1.5, 0.01, 0.7)

static const Case cases[] = {
    {"linear", TH_OP_LINEAR, {X(2, 7, 13), X(19, 13), X(19)}},
    {"linear without a bias", TH_OP_LINEAR, {X(7, 13), X(19, 13)}},
    {"linear of a vector", TH_OP_LINEAR, {X(13), X(1, 13), X(1)}},
    {"linear of few rows", TH_OP_LINEAR, {X(4, 97), X(801, 97), X(801)}},
    {"linear over many tiles", TH_OP_LINEAR, {X(261, 5), X(389, 5), X(389)}},
    {"linear of long rows", TH_OP_LINEAR, {X(67, 531), X(21, 531), X(21)}},
    {"linear to few features", TH_OP_LINEAR, {X(133, 391), X(7, 391), X(7)}},
    {"linear of views", TH_OP_LINEAR, {VIEW(PADDED, 2, 7, 13), VIEW(TRANSPOSED, 19, 13), VIEW(SPACED, 19)}},
    {"linear of rows that do not join", TH_OP_LINEAR, {VIEW(PACKED, 3, 4, 13), X(5, 13), X(5)}},
    {"linear of no features", TH_OP_LINEAR, {X(3, 0), X(5, 0), X(5)}},
    {"linear of no rows", TH_OP_LINEAR, {X(0, 3), X(5, 3), X(5)}},
    {"linear in float64", TH_OP_LINEAR, {{TH_F64, DIMS(3, 5)}, {TH_F64, DIMS(2, 5)}, {TH_F64, DIMS(2)}}},

    ACTIVATION(GELU),
    ACTIVATION(GELU_TANH),
    ACTIVATION(SILU),
    ACTIVATION(SWOOSH_L),
    ACTIVATION(SWOOSH_R),
    {"swoosh at its bend", TH_OP_ACTIVATION, {LIST_OF(TH_F32, 1)}, {.flags = TH_SWOOSH_R}},

    {"relative scores", TH_OP_RELATIVE_SCORES, {X(2, 3, 37, 37), X(2, 3, 37, 4), X(3, 4, 73)}},
    {"relative scores of more keys", TH_OP_RELATIVE_SCORES, {X(2, 5, 150), X(2, 5, 7), X(2, 7, 154)}},
    {"relative scores of more queries", TH_OP_RELATIVE_SCORES, {X(290, 3), X(290, 1), X(1, 292)}},
    {"relative scores of one frame", TH_OP_RELATIVE_SCORES, {X(3, 1, 1), X(3, 1, 2), X(2, 1)}},
    {"relative scores of views", TH_OP_RELATIVE_SCORES, {VIEW(TRANSPOSED, 2, 6, 9), VIEW(PADDED, 2, 6, 3), VIEW(TRANSPOSED, 3, 14)}},
    {"relative scores of scattered queries", TH_OP_RELATIVE_SCORES, {VIEW(PADDED, 2, 6, 9), VIEW(REVERSED, 2, 6, 3), VIEW(PADDED, 2, 3, 14)}},
    {"relative scores with a short table", TH_OP_RELATIVE_SCORES, {X(4, 4), X(4, 2), X(2, 6)}, .refusal = "m + n - 1"},

    SOFTMAX("softmax", 0),
    SOFTMAX("log softmax", TH_SOFTMAX_LOG),

    NORM("layer norm", 0),
    NORM("rms norm", TH_NORM_RMS),
    {"layer norm far from 0", TH_OP_NORM, {BETWEEN(TH_F32, 18, 22, 5, 67)}, {.value = 1e-5}},
    {"norm of no rows", TH_OP_NORM, {X(0, 5), X(5), X(5)}, {.value = 1e-5}},
    {"norm with segments that start late", TH_OP_NORM, {X(9, 5), X(2, 5), ABSENT, SEGMENTS(3, 4, 9)}, .refusal = "3"},
    {"norm with segments that end late", TH_OP_NORM, {X(9, 5), X(2, 5), ABSENT, SEGMENTS(0, 4, 77)}, .refusal = "77"},

    {"gated", TH_OP_GATED, {X(3, 5, 37), X(37), X(3, 5, 37)}},
    {"gated without a residual", TH_OP_GATED, {X(3, 5, 37), X(3, 37)}},
    {"gated of size 1", TH_OP_GATED, {X(1, 1), X(1), X(1, 1)}},
    {"gated views", TH_OP_GATED, {VIEW(PACKED, 3, 5, 19), VIEW(PADDED, 3, 19), VIEW(TRANSPOSED, 3, 5, 19)}},
    {"gated in segments", TH_OP_GATED, {X(600, 19), X(7, 19), VIEW(PADDED, 600, 19), RAGGED}},
    {"gated in long segments", TH_OP_GATED, {X(900, 40), X(3, 40), X(900, 40), SEGMENTS(0, 7, 7, 900)}},
    {"gated by a fixed gate", TH_OP_GATED, {X(5, 19), {TH_F32, DIMS(19), .is_fixed = true}, X(5, 19)}},
    {"gated with segments that go back", TH_OP_GATED, {X(9, 5), X(3, 5), ABSENT, SEGMENTS(0, 6, -2, 9)}, .refusal = "-2"},

    {"rope", TH_OP_ROPE, {X(2, 5, 3, 38), ANGLES(5, 19), ANGLES(5, 19)}},
    {"rope backwards", TH_OP_ROPE, {X(5, 3, 64), ANGLES(5, 32), ANGLES(5, 32)}, {.flags = TH_ROPE_INVERSE}},
    {"rope of size 1", TH_OP_ROPE, {X(1, 1, 2), ANGLES(1, 1), ANGLES(1, 1)}},
    {"rope of packed heads", TH_OP_ROPE, {VIEW(PACKED, 3, 67, 3, 32), ANGLES(67, 16), ANGLES(67, 16)}},
    {"rope with learnt tables", TH_OP_ROPE, {X(5, 2, 6), VIEW(PADDED, 5, 3), VIEW(TRANSPOSED, 5, 3)}},

    {"sum of squares", TH_OP_SUM_SQUARES, {X(3, 37)}, .accuracy = FEW_ULPS},
    {"sum of many squares", TH_OP_SUM_SQUARES, {X(70001)}, .accuracy = FEW_ULPS},
    {"sum of squares of a view", TH_OP_SUM_SQUARES, {VIEW(PADDED, 5, 7)}, .accuracy = FEW_ULPS},
    {"sum of spaced squares", TH_OP_SUM_SQUARES, {VIEW(SPACED, 37)}, .accuracy = FEW_ULPS},
    {"sum of the square of a scalar", TH_OP_SUM_SQUARES, {{TH_F32, SCALAR}}, .accuracy = FEW_ULPS},
    {"sum of no squares", TH_OP_SUM_SQUARES, {X(0)}, .expected = VALUES(0)},
    {"sum of squares beyond float32", TH_OP_SUM_SQUARES, {BETWEEN(TH_F32, 1e29, 1e30, 37)}, .accuracy = FEW_ULPS, .forward_only = true},

    {"lerp", TH_OP_LERP, {X(3, 3001), X(3, 3001), {TH_F32, SCALAR}}},
    {"lerp in place", TH_OP_LERP, {X(37), X(37), {TH_F32, SCALAR}}, .forward_only = true, .in_place = true},
    {"lerp of views", TH_OP_LERP, {VIEW(TRANSPOSED, 5, 19), VIEW(PADDED, 5, 19), {TH_F32, SCALAR}}},
    {"lerp in float64", TH_OP_LERP, {{TH_F64, DIMS(5)}, {TH_F64, DIMS(5)}, {TH_F64, SCALAR}}},
    {"lerp from float64 to float32", TH_OP_LERP, {{TH_F64, DIMS(37)}, X(37), {TH_F64, SCALAR}}},

    {"adamw", TH_OP_ADAMW, {X(3, 3001), X(3, 3001), BETWEEN(TH_F32, 0, 2, 3, 3001), X(3, 3001), ADAM_SETTINGS}, .forward_only = true},
    {"adamw in place", TH_OP_ADAMW, {X(9001), X(9001), BETWEEN(TH_F32, 0, 2, 9001), X(9001), ADAM_SETTINGS}, .forward_only = true, .in_place = true},
    {"adamw of a strided gradient", TH_OP_ADAMW, {X(5, 19), X(5, 19), BETWEEN(TH_F32, 0, 2, 5, 19), VIEW(TRANSPOSED, 5, 19), ADAM_SETTINGS}, .forward_only = true},
    {"adamw of a scalar", TH_OP_ADAMW, {{TH_F32, SCALAR}, {TH_F32, SCALAR}, {TH_F32, SCALAR, VALUES(0)}, {TH_F32, SCALAR}, ADAM_SETTINGS}, .forward_only = true},
};
/* clang-format on */

const CaseList fused_cases = {cases, TH_COUNT(cases)};
