/* encoder_embed: convolutions over time and frequency that halve the frame rate. Within them a
 * tensor is [B, time, frequency, channels]. */
#include "zipformer.h"

static ThTensor trace_channels_first(Module m, ThTensor x) {
    x = th_trace(m.scope, th_permute(x, TH_SHAPE(0, 3, 1, 2)));
    return th_permute(x, TH_SHAPE(0, 2, 3, 1));
}

static ThTensor convolve_3x3(Module m, ThTensor x, int64_t channels, ThWindow window) {
    return convolve(m, x, TH_SHAPE(channels, th_dim(x, -1), 3, 3), window);
}

/* The names are places in upstream's nn.Sequential. */
static ThTensor subsample(Module m, ThTensor x) {
    const Balancer first = {0.05, 0.95, 0.2, 1}, later = {0.05, 0.95, 0.2, 4};
    x = convolve_3x3(part(m, "0"), x, m.z->layer1_channels,
                     (ThWindow){.before = {0, 1}, .after = {0, 1}});
    x = th_swoosh_r(balance(part(m, "2"), damp_gradient(m, x, 0.2), first));
    x = convolve_3x3(part(m, "4"), x, m.z->layer2_channels, (ThWindow){.stride = {2, 2}});
    x = th_swoosh_r(balance(part(m, "5"), x, later));
    x = convolve_3x3(part(m, "7"), x, m.z->layer3_channels, (ThWindow){.stride = {1, 2}});
    return trace_channels_first(m, th_swoosh_r(balance(part(m, "8"), x, later)));
}

static ThTensor pointwise(Module m, ThTensor x, int64_t out, ThInit of_weight, ThInit of_bias) {
    ThTensor weight = parameter(m, "weight", TH_SHAPE(out, th_dim(x, -1), 1, 1), of_weight);
    return th_affine(x, th_flatten(weight, 1), parameter(m, "bias", TH_SHAPE(out), of_bias));
}

static ThTensor convnext(Module m, ThTensor input) {
    int64_t width = th_dim(input, -1);
    ThTensor x = convolve(part(m, "depthwise_conv"), input, TH_SHAPE(width, 1, 7, 7),
                          (ThWindow){.before = {3, 3}, .after = {3, 3}, .groups = (int32_t)width});
    x = pointwise(part(m, "pointwise_conv1"), x, 3 * width, uniform_for(width, 1),
                  uniform_for(width, 1));
    x = th_swoosh_l(balance(part(m, "hidden_balancer"), x, (Balancer){0.3, 1, 0.75, 5}));
    x = pointwise(part(m, "pointwise_conv2"), x, width, uniform_for(3 * width, 0.01),
                  TH_UNIFORM(0.001));
    double skip_rate = scheduled(m, SCHEDULE({0, 0.2}, {20000, 0.015}));
    x = add_masked(input, x, keep_utterances(m, "skip", th_dim(x, 0), skip_rate));
    x = balance(part(m, "out_balancer"), x, (Balancer){0.4, 0.6, 1, 6});
    return trace_channels_first(m, whiten(part(m, "out_whiten"), x, (Whitening){5, 5}));
}

/* The weight's columns go by channel, then by frequency. It is smaller than x, so it is the one
 * that is turned. */
static ThTensor project(Module m, ThTensor x, int64_t out) {
    int64_t bins = th_dim(x, 2), channels = th_dim(x, 3);
    ThInit init = uniform_for(channels * bins, 1);
    ThTensor weight = parameter(m, "weight", TH_SHAPE(out, channels * bins), init);
    weight = th_transpose(th_reshape(weight, TH_SHAPE(out, channels, bins)), 1, 2);
    return th_affine(th_flatten(x, 2), th_flatten(weight, 1),
                     parameter(m, "bias", TH_SHAPE(out), init));
}

ThTensor embed(Module m, ThTensor features) {
    ThTensor x = subsample(part(m, "conv"), th_unsqueeze(features, -1));
    x = convnext(part(m, "convnext"), x);
    x = project(part(m, "out"), x, m.z->stacks[0].width);
    x = whiten(part(m, "out_whiten"), x, (Whitening){4, 8, .strength = 0.02});
    x = bias_norm(part(m, "out_norm"), x);
    return th_trace(m.scope, drop_channels(part(m, "dropout"), x));
}
