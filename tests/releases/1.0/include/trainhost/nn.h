/* Common layers. Each owns its parameters under the scope it is given, with PyTorch's names.
 * Pictures and the like have their channels last: [batch, space..., channels]. */
#ifndef TRAINHOST_NN_H
#define TRAINHOST_NN_H

#include "interpolation.h"
#include "ops.h"
#include "pooling.h"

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

static inline ThTensor th_linear_without_bias(ThScope s, ThTensor x, int64_t out) {
    int64_t in = th_dim(x, -1);
    ThTensor weight = th_param(s, "weight", TH_SHAPE(out, in), th_xavier(in, out));
    return th_trace(s, th_affine(x, weight, TH_NONE));
}

static inline ThTensor th_embedding(ThScope s, ThTensor index, int64_t rows, int64_t width,
                                    ThInit init) {
    return th_trace(s, th_take(th_param(s, "weight", TH_SHAPE(rows, width), init), 0, index));
}

/* ---- Convolutions. They start as PyTorch's do ---- */

static inline ThInit th_conv_init(int64_t columns, ThShape taps) {
    return TH_UNIFORM(1 / sqrt((double)(columns * th_shape_count(&taps))));
}

/* [rows, columns, taps...] */
static inline ThTensor th_conv_weight(ThScope s, int64_t rows, int64_t columns, ThShape taps) {
    ThShape shape = {2 + taps.rank, {rows, columns}};
    for (int64_t i = 0; i < th_min_int(taps.rank, TH_MAX_RANK - 2); i++)
        shape.dims[2 + i] = taps.dims[i];
    return th_param(s, "weight", shape, th_conv_init(columns, taps));
}

/* th_conv(s, x, 64, TH_SHAPE(3, 3), (ThWindow){.stride = {2, 2}}) */
static inline ThTensor th_conv(ThScope s, ThTensor x, int64_t out, ThShape taps, ThWindow window) {
    int64_t in = th_dim(x, -1) / th_max_int(window.groups, 1);
    ThTensor weight = th_conv_weight(s, out, in, taps);
    ThTensor bias = th_param(s, "bias", TH_SHAPE(out), th_conv_init(in, taps));
    return th_trace(s, th_convolve(x, weight, bias, window));
}

static inline ThTensor th_conv_without_bias(ThScope s, ThTensor x, int64_t out, ThShape taps,
                                            ThWindow window) {
    ThTensor weight = th_conv_weight(s, out, th_dim(x, -1) / th_max_int(window.groups, 1), taps);
    return th_trace(s, th_convolve(x, weight, TH_NONE, window));
}

/* With a bias. `window` and `output_padding` are as for th_convolve_transposed. */
static inline ThTensor th_conv_transposed(ThScope s, ThTensor x, int64_t out, ThShape taps,
                                          ThWindow window, ThShape output_padding) {
    int64_t groups = th_max_int(window.groups, 1);
    th_require(s, out % groups == 0, "%lld channels do not make %lld equal groups", (long long)out,
               (long long)groups);
    ThTensor weight = th_conv_weight(s, th_dim(x, -1), out / groups, taps);
    ThTensor bias = th_param(s, "bias", TH_SHAPE(out), th_conv_init(out / groups, taps));
    return th_trace(s, th_convolve_transposed(x, weight, bias, window, output_padding));
}

/* ---- Norms ---- */

static inline ThTensor th_layer_norm(ThScope s, ThTensor x, double epsilon) {
    ThShape width = TH_SHAPE(th_dim(x, -1));
    ThTensor scale = th_param(s, "weight", width, TH_CONSTANT(1));
    ThTensor shift = th_param(s, "bias", width, TH_ZEROS);
    return th_trace(s,
                    th_normalize(x, (ThNorm){.epsilon = epsilon, .scale = scale, .shift = shift}));
}

static inline ThTensor th_rms_norm(ThScope s, ThTensor x, double epsilon) {
    ThTensor scale = th_param(s, "weight", TH_SHAPE(th_dim(x, -1)), TH_CONSTANT(1));
    return th_trace(s, th_normalize(x, (ThNorm){.epsilon = epsilon, .rms = true, .scale = scale}));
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

/* Each channel of each sample over all of its space. Like PyTorch's, it has no parameters; with
 * affine=True it is th_group_norm with a group for each channel. */
static inline ThTensor th_instance_norm(ThScope s, ThTensor x, double epsilon) {
    ThTensor h = th_reshape(x, TH_SHAPE(th_dim(x, 0), -1, th_dim(x, -1)));
    h = th_sub(h, th_mean_kept(h, 1));
    ThTensor deviation = th_sqrt(th_offset(th_mean_kept(th_square(h), 1), epsilon));
    return th_trace(s, th_reshape(th_mul(h, th_div(th_like(h, 1), deviation)), th_shape(x)));
}

/* What is left at 0 has PyTorch's default. */
typedef struct ThBatchNorm {
    double epsilon;  /* 1e-5 */
    double momentum; /* 0.1: the share of each micro-batch in the running statistics */
    bool is_frozen;  /* the running statistics serve in training too, and stay as they are */
} ThBatchNorm;

/* x * scale + shift, for each channel. */
typedef struct ThChannelMap {
    ThTensor scale, shift;
} ThChannelMap;

/* A batch norm's tensors, each [channels]. */
typedef struct ThBatchNormState {
    ThTensor weight, bias, running_mean, running_var;
} ThBatchNormState;

static inline ThBatchNormState th_batch_norm_state(ThScope s, int64_t channels) {
    ThBatchNormState state;
    state.weight = th_param(s, "weight", TH_SHAPE(channels), TH_CONSTANT(1));
    state.bias = th_param(s, "bias", TH_SHAPE(channels), TH_ZEROS);
    state.running_mean = th_buffer(s, "running_mean", TH_F32, TH_SHAPE(channels), TH_ZEROS);
    state.running_var = th_buffer(s, "running_var", TH_F32, TH_SHAPE(channels), TH_CONSTANT(1));
    return state;
}

/* What the norm does outside training. A model may fold it into the filters before it. */
static inline ThChannelMap th_batch_norm_map(ThBatchNormState state, double epsilon) {
    ThTensor scale = th_div(state.weight, th_sqrt(th_offset(state.running_var, epsilon)));
    return (ThChannelMap){scale, th_sub(state.bias, th_mul(state.running_mean, scale))};
}

/* BatchNorm1d to 3d, over all axes but the last. Each micro-batch has its own statistics. All of
 * them, from all ranks, enter the running ones in order, so the number of ranks changes nothing. */
static inline ThTensor th_batch_norm_with(ThScope s, ThTensor x, ThBatchNorm norm) {
    double epsilon = norm.epsilon ? norm.epsilon : 1e-5,
           share = norm.momentum ? norm.momentum : 0.1;
    ThBatchNormState state = th_batch_norm_state(s, th_dim(x, -1));
    ThTensor batches = th_buffer(s, "num_batches_tracked", TH_I64, TH_SCALAR_SHAPE, TH_ZEROS);
    if (!th_training(s) || norm.is_frozen) {
        ThChannelMap map = th_batch_norm_map(state, epsilon);
        return th_trace(s, th_add(th_gated_add(TH_NONE, map.scale, x, TH_NONE), map.shift));
    }
    ThTensor h = th_reshape(x, TH_SHAPE(-1, th_dim(x, -1)));
    double count = (double)th_dim(h, 0);
    th_require(s, count > 1 || th_declaring(s),
               "batch norm needs more than one value of each channel to train");
    ThTensor mean = th_mean(h, 0);
    h = th_sub(h, mean);
    ThTensor variance = th_mean(th_square(h), 0);
    th_update(state.running_mean, 1 - share, th_scale(mean, share));
    th_update(state.running_var, 1 - share, th_scale(variance, share * count / fmax(count - 1, 1)));
    th_update(batches, 1, th_like(batches, 1));
    ThTensor scale = th_div(state.weight, th_sqrt(th_offset(variance, epsilon)));
    h = th_add(th_gated_add(TH_NONE, scale, h, TH_NONE), state.bias);
    return th_trace(s, th_reshape(h, th_shape(x)));
}

static inline ThTensor th_batch_norm(ThScope s, ThTensor x) {
    return th_batch_norm_with(s, x, (ThBatchNorm){.epsilon = 0});
}

/* ---- Parts of transformers ---- */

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

/* ---- Chance ---- */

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

/* ---- Losses ---- */

/* One loss for each label, from logits [..., classes] and labels [...]. */
static inline ThTensor th_cross_entropy(ThTensor logits, ThTensor labels) {
    return th_neg(th_squeeze(th_gather(th_log_softmax(logits), -1, th_unsqueeze(labels, -1)), -1));
}

/* The same, but 0 where the label is `ignored`. For PyTorch's mean over the others:
 *     th_loss_term(s, NULL, th_sum_all(losses), th_count_except(labels, ignored), 1); */
static inline ThTensor th_cross_entropy_except(ThTensor logits, ThTensor labels, int64_t ignored) {
    ThTensor is_ignored = th_equal(labels, th_like(labels, (double)ignored));
    ThTensor losses = th_cross_entropy(logits, th_select(is_ignored, th_like(labels, 0), labels));
    return th_select(is_ignored, th_like(losses, 0), losses);
}

/* `labels` must be known while recording: see th_value. */
static inline double th_count_except(ThTensor labels, int64_t ignored) {
    double count = 0;
    for (int64_t i = 0, all = th_count(labels); i < all; i++)
        count += th_value(labels, i) != (double)ignored;
    return count;
}

/* One loss for each logit, with targets from 0 to 1: binary_cross_entropy_with_logits. */
static inline ThTensor th_binary_cross_entropy(ThTensor logits, ThTensor targets) {
    ThTensor hinge = th_maximum(logits, th_like(logits, 0));
    ThTensor softplus = th_add(hinge, th_log1p(th_exp(th_neg(th_abs(logits)))));
    return th_sub(softplus, th_mul(logits, targets));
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
