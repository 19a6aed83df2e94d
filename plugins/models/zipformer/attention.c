/* A layer computes its attention weights once, and three modules mix frames with them. */
#include <trainhost/random.h>

#include "layer.h"

/* ---- The weights ---- */

/* A logarithm and then an arc tangent squeeze each offset into an angle, so that near offsets are
 * told apart finely, and far ones coarsely. */
ThTensor encode_offsets(Module m, int64_t frames) {
    int64_t width = m.z->pos_dim, offsets = 2 * frames - 1;
    double near = sqrt((double)width), *codes = TH_SCRATCH(m.scope, double, offsets *width);
    for (int64_t i = 0; codes && i < offsets; i++) {
        double offset = (double)(i + 1 - frames), *code = &codes[i * width];
        double squeezed = copysign(near * log1p(fabs(offset) / near), offset);
        double angle = atan(2 * TH_PI * squeezed / (double)width);
        code[0] = cos(angle);
        code[1] = sin(angle);
        for (int64_t j = 2; j < width; j += 2) { /* the angle's multiples, by turning on */
            code[j] = code[j - 2] * code[0] - code[j - 1] * code[1];
            code[j + 1] = code[j - 1] * code[0] + code[j - 2] * code[1];
        }
        code[width - 1] = 1;
    }
    ThTensor table = th_reals(m.scope, TH_SHAPE(offsets, width), codes);
    return th_trace(m.scope, drop_elements(m, table, 0.15));
}

/* From [..., T, H * d] to [..., H, T, d]. */
static ThTensor by_head(ThTensor x, int64_t heads) {
    return th_transpose(th_replace_axis(x, -1, TH_SHAPE(heads, -1)), -3, -2);
}

/* [H, position_width, 2 T - 1]: what a head's position query meets at each offset. */
static ThTensor position_keys(Module m, const Frames *frames) {
    int64_t heads = frames->stack->heads, code_width = m.z->pos_dim;
    ThTensor weight = parameter(part(m, "linear_pos"), "weight",
                                TH_SHAPE(heads * frames->stack->position_width, code_width),
                                uniform_for(code_width, 0.05));
    if (is_random(m)) {
        bool skips = happens(m, "position_skip", scheduled(m, SCHEDULE({0, 0.5}, {4000, 0})));
        weight = th_scale(weight, skips ? 0 : 1);
    }
    ThTensor keys = th_matmul(weight, th_transpose(frames->offsets, 0, 1));
    return th_replace_axis(keys, 0, TH_SHAPE(heads, -1));
}

ThTensor attention_weights(Module m, const Frames *frames, ThTensor x) {
    const Stack *stack = frames->stack;
    int64_t heads = stack->heads, width = heads * stack->query_width;
    int64_t position_width = heads * stack->position_width;
    /* This first scale stands in for a division of the scores by the root of the width. */
    x = scaled_linear(part(m, "in_proj"), x, 2 * width + position_width,
                      pow((double)stack->query_width, -0.25));
    ThTensor queries = by_head(th_slice(x, -1, 0, width), heads);
    ThTensor position_queries = by_head(th_slice(x, -1, 2 * width, position_width), heads);
    ThTensor keys = th_slice(x, -1, width, width);
    keys = balance(part(m, "balance_keys"), keys, (Balancer){0.4, 0.6, 0, 100, 0.025});
    keys = whiten(part(m, "whiten_keys"), keys, (Whitening){3, 6, 0.025, heads});

    ThTensor scores = th_matmul(queries, th_transpose(by_head(keys, heads), -2, -1));
    scores = th_add_relative_scores(scores, position_queries, position_keys(m, frames));
    scores = penalize_large_scores(part(m, "penalty"), scores);
    scores = th_select(frames->is_hidden, th_scalar(m.scope, -1000), scores);
    return trace_swapped(m, th_softmax(scores), 0, 1);
}

/* ---- Their uses ---- */

ThTensor self_attention(Module m, const Stack *stack, ThTensor x, ThTensor weights) {
    ThTensor values = linear(part(m, "in_proj"), x, stack->heads * stack->value_width);
    ThTensor mixed = th_transpose(th_matmul(weights, by_head(values, stack->heads)), 1, 2);
    x = scaled_linear(part(m, "out_proj"), th_flatten(mixed, 2), stack->width, 0.05);
    return trace_swapped(m, whiten(part(m, "whiten"), x, (Whitening){7.5, 22.5}), 0, 1);
}

/* The first head's, or now and then in training an even spread over the keys that it sees. */
static ThTensor first_head(Module m, ThTensor weights) {
    weights = th_at(weights, 1, 0);
    if (!is_random(m))
        return weights;
    th_when(th_coin(m.scope, "constant", scheduled(m, SCHEDULE({0, 0.25}, {4000, 0.025}))));
    ThTensor seen = th_cast(th_less(th_scalar(m.scope, 0), weights), TH_F32);
    return th_otherwise(th_div(seen, th_reduce(TH_OP_SUM, seen, -1, 1)), weights);
}

ThTensor nonlinear_attention(Module m, ThTensor x, ThTensor weights) {
    int64_t width = th_dim(x, -1);
    x = linear(part(m, "in_proj"), x, 3 * (3 * width / 4));
    double least = scheduled(m, SCHEDULE({0, 0.25}, {20000, 0.05}));
    ThTensor gate =
        balance(part(m, "balancer"), th_chunk(x, -1, 3, 0), (Balancer){least, 1 - least, 0.5, 5});
    ThTensor values = whiten(part(m, "whiten1"), th_chunk(x, -1, 3, 1), (Whitening){5, 10});
    ThTensor mixed = th_matmul(first_head(m, weights), th_mul(values, th_tanh(gate)));
    x = scaled_linear(part(m, "out_proj"), th_mul(mixed, th_chunk(x, -1, 3, 2)), width, 0.05);
    return trace_swapped(m, whiten(part(m, "whiten2"), x, (Whitening){5, 15}), 0, 1);
}
