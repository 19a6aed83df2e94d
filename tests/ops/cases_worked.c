/* Cases whose results are written out, so that `reference` and the definitions are checked too. */
#include "cases.h"

/* clang-format off */
#define ONE_TO_SIX GIVEN(DIMS(2, 3), 1, 2, 3, 4, 5, 6)
#define LN_3 1.0986122886681098
/* With the query 1, the two keys weigh 1 to 3. */
#define TWO_TOKENS GIVEN(DIMS(1, 2, 1, 1), 1), GIVEN(DIMS(1, 2, 1, 1), 0, LN_3), GIVEN(DIMS(1, 2, 1, 1), 4, 8)

static const Case cases[] = {
    {"worked permute", TH_OP_PERMUTE, {ONE_TO_SIX}, {.shape = DIMS(1, 0)}, .expected = VALUES(1, 4, 2, 5, 3, 6)},
    {"worked slice", TH_OP_SLICE, {ONE_TO_SIX}, {.axis = 1, .start = 1, .count = 2}, .expected = VALUES(2, 3, 5, 6)},
    {"worked broadcasting", TH_OP_SUB, {ONE_TO_SIX, GIVEN(DIMS(2, 1), 1, 10)}, .expected = VALUES(0, 1, 2, -6, -5, -4)},
    {"worked cast", TH_OP_CAST, {LIST_OF(TH_F32, -3, 1.9, 300, NAN)}, {.dtype = TH_U8}, .expected = VALUES(0, 1, 255, 0)},
    {"worked division of integers", TH_OP_DIV, {LIST_OF(TH_I32, 7, -1), LIST_OF(TH_I32, 2, 4)}, .expected = VALUES(3.5, -0.25)},
    {"worked sum", TH_OP_SUM, {ONE_TO_SIX}, {.axis = 0, .count = 1}, .expected = VALUES(5, 7, 9)},
    {"worked max", TH_OP_MAX, {ONE_TO_SIX}, {.axis = 1, .count = 1}, .expected = VALUES(3, 6)},
    {"worked argmax", TH_OP_ARGMAX, {LIST_OF(TH_F32, 1, 5, 5, 2)}, {.count = 1}, .expected = VALUES(1)},
    {"worked matmul", TH_OP_MATMUL, {ONE_TO_SIX, GIVEN(DIMS(3, 2), 1, 0, 0, 1, 2, -1)}, .expected = VALUES(7, -1, 16, -1)},
    {"worked concat", TH_OP_CONCAT, {ONE_TO_SIX, GIVEN(DIMS(2, 1), 7, 8)}, {.axis = 1}, .expected = VALUES(1, 2, 3, 7, 4, 5, 6, 8)},
    {"worked gather", TH_OP_GATHER, {ONE_TO_SIX, {TH_I64, DIMS(2, 2), VALUES(2, 0, 1, 1)}}, {.axis = 1}, .expected = VALUES(3, 1, 5, 5)},
    {"worked scatter", TH_OP_SCATTER_ADD, {LIST_OF(TH_F32, 1, 2, 4), LIST_OF(TH_I64, 2, 0, 2)}, {.count = 4}, .expected = VALUES(2, 0, 5, 0)},
    {"worked argsort", TH_OP_ARGSORT, {LIST_OF(TH_F32, NAN, 2, 1, 2, -INFINITY)}, .expected = VALUES(4, 2, 1, 3, 0)},

    {"worked linear", TH_OP_LINEAR, {ONE_TO_SIX, GIVEN(DIMS(2, 3), 1, 0, 2, 0, 1, -1), LIST_OF(TH_F32, 10, 20)}, .expected = VALUES(17, 19, 26, 19)},
    {"worked gelu", TH_OP_ACTIVATION, {LIST_OF(TH_F32, 1, -1)}, {.flags = TH_GELU}, .expected = VALUES(0.8413447, -0.1586553)},
    {"worked tanh gelu", TH_OP_ACTIVATION, {LIST_OF(TH_F32, 1, -1)}, {.flags = TH_GELU_TANH}, .expected = VALUES(0.8411920, -0.1588080)},
    {"worked silu", TH_OP_ACTIVATION, {LIST_OF(TH_F32, LN_3)}, {.flags = TH_SILU}, .expected = VALUES(0.75 * LN_3)},
    {"worked swoosh l", TH_OP_ACTIVATION, {LIST_OF(TH_F32, 4, 0)}, {.flags = TH_SWOOSH_L}, .expected = VALUES(0.3381472, -0.0168501)},
    {"worked swoosh r", TH_OP_ACTIVATION, {LIST_OF(TH_F32, 1, 0)}, {.flags = TH_SWOOSH_R}, .expected = VALUES(0.2998855, 0)},
    {"worked relative scores", TH_OP_RELATIVE_SCORES, {GIVEN(DIMS(2, 2), 5), GIVEN(DIMS(2, 1), 10, 100), GIVEN(DIMS(1, 3), 1, 2, 3)}, .expected = VALUES(25, 35, 105, 205)},
    {"worked softmax", TH_OP_SOFTMAX, {LIST_OF(TH_F32, 0, LN_3)}, .expected = VALUES(0.25, 0.75)},
    {"worked log softmax", TH_OP_SOFTMAX, {LIST_OF(TH_F32, 5, 5, 5)}, {.flags = TH_SOFTMAX_LOG}, .expected = VALUES(-LN_3)},
    /* The variance is 9, and 16 more make 5 squared. */
    {"worked layer norm", TH_OP_NORM, {LIST_OF(TH_F32, 1, 7), LIST_OF(TH_F32, 5, 10), LIST_OF(TH_F32, 1, 2)}, {.value = 16}, .expected = VALUES(-2, 8)},
    {"worked rms norm", TH_OP_NORM, {LIST_OF(TH_F32, 1, 7)}, {.flags = TH_NORM_RMS}, .expected = VALUES(0.2, 1.4)},
    {"worked gate", TH_OP_GATED, {GIVEN(DIMS(3, 1), 1, 2, 3), GIVEN(DIMS(2, 1), 10, 100), GIVEN(DIMS(3, 1), 5), SEGMENTS(0, 1, 3)}, .expected = VALUES(15, 205, 305)},
    {"worked rope", TH_OP_ROPE, {GIVEN(DIMS(1, 1, 4), 1, 2, 5, 0), GIVEN(DIMS(1, 2), 0, 0.6), GIVEN(DIMS(1, 2), 1, 0.8)}, .expected = VALUES(-2, 1, 3, 4)},
    {"worked attention", TH_OP_ATTENTION, {TWO_TOKENS}, {.value = 1}, .expected = VALUES(7, 7)},
    {"worked scale", TH_OP_ATTENTION, {TWO_TOKENS}, {.value = 2}, .expected = VALUES(7.6, 7.6)},
    {"worked segments", TH_OP_ATTENTION, {TWO_TOKENS, SEGMENTS(0, 1, 2)}, {.value = 1}, .expected = VALUES(4, 8)},
    {"worked limits", TH_OP_ATTENTION, {TWO_TOKENS, ABSENT, LIST_OF(TH_I32, 0, 1)}, {.value = 1}, .expected = VALUES(0, 4)},
    {"worked bias", TH_OP_ATTENTION, {TWO_TOKENS, ABSENT, ABSENT, LIST_OF(TH_F32, LN_3, 0)}, {.value = 1}, .expected = VALUES(6, 6)},
    {"worked sum of squares", TH_OP_SUM_SQUARES, {ONE_TO_SIX}, .expected = VALUES(91)},
    {"worked lerp", TH_OP_LERP, {LIST_OF(TH_F32, 2), LIST_OF(TH_F32, 10), {TH_F32, SCALAR, VALUES(0.25)}}, .expected = VALUES(4)},
    /* m becomes 2 and v 4, so the weight is 0.9 * 10 - 3 * 2 / (1.5 * 2 + 1). */
    {"worked adamw", TH_OP_ADAMW, {LIST_OF(TH_F32, 10), LIST_OF(TH_F32, 0), LIST_OF(TH_F32, 0), LIST_OF(TH_F32, 8), LIST_OF(TH_F32, 0.9, 0.5, 0.25, 3, 1.5, 1, 0.5)}, .forward_only = true, .expected = VALUES(7.5)},
};
/* clang-format on */

const CaseList worked_cases = {cases, TH_COUNT(cases)};
