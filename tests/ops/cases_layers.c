/* The layers that are made of other ops: transposed convolution, pooling and interpolation. */
#include <trainhost/nn.h>

#include "cases.h"

#define LAYER(name, result)                                                                        \
    static ThTensor name(ThScope s, const ThTensor *in) {                                          \
        (void)s;                                                                                   \
        return result;                                                                             \
    }

static const ThWindow strided = {.stride = {2}}, awkward = {{2, 3}, {3, 1}, {1, 0}, {0, 2}, 2};
static const ThPooling overlapping = {.stride = {2, 2}, .padding = {1, 1}, .ceil_mode = true};

/* clang-format off */
LAYER(transposed, th_convolve_transposed(in[0], in[1], TH_NONE, strided, TH_SCALAR_SHAPE))
LAYER(transposed_awkwardly, th_convolve_transposed(in[0], in[1], in[2], awkward, TH_SHAPE(2, 1)))
LAYER(max_of_pairs, th_max_pool(in[0], TH_SHAPE(2), (ThPooling){.ceil_mode = true}))
LAYER(max_pool, th_max_pool(in[0], TH_SHAPE(3, 3), overlapping))
LAYER(mean_of_pairs, th_avg_pool(in[0], TH_SHAPE(2), (ThPooling){.padding = {1}}))
LAYER(avg_pool, th_avg_pool(in[0], TH_SHAPE(3, 3), overlapping))
LAYER(adaptive, th_adaptive_avg_pool(in[0], TH_SHAPE(2)))
LAYER(nearest, th_upsample(in[0], 2, TH_NEAREST))
LAYER(linear, th_upsample(in[0], 2, TH_LINEAR))
LAYER(aligned, th_interpolate(in[0], TH_SHAPE(5), TH_LINEAR_ALIGNED))
LAYER(reflected, th_pad_edges(in[0], 1, 2, 1, TH_REFLECT))
LAYER(ignoring, th_cross_entropy_except(in[0], in[1], -100))

#define THREE GIVEN(DIMS(1, 3, 1), 4, 8, 2)

static const Case cases[] = {
    {"worked transposed convolution", .inputs = {THREE, GIVEN(DIMS(1, 1, 3), 1, 10, 100)}, .record = transposed, .expected = VALUES(4, 40, 408, 80, 802, 20, 200)},
    {"worked max pooling", .inputs = {THREE}, .record = max_of_pairs, .expected = VALUES(8, 2)},
    {"worked mean pooling", .inputs = {THREE}, .record = mean_of_pairs, .expected = VALUES(2, 5)},
    {"worked adaptive pooling", .inputs = {THREE}, .record = adaptive, .expected = VALUES(6, 5)},
    {"worked nearest places", .inputs = {THREE}, .record = nearest, .expected = VALUES(4, 4, 8, 8, 2, 2)},
    {"worked linear places", .inputs = {THREE}, .record = linear, .expected = VALUES(4, 5, 7, 6.5, 3.5, 2)},
    {"worked aligned places", .inputs = {THREE}, .record = aligned, .expected = VALUES(4, 6, 8, 5, 2)},
    {"worked reflection", .inputs = {THREE}, .record = reflected, .expected = VALUES(2, 8, 4, 8, 2, 8)},
    {"worked ignored label", .inputs = {GIVEN(DIMS(2, 2), 1), LIST_OF(TH_I64, 1, -100)}, .record = ignoring, .expected = VALUES(0.6931472, 0)},

    {"transposed convolution, plain", TH_OP_CONVOLUTION_INPUT_GRAD, {X(2, 5, 3), X(3, 4, 2)}, {.shape = DIMS(2, 6, 4)}},
    {"transposed convolution", .inputs = {X(2, 4, 3, 6), X(6, 2, 2, 3), X(4)}, .record = transposed_awkwardly},
    {"transposed convolution, depthwise", .inputs = {X(2, 4, 3, 2), X(2, 1, 2, 3), X(2)}, .record = transposed_awkwardly},
    {"max pooling", .inputs = {X(2, 6, 5, 3)}, .record = max_pool},
    {"mean pooling", .inputs = {X(2, 6, 5, 3)}, .record = avg_pool},
    {"trilinear interpolation", .inputs = {X(2, 2, 3, 2, 3)}, .record = linear},

    {"transposed convolution of the wrong channels", .inputs = {X(1, 4, 3), X(2, 1, 3)}, .record = transposed, .refusal = "does not fit weight [2,1,3]"},
    {"pooling without space", .inputs = {X(4, 3)}, .record = max_pool, .refusal = "[batch, space..., channels]"},
    {"reflection of too little", .inputs = {X(1, 2, 1)}, .record = reflected, .refusal = "cannot give 2 and 1"},
};
/* clang-format on */

const CaseList layer_cases = {cases, TH_COUNT(cases)};
