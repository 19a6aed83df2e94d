/* The convolution module: a gate, then a filter over time for each channel. */
#include "layer.h"

static ThTensor filter_centred(Module m, ThTensor x, int64_t kernel) {
    int32_t width = (int32_t)th_dim(x, -1), reach = (int32_t)(kernel / 2);
    return convolve(m, x, TH_SHAPE(width, 1, kernel),
                    (ThWindow){.before = {reach}, .after = {reach}, .groups = width});
}

static ThTensor filter_past(Module m, ThTensor x, int64_t kernel) {
    int32_t width = (int32_t)th_dim(x, -1), reach = (int32_t)(kernel / 2);
    ThTensor weight =
        parameter(m, "weight", TH_SHAPE(width, 1, reach + 1), uniform_for(reach + 1, 1));
    return th_convolve(x, weight, parameter(m, "bias", TH_SHAPE(width), TH_UNIFORM(0.1)),
                       (ThWindow){.before = {reach}, .groups = width});
}

/* [chunk, D]: a learned gain that makes up for the zeros beyond a chunk's two edges. */
static ThTensor edge_gains(Module m, int64_t width, int64_t kernel, int64_t chunk) {
    ThTensor edges = parameter(m, "chunkwise_conv_scale", TH_SHAPE(2, width, kernel), TH_ZEROS);
    edges = th_transpose(edges, 1, 2);
    int64_t reach = th_min_int(kernel, chunk);
    ThTensor first = th_slice(th_at(edges, 0, 0), 0, 0, reach);
    ThTensor last = th_slice(th_at(edges, 0, 1), 0, kernel - reach, reach);
    return th_offset(
        th_add(th_pad(first, 0, 0, chunk - reach, 0), th_pad(last, 0, chunk - reach, 0, 0)), 1);
}

/* One filter sees the past across chunks, and another both ways within each chunk. */
static ThTensor filter_causally(Module m, ThTensor x, int64_t kernel, int64_t chunk) {
    int64_t frames = th_dim(x, 1), width = th_dim(x, 2);
    ThTensor past = filter_past(part(m, "causal_conv"), x, kernel);
    ThTensor whole = th_pad(x, 1, 0, th_ceil_div(frames, chunk) * chunk - frames, 0);
    ThTensor chunks = th_reshape(whole, TH_SHAPE(-1, chunk, width));
    chunks = filter_centred(part(m, "chunkwise_conv"), chunks, kernel);
    chunks = th_mul(chunks, edge_gains(m, width, kernel, chunk));
    return th_add(past, th_slice(th_reshape(chunks, th_shape(whole)), 1, 0, frames));
}

ThTensor convolution_module(Module m, const Frames *frames, ThTensor x) {
    int64_t width = frames->stack->width, kernel = frames->stack->kernel;
    Balancer of_gate = {scheduled(m, SCHEDULE({0, 0.05}, {8000, 0.025})), 1, 1.5,
                        scheduled(m, SCHEDULE({0, 5}, {8000, 10}))};
    Balancer of_filtered = {scheduled(m, SCHEDULE({0, 0.1}, {8000, 0.05})), 1,
                            scheduled(m, SCHEDULE({0, 0.2}, {20000, 0.5})), 10};
    x = linear(part(m, "in_proj"), x, 2 * width);
    ThTensor gate = th_sigmoid(balance(part(m, "balancer1"), th_chunk(x, -1, 2, 1), of_gate));
    x = th_mul(th_mul(th_chunk(x, -1, 2, 0), gate), frames->is_real);
    x = m.z->causal ? filter_causally(part(m, "depthwise_conv"), x, kernel, frames->chunk)
                    : filter_centred(part(m, "depthwise_conv"), x, kernel);
    x = balance(part(m, "balancer2"), x, of_filtered);
    x = th_swoosh_r(whiten(part(m, "whiten"), x, (Whitening){7.5, 15}));
    return trace_swapped(m, scaled_linear(part(m, "out_proj"), x, width, 0.05), 0, 1);
}
