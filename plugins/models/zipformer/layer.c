/* One Zipformer block, as in figure 2 of the paper. */
#include "layer.h"

static ThTensor feed_forward(Module m, ThTensor x, int64_t hidden_width) {
    ThTensor hidden = linear(part(m, "in_proj"), x, hidden_width);
    hidden = balance(part(m, "hidden_balancer"), hidden, (Balancer){0.3, 1, 0.75, 5});
    hidden = drop_channels(part(m, "dropout"), th_swoosh_l(hidden));
    x = scaled_linear(part(m, "out_proj"), hidden, th_dim(x, -1), 0.1);
    return trace_swapped(m, whiten(part(m, "out_whiten"), x, (Whitening){7.5, 15}), 0, 1);
}

/* Keeps a module's output from dwindling beside the stream that it is added to. */
static ThTensor keep_alive(Module m, ThTensor x, double first_least, double least, double most) {
    double min_abs = scheduled(m, SCHEDULE({0, first_least}, {4000, least}));
    return balance(m, x, (Balancer){0.3, 0.7, min_abs, most, .probability = 0.05});
}

/* The utterances for which each module counts. All three uses of attention go together. */
typedef struct Kept {
    ThTensor attention, convolution1, convolution2, feed_forward2, feed_forward3, layer;
} Kept;

static Kept draw_skips(Module m, int64_t utterances, double layer_rate) {
    double mixing = scheduled(m, SCHEDULE({0, 0.2}, {4000, 0.05}, {16000, 0}));
    double feeding = scheduled(m, SCHEDULE({0, 0.1}, {4000, 0.01}, {50000, 0}));
    return (Kept){keep_utterances(m, "attention_skip", utterances, mixing),
                  keep_utterances(m, "conv1_skip", utterances, mixing),
                  keep_utterances(m, "conv2_skip", utterances, mixing),
                  keep_utterances(m, "ff2_skip", utterances, feeding),
                  keep_utterances(m, "ff3_skip", utterances, feeding),
                  keep_utterances(m, "layer_skip", utterances, layer_rate)};
}

ThTensor encoder_layer(Module m, const Frames *frames, ThTensor input, double skip_rate) {
    const Stack *stack = frames->stack;
    int64_t hidden = stack->feedforward_width;
    Kept kept = draw_skips(m, th_dim(input, 0), skip_rate);
    /* Nothing reads it, but upstream's files have it. */
    parameter(m, "bypass_scale", TH_SHAPE(stack->width), TH_CONSTANT(0.5));

    ThTensor weights = attention_weights(part(m, "self_attn_weights"), frames, input);
    ThTensor x = th_add(input, feed_forward(part(m, "feed_forward1"), input, hidden * 3 / 4));
    ThTensor y = nonlinear_attention(part(m, "nonlin_attention"), x, weights);
    x = add_masked(x, keep_alive(part(m, "balancer_na"), y, 0.004, 0.02, 100), kept.attention);

    x = add_masked(x, self_attention(part(m, "self_attn1"), stack, x, weights), kept.attention);
    x = add_masked(x, convolution_module(part(m, "conv_module1"), frames, x), kept.convolution1);
    y = feed_forward(part(m, "feed_forward2"), x, hidden);
    x = add_masked(x, keep_alive(part(m, "balancer_ff2"), y, 0, 0.1, 2), kept.feed_forward2);
    x = bypass(part(m, "bypass_mid"), input, x, TH_NONE);

    x = add_masked(x, self_attention(part(m, "self_attn2"), stack, x, weights), kept.attention);
    x = add_masked(x, convolution_module(part(m, "conv_module2"), frames, x), kept.convolution2);
    y = feed_forward(part(m, "feed_forward3"), x, hidden * 5 / 4);
    x = add_masked(x, keep_alive(part(m, "balancer_ff3"), y, 0, 0.2, 4), kept.feed_forward3);

    x = bias_norm(part(m, "norm"),
                  balance(part(m, "balancer1"), x, (Balancer){0.45, 0.55, 0.2, 4}));
    x = bypass(part(m, "bypass"), input, x, kept.layer);
    x = balance(part(m, "balancer2"), x, (Balancer){0.45, 0.55, 0.1, 4});
    return trace_swapped(m, whiten(part(m, "whiten"), x, (Whitening){4, 12}), 0, 1);
}
