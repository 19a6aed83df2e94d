/* Reductions, products, joining, indexing and draws. */
#include "cases.h"

static ThTensor take_rows(ThScope s, const ThTensor *inputs) {
    (void)s;
    return th_take(inputs[0], 0, inputs[1]);
}

static ThTensor sum_of_broadcast(ThScope s, const ThTensor *inputs) {
    (void)s;
    return th_sum_all(th_broadcast(inputs[0], TH_SHAPE(1000003)));
}

static ThTensor join_many_slices(ThScope s, const ThTensor *inputs) {
    (void)s;
    ThTensor parts[170];
    for (int64_t i = 0; i < TH_COUNT(parts); i++)
        parts[i] = th_slice(inputs[0], 0, i % 11, i % 7);
    return th_concat(0, parts, TH_COUNT(parts));
}

static ThTensor draw_uniform(ThScope s, const ThTensor *inputs) {
    (void)inputs;
    return th_uniform(s, "draw", TH_SHAPE(3, 1667));
}

static ThTensor draw_normal(ThScope s, const ThTensor *inputs) {
    (void)inputs;
    return th_normal(s, "draw", TH_SHAPE(20011));
}

/* clang-format off */
#define OVER(first, axes) {.axis = (first), .count = (axes)}
#define WITH_NAN(...) {TH_F32, DIMS(__VA_ARGS__), VALUES(1, -INFINITY, 3, 3, NAN, 2, INFINITY, 0, -1, 3, 1)}

#define REDUCTION(code, demand) \
    {#code " of rows", TH_OP_##code, {X(5, 37)}, OVER(1, 1), (demand)}, \
    {#code " of columns", TH_OP_##code, {X(37, 21)}, OVER(0, 1), (demand)}, \
    {#code " of middle axes", TH_OP_##code, {X(3, 4, 5, 19)}, OVER(1, 2), (demand)}, \
    {#code " of one element", TH_OP_##code, {X(3, 1, 5)}, OVER(1, 1), (demand)}, \
    {#code " of many rows", TH_OP_##code, {X(1201, 9)}, OVER(1, 1), (demand)}, \
    {#code " of long rows", TH_OP_##code, {X(2, 33001)}, OVER(1, 1), (demand)}, \
    {#code " of long columns", TH_OP_##code, {X(71, 531)}, OVER(0, 1), (demand)}, \
    {#code " of transposed rows", TH_OP_##code, {VIEW(TRANSPOSED, 2, 19, 37)}, OVER(2, 1), (demand)}, \
    {#code " of transposed columns", TH_OP_##code, {VIEW(TRANSPOSED, 2, 19, 37)}, OVER(1, 1), (demand)}, \
    {#code " of axes that do not join", TH_OP_##code, {VIEW(PADDED, 3, 5, 7)}, OVER(1, 2), (demand)}, \
    {#code " of spaced values", TH_OP_##code, {VIEW(SPACED, 37)}, OVER(0, 1), (demand)}, \
    {#code " of rows with NaN", TH_OP_##code, {WITH_NAN(11, 3)}, OVER(1, 1), (demand), .forward_only = true}, \
    {#code " of columns with NaN", TH_OP_##code, {WITH_NAN(3, 19)}, OVER(0, 1), (demand), .forward_only = true}, \
    {#code " in float64", TH_OP_##code, {{TH_F64, DIMS(4, 9, 3)}}, OVER(1, 1), (demand)}, \
    {#code " in int64", TH_OP_##code, {BETWEEN(TH_I64, -5, 0, 4, 9)}, OVER(1, 1)}, \
    {#code " in uint8", TH_OP_##code, {BETWEEN(TH_U8, 0, 256, 9, 4)}, OVER(0, 1)}

static const Case cases[] = {
    REDUCTION(SUM, CLOSE),
    REDUCTION(MAX, EXACT),
    REDUCTION(ARGMAX, EXACT),
    {"SUM of nothing", TH_OP_SUM, {X(3, 0, 5)}, OVER(1, 1), .expected = VALUES(0)},
    {"SUM of booleans", TH_OP_SUM, {BETWEEN(TH_BOOL, 0, 2, 700)}, OVER(0, 1)},
    {"SUM does not drift", TH_OP_SUM, {LIST_OF(TH_F32, 0.1)}, .accuracy = FEW_ULPS, .record = sum_of_broadcast, .forward_only = true},
    {"SUM of columns does not drift", TH_OP_SUM, {{TH_F32, DIMS(20001, 3), VALUES(0.1)}}, OVER(0, 1), FEW_ULPS, .forward_only = true},

    {"matmul", TH_OP_MATMUL, {X(7, 13), X(13, 19)}},
    {"matmul of size 1", TH_OP_MATMUL, {X(1, 1), X(1, 1)}},
    {"matmul of a row", TH_OP_MATMUL, {VIEW(SPACED, 1, 33), X(33, 19)}},
    {"matmul by a column", TH_OP_MATMUL, {X(19, 33), VIEW(PADDED, 33, 1)}},
    {"matmul of a column by a row", TH_OP_MATMUL, {X(19, 1), X(1, 33)}},
    {"matmul over nothing", TH_OP_MATMUL, {X(3, 0), X(0, 5)}, .expected = VALUES(0)},
    {"matmul transposed", TH_OP_MATMUL, {VIEW(TRANSPOSED, 7, 13), VIEW(TRANSPOSED, 13, 19)}},
    {"matmul of padded rows", TH_OP_MATMUL, {VIEW(PADDED, 7, 13), VIEW(PADDED, 13, 19)}},
    {"matmul of spaced values", TH_OP_MATMUL, {VIEW(SPACED, 7, 13), VIEW(SPACED, 13, 19)}},
    {"matmul broadcasts", TH_OP_MATMUL, {X(2, 1, 5, 7), X(3, 7, 9)}},
    {"matmul of many batches", TH_OP_MATMUL, {X(37, 17, 23), VIEW(TRANSPOSED, 37, 23, 19)}},
    {"matmul of batches that do not join", TH_OP_MATMUL, {VIEW(REVERSED, 9, 2, 3, 1), X(9, 1, 1, 4)}},
    {"matmul of more batches than a grid has rows", TH_OP_MATMUL, {X(65539, 1, 2), X(2, 1)}, .forward_only = true},
    {"matmul over many tiles", TH_OP_MATMUL, {X(261, 5), X(5, 389)}},
    {"matmul as a weight's gradient", TH_OP_MATMUL, {VIEW(TRANSPOSED, 24, 1003), X(1003, 33)}},
    {"matmul to few columns", TH_OP_MATMUL, {X(2, 131, 37), VIEW(TRANSPOSED, 2, 37, 13)}},
    {"matmul to few columns, of long ones", TH_OP_MATMUL, {VIEW(TRANSPOSED, 35, 401), X(401, 3)}},
    {"matmul in float64", TH_OP_MATMUL, {{TH_F64, DIMS(2, 3, 5), .layout = TRANSPOSED}, {TH_F64, DIMS(5, 4)}}},
    {"matmul in int64", TH_OP_MATMUL, {BETWEEN(TH_I64, -9, 9, 3, 5), BETWEEN(TH_I64, -9, 9, 5, 4)}},

    {"concat", TH_OP_CONCAT, {X(2, 3, 5), X(2, 1, 5), VIEW(TRANSPOSED, 2, 4, 5)}, {.axis = 1}, EXACT},
    {"concat single columns", TH_OP_CONCAT, {X(19, 1), X(19, 1)}, {.axis = -1}, EXACT},
    {"concat an empty part", TH_OP_CONCAT, {X(0, 3), X(2, 3)}, {.axis = 0}, EXACT},
    {"concat large parts", TH_OP_CONCAT, {X(301, 37), X(301, 70)}, {.axis = 1}, EXACT},
    {"concat many parts", TH_OP_CONCAT, {X(17, 99)}, .accuracy = EXACT, .record = join_many_slices},
    {"concat int64", TH_OP_CONCAT, {BETWEEN(TH_I64, -1e15, 1e15, 3, 2), BETWEEN(TH_I64, 0, 9, 3, 1)}, {.axis = 1}},
    {"concat booleans", TH_OP_CONCAT, {BETWEEN(TH_BOOL, 0, 2, 3, 5), BETWEEN(TH_BOOL, 0, 2, 3, 1)}, {.axis = 1}},

    {"gather", TH_OP_GATHER, {X(3, 7, 5), BETWEEN(TH_I64, 0, 7, 3, 9, 5)}, {.axis = 1}, EXACT},
    {"gather labels", TH_OP_GATHER, {X(19, 7), BETWEEN(TH_I32, 0, 7, 19, 1)}, {.axis = -1}, EXACT},
    {"gather broadcasts", TH_OP_GATHER, {X(1, 7, 5), BETWEEN(TH_I32, 0, 7, 3, 4, 1)}, {.axis = 1}, EXACT},
    {"gather from views", TH_OP_GATHER, {VIEW(TRANSPOSED, 7, 5), {TH_I64, DIMS(9, 5), .high = 7, .layout = SPACED}}, {.axis = 0}, EXACT},
    {"gather bytes", TH_OP_GATHER, {BETWEEN(TH_U8, 0, 256, 9), BETWEEN(TH_I64, 0, 9, 37)}, {.axis = 0}},
    {"gather float64", TH_OP_GATHER, {{TH_F64, DIMS(9, 3)}, BETWEEN(TH_I64, 0, 9, 5, 1)}, {.axis = 0}, EXACT},
    {"take rows", TH_OP_GATHER, {X(11, 301), BETWEEN(TH_I64, 0, 11, 3, 29)}, .accuracy = EXACT, .record = take_rows},
    {"gather past the end", TH_OP_GATHER, {X(7), LIST_OF(TH_I64, 0, 7)}, .refusal = "index 7"},
    {"gather before the start", TH_OP_GATHER, {X(7), LIST_OF(TH_I32, 2, -3)}, .refusal = "index -3"},
    {"gather far past the end", TH_OP_GATHER, {X(7), LIST_OF(TH_I64, 4294967296.0)}, .refusal = "index 4294967296"},

    {"scatter", TH_OP_SCATTER_ADD, {X(3, 9, 5), BETWEEN(TH_I64, 0, 4, 3, 9, 5)}, OVER(1, 6)},
    {"scatter along the only axis", TH_OP_SCATTER_ADD, {X(9001), BETWEEN(TH_I32, 0, 500, 9001)}, OVER(0, 500)},
    {"scatter rows of many batches", TH_OP_SCATTER_ADD, {X(7, 61, 67), BETWEEN(TH_I32, 0, 9, 7, 61, 1)}, OVER(1, 9)},
    {"scatter by many indices each", TH_OP_SCATTER_ADD, {X(2, 71, 3), BETWEEN(TH_I64, 0, 5, 2, 71, 3)}, OVER(1, 6)},
    {"scatter all batches alike", TH_OP_SCATTER_ADD, {X(3, 19, 16), BETWEEN(TH_I64, 0, 5, 1, 19, 1)}, OVER(1, 5)},
    {"scatter a view", TH_OP_SCATTER_ADD, {VIEW(TRANSPOSED, 9, 5), BETWEEN(TH_I64, 0, 4, 9, 1)}, OVER(0, 4)},
    {"scatter integers", TH_OP_SCATTER_ADD, {BETWEEN(TH_I64, 0, 9, 37), BETWEEN(TH_I64, 0, 4, 37)}, OVER(0, 4)},
    {"scatter nothing", TH_OP_SCATTER_ADD, {X(0, 3), BETWEEN(TH_I64, 0, 4, 0, 1)}, OVER(0, 4), .expected = VALUES(0)},
    {"scatter past the end", TH_OP_SCATTER_ADD, {X(2), LIST_OF(TH_I64, 0, 4)}, OVER(0, 4), .refusal = "index 4"},

    {"argsort", TH_OP_ARGSORT, {X(23, 101)}},
    {"argsort of size 1", TH_OP_ARGSORT, {X(3, 1)}},
    {"argsort of a view", TH_OP_ARGSORT, {VIEW(REVERSED, 2, 3, 37)}},
    {"argsort is stable", TH_OP_ARGSORT, {BETWEEN(TH_I32, 0, 4, 2, 67)}},
    {"argsort of long rows is stable", TH_OP_ARGSORT, {BETWEEN(TH_I32, 0, 40, 2, 523)}},
    {"argsort of a long row with NaN", TH_OP_ARGSORT, {WITH_NAN(256)}},
    {"argsort with NaN", TH_OP_ARGSORT, {WITH_NAN(29)}},
    {"argsort in float64", TH_OP_ARGSORT, {{TH_F64, DIMS(37)}}},

    {"uniform draws", TH_OP_RANDOM, .accuracy = EXACT, .record = draw_uniform},
    {"normal draws", TH_OP_RANDOM, .accuracy = FEW_ULPS, .record = draw_normal},
};
/* clang-format on */

const CaseList primitive_cases = {cases, TH_COUNT(cases)};
