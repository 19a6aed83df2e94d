/* The trellis, and the alignment losses that are made of it. */
#include <trainhost/alignment.h>

#include "cases.h"

static ThTensor ctc(ThScope s, const ThTensor *in) {
    (void)s;
    return th_ctc_loss(th_log_softmax(in[0]), in[1], in[2], in[3]);
}

static ThTensor transducer(ThScope s, const ThTensor *in) {
    (void)s;
    return th_transducer_loss(in[0], in[1], in[2]).losses;
}

static ThTensor transducer_uses(ThScope s, const ThTensor *in) {
    (void)s;
    return th_transducer_loss(in[0], in[1], in[2]).uses;
}

static double some_closed(int64_t index) {
    return index % 7 == 3 ? -INFINITY : sin((double)index);
}

/* clang-format off */
#define INTS(...) LIST_OF(TH_I32, __VA_ARGS__)
#define LENS(...) LIST_OF(TH_I64, __VA_ARGS__)
#define TOKENS(shape, ...) {TH_I64, shape, VALUES(__VA_ARGS__)}
#define ALL(value, ...) {TH_F32, DIMS(__VA_ARGS__), VALUES(value)}
#define TRELLIS(name, ...) {"trellis" name, TH_OP_TRELLIS, __VA_ARGS__}
#define CTC(name, ...) {"ctc" name, TH_OP_TRELLIS, __VA_ARGS__, .record = ctc}
#define TRANSDUCER(name, ...) {"transducer" name, TH_OP_TRELLIS, __VA_ARGS__, .record = transducer}
#define LN_2 0.6931471805599453
#define LN_3 1.0986122886681098

static const Case cases[] = {
    TRELLIS("", {X(3, 9, 5, 3), INTS(9, 4, 0), INTS(4, 2, 0)}),
    TRELLIS(" of size 1", {X(1, 1, 1, 1), INTS(1), INTS(0)}),
    TRELLIS(" with more moves than states", {X(2, 3, 2, 4), INTS(3, 1), INTS(1, 1)}),
    TRELLIS(" of many states", {X(1, 31, 270, 11), INTS(31), INTS(265)}),
    TRELLIS(" of many steps", {BETWEEN(TH_F32, -30, 0, 1, 300, 6, 2), INTS(300), INTS(5)}),
    TRELLIS(" of a reversed view", {VIEW(REVERSED, 2, 5, 4, 2), INTS(5, 4), INTS(3, 1)}),
    TRELLIS(" with lengths beyond it", {X(2, 3, 2, 2), INTS(7, -1), INTS(1, 0)}),
    TRELLIS(" with closed arcs", {{TH_F32, DIMS(2, 6, 4, 3), .formula = some_closed}, INTS(6, 5), INTS(3, 2)}, .forward_only = true),
    TRELLIS(" without a path", {X(3, 2, 4, 2), INTS(2, 2, 0), INTS(3, 9, 1)}, .forward_only = true, .expected = VALUES(-INFINITY)),
    TRELLIS(" passes NaN on", {ALL(NAN, 1, 1, 1, 1), INTS(1), INTS(0)}, .forward_only = true),
    TRELLIS(" counts paths", {ALL(0, 2, 3, 3, 2), INTS(3, 2), INTS(1, 2)}, .expected = VALUES(LN_3, 0)),

    CTC("", {X(4, 9, 5), TOKENS(DIMS(4, 3), 1, 2, 3, 4, 4, 4, 2, 77, -1, 0, 0, 0), LENS(9, 5, 3, 4), LENS(3, 3, 1, 0)}),
    /* Of the 8 strings of three frames, 6 spell "a", 1 spells "aa" and 1 nothing. */
    CTC(" counts alignments", {ALL(0, 3, 3, 2), TOKENS(DIMS(3, 2), 1), LENS(3, 3, 3), LENS(1, 2, 0)}, .expected = VALUES(2 * LN_2 - LN_3, 3 * LN_2, 3 * LN_2)),
    CTC(" with too few frames", {X(2, 2, 3), TOKENS(DIMS(2, 2), 1), LENS(2, 0), LENS(2, 1)}, .forward_only = true, .expected = VALUES(INFINITY)),

    TRANSDUCER("", {X(4, 5, 4, 2), LENS(5, 1, 3, 2), LENS(3, 3, 1, 0)}),
    /* Two tokens fall into two frames in 3 ways, and one in 2. */
    TRANSDUCER(" counts alignments", {ALL(0, 2, 3, 3, 2), LENS(2, 2), LENS(2, 1)}, .expected = VALUES(-LN_3, -LN_2)),
    {"transducer's uses", TH_OP_TRELLIS, {ALL(0, 1, 2, 2, 2), LENS(2), LENS(1)}, .record = transducer_uses, .forward_only = true, .expected = VALUES(0.5, 0.5, 0.5, 0, 0, 0.5, 1, 0)},
};
/* clang-format on */

const CaseList trellis_cases = {cases, TH_COUNT(cases)};
