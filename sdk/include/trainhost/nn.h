/* Common layers. Each owns its parameters under the scope it is given, with PyTorch's names. */
#ifndef TRAINHOST_NN_H
#define TRAINHOST_NN_H

#include "ops.h"

static inline ThInit th_xavier(int64_t in, int64_t out) {
    return TH_UNIFORM(sqrt(6 / (double)(in + out)));
}

/* A linear layer whose bias starts at zero. */
static inline ThTensor th_linear_with(ThScope s, ThTensor x, int64_t out, ThInit init) {
    ThTensor weight = th_param(s, "weight", TH_SHAPE(out, th_dim(x, -1)), init);
    return th_trace(s, th_affine(x, weight, th_param(s, "bias", TH_SHAPE(out), TH_ZEROS)));
}

static inline ThTensor th_linear(ThScope s, ThTensor x, int64_t out) {
    return th_linear_with(s, x, out, th_xavier(th_dim(x, -1), out));
}

/* A convolution with a bias, for x [batch, space..., in]. It starts as PyTorch's does.
 *     th_conv(s, x, 64, TH_SHAPE(3, 3), (ThWindow){.stride = {2, 2}}) */
static inline ThTensor th_conv(ThScope s, ThTensor x, int64_t out, ThShape taps, ThWindow window) {
    ThShape shape = {2 + taps.rank, {out, th_dim(x, -1) / th_max_int(window.groups, 1)}};
    for (int64_t i = 0; i < th_min_int(taps.rank, TH_MAX_RANK - 2); i++)
        shape.dims[2 + i] = taps.dims[i];
    ThInit init = TH_UNIFORM(1 / sqrt((double)(shape.dims[1] * th_shape_count(&taps))));
    ThTensor weight = th_param(s, "weight", shape, init);
    return th_trace(s, th_convolve(x, weight, th_param(s, "bias", TH_SHAPE(out), init), window));
}

static inline ThTensor th_embedding(ThScope s, ThTensor index, int64_t rows, int64_t width,
                                    ThInit init) {
    return th_trace(s, th_take(th_param(s, "weight", TH_SHAPE(rows, width), init), 0, index));
}

static inline ThTensor th_layer_norm(ThScope s, ThTensor x, double epsilon) {
    ThShape width = TH_SHAPE(th_dim(x, -1));
    ThTensor scale = th_param(s, "weight", width, TH_CONSTANT(1));
    ThTensor shift = th_param(s, "bias", width, TH_ZEROS);
    return th_trace(s, th_normalize(x, (ThNorm){epsilon, .scale = scale, .shift = shift}));
}

static inline ThTensor th_rms_norm(ThScope s, ThTensor x, double epsilon) {
    ThTensor scale = th_param(s, "weight", TH_SHAPE(th_dim(x, -1)), TH_CONSTANT(1));
    return th_trace(s, th_normalize(x, (ThNorm){epsilon, .rms = true, .scale = scale}));
}

/* [batch, 1, channels]: for each channel of x [batch, places, channels], the mean of its group. */
static inline ThTensor th_group_means(ThTensor x, int64_t groups) {
    ThTensor of_channels = th_replace_axis(th_mean_kept(x, 1), -1, TH_SHAPE(groups, -1));
    return th_flatten(th_broadcast(th_mean_kept(of_channels, -1), th_shape(of_channels)), 2);
}

/* For x [batch, space..., channels]. Each sample's group of neighbouring channels is normalised
 * over all of its space. */
static inline ThTensor th_group_norm(ThScope s, ThTensor x, int64_t groups, double epsilon) {
    int64_t channels = th_dim(x, -1);
    th_require(s, groups > 0 && channels % groups == 0,
               "%lld channels do not make %lld equal groups", (long long)channels,
               (long long)groups);
    ThTensor scale = th_param(s, "weight", TH_SHAPE(channels), TH_CONSTANT(1));
    ThTensor shift = th_param(s, "bias", TH_SHAPE(channels), TH_ZEROS);
    ThTensor h = th_reshape(x, TH_SHAPE(th_dim(x, 0), -1, channels));
    h = th_sub(h, th_group_means(h, groups));
    scale = th_div(scale, th_sqrt(th_offset(th_group_means(th_square(h), groups), epsilon)));
    return th_trace(s, th_reshape(th_add(th_mul(h, scale), shift), th_shape(x)));
}

/* fc2(gelu(fc1(x))) */
static inline ThTensor th_mlp(ThScope s, ThTensor x, int64_t hidden) {
    ThTensor h = th_gelu(th_linear(th_scope(s, "fc1"), x, hidden));
    return th_trace(s, th_linear(th_scope(s, "fc2"), h, th_dim(x, -1)));
}

/* Attention over qkv [batch, tokens, 3 * width], which has all of q, then k, then v. */
static inline ThTensor th_attend_packed(ThTensor qkv, int64_t heads, ThMask mask) {
    qkv = th_replace_axis(qkv, -1, TH_SHAPE(3, heads, -1));
    return th_flatten(th_attention(th_at(qkv, 2, 0), th_at(qkv, 2, 1), th_at(qkv, 2, 2), mask), 2);
}

/* For x [batch, tokens, width], with the layers "qkv" and "proj". */
static inline ThTensor th_self_attention(ThScope s, ThTensor x, int64_t heads, ThMask mask) {
    int64_t width = th_dim(x, -1);
    ThTensor mixed = th_attend_packed(th_linear(th_scope(s, "qkv"), x, 3 * width), heads, mask);
    return th_trace(s, th_linear(th_scope(s, "proj"), mixed, width));
}

/* Zeroes a share of the elements in training, scaling up the rest. The draw is "<scope>.mask". */
static inline ThTensor th_dropout(ThScope s, ThTensor x, double rate) {
    if (!th_training(s) || rate == 0)
        return x;
    ThTensor dropped = th_less(th_uniform(s, "mask", th_shape(x)), th_scalar(s, rate));
    return th_select(dropped, th_like(x, 0), th_scale(x, rate < 1 ? 1 / (1 - rate) : 0));
}

/* Stochastic depth: as th_dropout, but of whole samples. The draw is "<scope>.keep". */
static inline ThTensor th_drop_path(ThScope s, ThTensor x, double rate) {
    if (!th_training(s) || rate == 0)
        return x;
    ThShape each = {th_rank(x), {th_dim(x, 0), 1, 1, 1, 1, 1, 1, 1}};
    ThTensor kept = th_less_equal(th_scalar(s, rate), th_uniform(s, "keep", each));
    return th_mul(x, th_select(kept, th_scalar(s, rate < 1 ? 1 / (1 - rate) : 0), th_scalar(s, 0)));
}

/* A flag for th_when that is set with the given probability. */
static inline ThTensor th_coin(ThScope s, const char *name, double probability) {
    return th_flag(s, th_value(th_uniform(s, name, TH_SCALAR_SHAPE), 0) < probability);
}

/* One loss for each label, from logits [..., classes] and labels [...]. */
static inline ThTensor th_cross_entropy(ThTensor logits, ThTensor labels) {
    return th_neg(th_squeeze(th_gather(th_log_softmax(logits), -1, th_unsqueeze(labels, -1)), -1));
}

/* ---- Attention masks ---- */

/* Each sample's keys from lengths [batch] on are padding. */
static inline ThMask th_mask_lengths(ThTensor lengths) {
    return (ThMask){.visible = th_cast(th_unsqueeze(lengths, -1), TH_I32)};
}

/* A token sees its own frame and the earlier ones. Frames of 1 token give the usual causal mask. */
static inline ThMask th_mask_causal(ThScope s, int64_t tokens, int64_t frame_size) {
    int32_t *visible = TH_SCRATCH(s, int32_t, tokens);
    for (int64_t i = 0; visible && frame_size > 0 && i < tokens; i++)
        visible[i] = (int32_t)th_min_int((i / frame_size + 1) * frame_size, tokens);
    th_require(s, frame_size > 0, "a frame must have at least one token");
    return (ThMask){.visible = th_constant(s, TH_I32, TH_SHAPE(tokens), visible)};
}

/* Keys are padding wherever is_real [batch, keys] is 0. */
static inline ThMask th_mask_padding(ThScope s, ThTensor is_real) {
    ThTensor bias = th_select(is_real, th_scalar(s, 0), th_scalar(s, -INFINITY));
    return (ThMask){.bias = th_replace_axis(bias, -1, TH_SHAPE(1, 1, th_dim(bias, -1)))};
}

#endif
