/* Attention, with each kind of mask. */
#include "cases.h"

static double causal(int64_t query) {
    return (double)(query + 1);
}

static double frames_of_50(int64_t query) {
    return (double)(query - query % 50 + 50);
}

/* For [queries, 200]: a band, which hides whole tiles before the keys that are seen and after. */
static double band_of_200(int64_t index) {
    int64_t distance = index / 200 - index % 200;
    return distance < 0 || distance > 20 ? -INFINITY : -0.1 * (double)distance;
}

/* For [queries, 200]: each tile of keys outweighs all before it. */
static double ramp_of_200(int64_t index) {
    return 0.25 * (double)(index % 200 - 199);
}

/* The host then knows the longest, and tells the back end. */
static ThTensor in_constant_segments(ThScope s, const ThTensor *inputs) {
    const int32_t bounds[] = {0, 65, 66, 66, 100, 140};
    ThMask mask = {th_constant(s, TH_I32, TH_SHAPE(TH_COUNT(bounds)), bounds), inputs[3]};
    return th_attention(inputs[0], inputs[1], inputs[2], mask);
}

/* clang-format off */
#define QKV(...) X(__VA_ARGS__), X(__VA_ARGS__), X(__VA_ARGS__)
#define VIEWS(how, ...) VIEW(how, __VA_ARGS__), VIEW(how, __VA_ARGS__), VIEW(how, __VA_ARGS__)
#define VISIBLE(rule, ...) {TH_I32, DIMS(__VA_ARGS__), .formula = (rule)}
/* Without a gradient, since for a learnt bias the host records the definition. */
#define BIAS(shape, ...) {TH_F32, shape, __VA_ARGS__, .is_fixed = true}
#define ATTENTION(name, ...) {"attention" name, TH_OP_ATTENTION, {__VA_ARGS__}, {.value = 0.3}}

static const Case cases[] = {
    ATTENTION("", QKV(2, 7, 3, 5)),
    ATTENTION(" of size 1", QKV(1, 1, 1, 1)),
    ATTENTION(" with heads of 64", QKV(1, 33, 2, 64)),
    ATTENTION(" with wide heads", X(1, 9, 2, 136), X(1, 67, 2, 136), X(1, 67, 2, 72)),
    ATTENTION(" with wide values", X(2, 67, 1, 8), X(2, 9, 1, 8), X(2, 9, 1, 131)),
    ATTENTION(" across sequences", X(2, 5, 2, 19), X(2, 11, 2, 19), X(2, 11, 2, 37)),
    ATTENTION(" over many tiles", X(1, 131, 2, 6), X(1, 197, 2, 6), X(1, 197, 2, 5)),
    ATTENTION(" of whole tiles", X(1, 64, 1, 16), X(1, 96, 1, 16), X(1, 96, 1, 16)),
    ATTENTION(" of many samples", X(6, 6, 2, 8), X(6, 50, 2, 8), X(6, 50, 2, 16)),
    ATTENTION(" of a packed qkv", VIEWS(PACKED, 2, 19, 3, 32)),
    ATTENTION(" of reversed views", VIEWS(REVERSED, 2, 7, 3, 5)),
    ATTENTION(" of no queries", X(1, 0, 2, 4), X(1, 3, 2, 4), X(1, 3, 2, 4)),
    ATTENTION(" in float64", {TH_F64, DIMS(1, 3, 2, 4)}, {TH_F64, DIMS(1, 5, 2, 4)}, {TH_F64, DIMS(1, 5, 2, 3)}),

    ATTENTION(" in segments", QKV(1, 150, 2, 6), SEGMENTS(0, 0, 1, 18, 18, 131, 150, 150)),
    {"attention in constant segments", TH_OP_ATTENTION, {QKV(1, 140, 2, 8), VISIBLE(frames_of_50, 140)}, .record = in_constant_segments},
    ATTENTION(" with lengths", QKV(4, 19, 2, 5), ABSENT, {TH_I32, DIMS(4, 1), VALUES(19, 0, 1, 7)}),
    ATTENTION(" with a causal mask", QKV(1, 131, 2, 5), ABSENT, VISIBLE(causal, 131)),
    ATTENTION(" with any limits", QKV(2, 101, 1, 5), ABSENT, BETWEEN(TH_I32, -9, 120, 2, 101)),
    ATTENTION(" with frames in segments", QKV(1, 170, 2, 4), SEGMENTS(0, 20, 150, 170), VISIBLE(frames_of_50, 170)),
    ATTENTION(" with limits before the segment", QKV(1, 20, 2, 4), SEGMENTS(0, 9, 20), BETWEEN(TH_I32, 0, 21, 1, 20)),

    ATTENTION(" with a bias", QKV(2, 19, 3, 5), ABSENT, ABSENT, BIAS(DIMS(2, 3, 19, 19), .layout = DENSE)),
    ATTENTION(" with a transposed bias", QKV(2, 19, 3, 5), ABSENT, ABSENT, BIAS(DIMS(3, 19, 19), .layout = TRANSPOSED)),
    ATTENTION(" with a learnt bias", QKV(2, 7, 3, 5), ABSENT, ABSENT, X(3, 7, 7)),
    ATTENTION(" with padding", QKV(2, 3, 2, 5), ABSENT, ABSENT, BIAS(DIMS(2, 1, 1, 3), VALUES(0, -INFINITY, 0, -INFINITY, -INFINITY, -INFINITY))),
    ATTENTION(" in a band", QKV(1, 200, 1, 4), ABSENT, ABSENT, BIAS(DIMS(200, 200), .formula = band_of_200)),
    ATTENTION(" with rising scores", X(1, 5, 1, 4), X(1, 200, 1, 4), X(1, 200, 1, 4), ABSENT, ABSENT, BIAS(DIMS(200), .formula = ramp_of_200)),
    ATTENTION(" with every mask", QKV(1, 90, 2, 4), SEGMENTS(0, 20, 90), VISIBLE(frames_of_50, 90), BIAS(DIMS(2, 90, 90), .layout = PADDED)),

    {"attention with large scores", TH_OP_ATTENTION, {{TH_F32, DIMS(1, 5, 1, 2), VALUES(9, 1, -9)}, {TH_F32, DIMS(1, 7, 1, 2), VALUES(20, 21, 22)}, X(1, 7, 1, 2)}, {.value = 1}, .forward_only = true},
    {"attention with a very low bias behind a limit", TH_OP_ATTENTION, {QKV(1, 3, 1, 4), ABSENT, VISIBLE(causal, 3), BIAS(DIMS(3), VALUES(-65000, 0, 0))}, {.value = 1}, .forward_only = true},
    {"attention passes NaN on", TH_OP_ATTENTION, {{TH_F32, DIMS(1, 3, 1, 2), VALUES(1, 2, NAN, 1, 0, 1)}, X(1, 5, 1, 2), X(1, 5, 1, 2)}, {.value = 1}, .forward_only = true},
    {"attention with segments that end early", TH_OP_ATTENTION, {QKV(1, 9, 1, 4), SEGMENTS(0, 4, 8)}, .refusal = "8"},
    {"attention with segments past the end", TH_OP_ATTENTION, {QKV(1, 9, 1, 4), SEGMENTS(0, 400, 9)}, .refusal = "400"},
};
/* clang-format on */

const CaseList attention_cases = {cases, TH_COUNT(cases)};
