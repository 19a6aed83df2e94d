/* Convolution in one to three dimensions. */
#include "cases.h"

/* clang-format off */
#define CONVOLUTION(name, x, weight, bias, ...) {"convolution " name, TH_OP_CONVOLUTION, {x, weight, bias}, {.window = {__VA_ARGS__}}}
#define PADDING(...) .before = {__VA_ARGS__}, .after = {__VA_ARGS__}
#define ONE_TO_FIVE GIVEN(DIMS(1, 5, 1), 1, 2, 3, 4, 5)
#define DIGITS GIVEN(DIMS(1, 1, 2), 10, 1)
#define WORKED(name, x, weight, bias, values, ...) {"worked convolution " name, TH_OP_CONVOLUTION, {x, weight, bias}, {.window = {__VA_ARGS__}}, .expected = values}
#define F64(...) {TH_F64, DIMS(__VA_ARGS__)}
#define REFUSED(name, words, x, weight, bias, ...) {"convolution " name, TH_OP_CONVOLUTION, {x, weight, bias}, {.window = {__VA_ARGS__}}, .refusal = words}

static const Case cases[] = {
    /* With weights that are powers of ten, the digits of a result are the inputs that it read. */
    WORKED("without flipping", ONE_TO_FIVE, DIGITS, LIST_OF(TH_F32, 100), VALUES(112, 123, 134, 145), .groups = 1),
    WORKED("with padding and a stride", ONE_TO_FIVE, DIGITS, ABSENT, VALUES(1, 23, 45, 0), .stride = {2}, .before = {1}, .after = {2}),
    WORKED("with dilation", ONE_TO_FIVE, DIGITS, ABSENT, VALUES(14, 25, 30), .dilation = {3}, .after = {1}),
    WORKED("of channels", GIVEN(DIMS(1, 2, 2), 1, 2, 3, 4), GIVEN(DIMS(2, 2, 2), 1000, 100, 10, 1, 1, 10, 100, 1000), ABSENT, VALUES(1324, 4231), .groups = 1),
    WORKED("in groups", GIVEN(DIMS(1, 1, 4), 1, 2, 3, 4), GIVEN(DIMS(4, 2, 1), 10, 1, 1, 10), ABSENT, VALUES(12, 21, 34, 43), .groups = 2),
    WORKED("of a picture", GIVEN(DIMS(1, 2, 3, 1), 1, 2, 3, 4, 5, 6), GIVEN(DIMS(1, 1, 2, 2), 1000, 100, 10, 1), ABSENT, VALUES(12, 23, 1245, 2356), .before = {1, 0}),
    WORKED("of a clip", GIVEN(DIMS(1, 2, 1, 3, 1), 1, 2, 3, 4, 5, 6), GIVEN(DIMS(1, 1, 2, 1, 2), 1000, 100, 10, 1), ABSENT, VALUES(13, 1346), .before = {1, 0, 0}, .dilation = {1, 1, 2}),

    CONVOLUTION("of size 1", X(1, 1, 1), X(1, 1, 1), X(1), .groups = 1),
    CONVOLUTION("of a sequence", X(2, 11, 3), X(5, 3, 3), X(5), PADDING(1)),
    CONVOLUTION("of pictures", X(2, 7, 9, 5), X(19, 5, 3, 3), X(19), PADDING(1, 1)),
    CONVOLUTION("of clips, padded toward the past", X(2, 3, 4, 5, 3), X(4, 3, 3, 3, 3), X(4), .before = {2, 1, 1}, .after = {0, 1, 1}),
    CONVOLUTION("of one channel", X(2, 6, 9, 1), X(8, 1, 3, 3), X(8), PADDING(0, 1)),
    CONVOLUTION("to one channel", X(2, 6, 5, 7), X(1, 7, 2, 3), ABSENT, PADDING(0, 1)),
    CONVOLUTION("with strides", X(2, 10, 9, 3), X(8, 3, 7, 7), ABSENT, .stride = {2, 2}, PADDING(3, 3)),
    CONVOLUTION("with one stride", X(1, 6, 10, 8), X(16, 8, 3, 3), X(16), .stride = {1, 2}),
    CONVOLUTION("with strides that skip inputs", X(2, 11, 8, 3), X(4, 3, 2, 1), X(4), .stride = {4, 3}),
    CONVOLUTION("with a stride past the end", X(2, 3, 2), X(3, 2, 2), X(3), .stride = {5}, .before = {1}),
    CONVOLUTION("with everything", X(2, 7, 8, 13, 4), X(6, 2, 2, 3, 4), X(6), .stride = {2, 3, 4}, .dilation = {3, 2, 2}, .before = {1, 0, 5}, .after = {0, 3, 2}, .groups = 2),
    CONVOLUTION("of more padding than input", X(1, 2, 3), X(2, 3, 3), X(2), PADDING(5)),
    CONVOLUTION("of single points", X(2, 5, 3, 7), X(9, 7, 1, 1), X(9), .groups = 1),
    CONVOLUTION("of single points in groups", X(2, 5, 6), X(9, 2, 1), ABSENT, .groups = 3),
    CONVOLUTION("of single points with strides", X(2, 5, 4, 8), X(16, 8, 1, 1), ABSENT, .stride = {2, 2}),
    CONVOLUTION("of single points, shifted", X(1, 4, 3), X(2, 3, 1), X(2), .stride = {2}, .before = {3}),
    CONVOLUTION("in small groups", X(3, 5, 32), X(32, 4, 2), ABSENT, .before = {1}, .groups = 8),
    CONVOLUTION("with two filters for each channel", X(2, 9, 3), X(6, 1, 3), X(6), .groups = 3),
    CONVOLUTION("over many pixels", X(2, 19, 23, 2), X(3, 2, 3, 2), X(3), .stride = {1, 2}, PADDING(1, 1)),
    CONVOLUTION("over many taps", X(1, 4, 4, 70), X(3, 70, 3, 3), X(3), PADDING(1, 1)),
    CONVOLUTION("to many channels", X(1, 5, 2), X(530, 2, 2), X(530), .groups = 1),
    CONVOLUTION("from many channels", X(1, 5, 530), X(2, 530, 2), X(2), .stride = {2}),
    CONVOLUTION("worth several threads", X(1, 20, 20, 8), X(16, 8, 3, 3), X(16), PADDING(1, 1)),

    CONVOLUTION("depthwise", X(2, 37, 19), X(19, 1, 31), X(19), PADDING(15), .groups = 19),
    CONVOLUTION("depthwise and causal", X(3, 5, 16), X(16, 1, 8), ABSENT, .before = {7}, .groups = 16),
    CONVOLUTION("depthwise, of taps and pixels left over", X(1, 21, 35), X(35, 1, 6), X(35), .before = {4}, .groups = 35),
    CONVOLUTION("depthwise over many channels", X(1, 6, 131), X(131, 1, 5), X(131), PADDING(2), .groups = 131),
    CONVOLUTION("depthwise over pictures", X(2, 9, 11, 8), X(8, 1, 7, 7), X(8), PADDING(3, 3), .groups = 8),
    CONVOLUTION("depthwise with everything", X(1, 4, 7, 29, 3), X(3, 1, 2, 3, 9), X(3), .stride = {3, 2, 2}, .dilation = {1, 2, 3}, .before = {1, 2, 14}, .after = {0, 1, 9}, .groups = 3),
    CONVOLUTION("depthwise over long lines", X(1, 401, 3), X(3, 1, 11), X(3), .stride = {2}, PADDING(5), .groups = 3),
    CONVOLUTION("depthwise, worth several threads", X(2, 130, 72), X(72, 1, 15), X(72), PADDING(7), .groups = 72),

    CONVOLUTION("of channels that come first", VIEW(TRANSPOSED, 2, 9, 3), VIEW(REVERSED, 4, 3, 2), VIEW(SPACED, 4), .groups = 1),
    CONVOLUTION("of a slice", VIEW(PADDED, 2, 9, 8), VIEW(PADDED, 8, 1, 3), X(8), .groups = 8),
    CONVOLUTION("of no samples", X(0, 5, 2), X(3, 2, 2), X(3), .groups = 1),
    CONVOLUTION("of padding alone", X(2, 0, 2), X(3, 2, 2), X(3), PADDING(1)),
    CONVOLUTION("in float64", F64(2, 5, 2), F64(3, 2, 2), F64(3), .stride = {2}),

    REFUSED("of the wrong channels", "does not fit weight [4,2,3] in 1 group", X(1, 2, 9), X(4, 2, 3), ABSENT, .groups = 1),
    REFUSED("in uneven groups", "in 2 groups", X(1, 9, 4), X(3, 2, 3), ABSENT, .groups = 2),
    REFUSED("of too little", "too small", X(1, 4, 2), X(4, 2, 3), ABSENT, .dilation = {2}),
    REFUSED("without space", "1 to 3 axes", X(4, 2), X(4, 2), ABSENT, .groups = 1),
    REFUSED("with the wrong bias", "bias [3]", X(1, 4, 2), X(4, 2, 3), X(3), .groups = 1),
    REFUSED("with negative padding", "negative", X(1, 9, 2), X(4, 2, 3), ABSENT, .after = {-1}),
    REFUSED("with a stride too many", "2 axes of space", X(1, 9, 2), X(4, 2, 3), ABSENT, .stride = {2, 2}),
};
/* clang-format on */

const CaseList convolution_cases = {cases, TH_COUNT(cases)};
