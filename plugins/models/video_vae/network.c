/* The encoder and the decoder, for a whole clip or for one chunk of it. */
#include "video_vae.h"

enum { TAPS = 3, TIME = 1 };

static const double NORM_EPSILON = 1e-6, INITIAL_DEVIATION = 0.02;

typedef struct Network {
    const Half *half;
    Chunk chunk;
    int64_t pasts; /* of convolutions so far; they are named by their number */
} Network;

/* ---- Convolutions that see only the past ---- */

static ThTensor convolve(ThScope s, ThTensor x, int64_t out, int64_t taps, ThWindow window) {
    s = th_scope(s, "conv");
    ThTensor weight = th_param(s, "weight", TH_SHAPE(out, th_dim(x, -1), taps, taps, taps),
                               TH_NORMAL(INITIAL_DEVIATION));
    if (th_dim(x, TIME) == 1 && window.before[0] > 0) { /* the other taps see only zeros */
        weight = th_slice(weight, 2, taps - 1, 1);
        window.before[0] = 0;
    }
    return th_trace(s,
                    th_convolve(x, weight, th_param(s, "bias", TH_SHAPE(out), TH_ZEROS), window));
}

static ThTensor mix_channels(ThScope s, ThTensor x, int64_t out) {
    return convolve(s, x, out, 1, (ThWindow){.groups = 1});
}

/* Puts the frames that the last chunk left before x, and leaves those that the next will need. */
static ThTensor pass_on_frames(Network *net, ThScope s, ThTensor x, int64_t count) {
    ThName name = th_name("past.%lld", (long long)net->pasts++);
    if (net->chunk == LATER_CHUNK)
        x = th_concat(TIME, TH_TENSORS(th_input(s, name.text), x));
    th_output(s, name.text, th_slice(x, TIME, th_dim(x, TIME) - count, count));
    return x;
}

static ThTensor strided_conv(Network *net, ThScope s, ThTensor x, int64_t out, int32_t in_time,
                             int32_t in_space) {
    if (net->chunk != WHOLE)
        x = pass_on_frames(net, s, x, TAPS - in_time);
    ThWindow window = {.stride = {in_time, in_space, in_space},
                       .before = {net->chunk == LATER_CHUNK ? 0 : TAPS - 1, 1, 1},
                       .after = {0, 1, 1}};
    return convolve(s, x, out, TAPS, window);
}

static ThTensor causal_conv(Network *net, ThScope s, ThTensor x, int64_t out) {
    return strided_conv(net, s, x, out, 1, 1);
}

/* ---- Layers that take each frame by itself ---- */

/* Gives [clips * frames, pixels, channels]. */
static ThTensor normalise_frames(const Network *net, ThScope s, ThTensor x) {
    x = th_reshape(x, TH_SHAPE(-1, th_dim(x, 2) * th_dim(x, 3), th_dim(x, 4)));
    return th_group_norm(s, x, net->half->groups, NORM_EPSILON);
}

static ThTensor norm_and_silu(const Network *net, ThScope s, ThTensor x) {
    return th_reshape(th_silu(normalise_frames(net, s, x)), th_shape(x));
}

/* With one head. */
static ThTensor attend(const Network *net, ThScope s, ThTensor x) {
    int64_t width = th_dim(x, -1);
    ThTensor h = th_unsqueeze(normalise_frames(net, th_scope(s, "group_norm"), x), 2);
    ThTensor q = th_linear(th_scope(s, "to_q"), h, width);
    ThTensor k = th_linear(th_scope(s, "to_k"), h, width);
    ThTensor v = th_linear(th_scope(s, "to_v"), h, width);
    h = th_linear(th_scope(s, "to_out.0"), th_attention(q, k, v, TH_NO_MASK), width);
    return th_add(x, th_reshape(h, th_shape(x)));
}

/* ---- Blocks ---- */

static ThTensor residual(Network *net, ThScope block, int64_t index, ThTensor x, int64_t width) {
    ThScope s = th_block(block, "resnets", index);
    ThTensor h = norm_and_silu(net, th_scope(s, "norm1"), x);
    h = causal_conv(net, th_scope(s, "conv1"), h, width);
    h = norm_and_silu(net, th_scope(s, "norm2"), h);
    h = causal_conv(net, th_scope(s, "conv2"), h, width);
    if (th_dim(x, -1) != width)
        x = mix_channels(th_scope(s, "conv_shortcut"), x, width);
    return th_add(x, h);
}

static ThTensor middle(Network *net, ThScope half, ThTensor x) {
    ThScope s = th_scope(half, "mid_block");
    x = residual(net, s, 0, x, th_dim(x, -1));
    x = attend(net, th_scope(s, "attentions.0"), x);
    return residual(net, s, 1, x, th_dim(x, -1));
}

static ThTensor head(Network *net, ThScope half, ThTensor x, int64_t out) {
    x = norm_and_silu(net, th_scope(half, "conv_norm_out"), x);
    return causal_conv(net, th_scope(half, "conv_out"), x, out);
}

/* Each channel's four filters make a square of pixels. */
static ThTensor double_space(Network *net, ThScope s, ThTensor x) {
    ThShape shape = th_shape(x);
    x = causal_conv(net, s, x, 4 * th_dim(x, -1));
    x = th_permute(th_replace_axis(x, -1, TH_SHAPE(-1, 2, 2)), TH_SHAPE(0, 1, 2, 5, 3, 6, 4));
    shape.dims[2] *= 2;
    shape.dims[3] *= 2;
    return th_reshape(x, shape);
}

/* Each channel's two filters make a pair of frames. A clip's first frame stays single. */
static ThTensor double_time(Network *net, ThScope s, ThTensor x) {
    ThShape shape = th_shape(x);
    x = causal_conv(net, s, x, 2 * th_dim(x, -1));
    x = th_permute(th_replace_axis(x, -1, TH_SHAPE(-1, 2)), TH_SHAPE(0, 1, 5, 2, 3, 4));
    shape.dims[TIME] *= 2;
    x = th_reshape(x, shape);
    return net->chunk == LATER_CHUNK ? x : th_slice(x, TIME, 1, shape.dims[TIME] - 1);
}

/* ---- The halves ---- */

static ThTensor encode(Network *net, ThScope root, ThTensor x) {
    const Half *half = net->half;
    ThScope s = th_scope(root, "encoder");
    x = causal_conv(net, th_scope(s, "conv_in"), x, half->widths.items[0]);
    for (int64_t i = 0; i < half->widths.count; i++) {
        ThScope block = th_scope(s, th_name("down_blocks.%lld", (long long)i).text);
        int64_t width = half->widths.items[i];
        for (int64_t layer = 0; layer < half->layers.items[i]; layer++)
            x = residual(net, block, layer, x, width);
        if (half->resamples_space.items[i])
            x = strided_conv(net, th_scope(block, "downsamplers.0.conv"), x, width, 1, 2);
        if (half->resamples_time.items[i])
            x = strided_conv(net, th_scope(block, "temporal_downsamplers.0.conv"), x, width, 2, 1);
    }
    x = head(net, s, middle(net, s, x), 2 * half->latent_channels);
    return mix_channels(th_scope(root, "quant_conv"), x, 2 * half->latent_channels);
}

/* Of the lists, only the widths are read backwards. */
static ThTensor decode(Network *net, ThScope root, ThTensor x) {
    const Half *half = net->half;
    int64_t last = half->widths.count - 1;
    ThScope s = th_scope(root, "decoder");
    x = mix_channels(th_scope(root, "post_quant_conv"), x, half->latent_channels);
    x = middle(net, s, causal_conv(net, th_scope(s, "conv_in"), x, half->widths.items[last]));
    for (int64_t i = 0; i <= last; i++) {
        ThScope block = th_scope(s, th_name("up_blocks.%lld", (long long)i).text);
        for (int64_t layer = 0; layer < half->layers.items[i]; layer++)
            x = residual(net, block, layer, x, half->widths.items[last - i]);
        if (half->resamples_space.items[i])
            x = double_space(net, th_scope(block, "upsamplers.0.conv"), x);
        if (half->resamples_time.items[i])
            x = double_time(net, th_scope(block, "temporal_upsamplers.0.conv"), x);
    }
    return head(net, s, x, COLOURS);
}

ThTensor run_half(const Half *half, ThScope s, ThTensor field, Chunk chunk) {
    Network net = {half, chunk};
    ThTensor x = th_dtype(field) == TH_U8 ? th_offset(th_scale(field, 1 / 127.5), -1)
                                          : th_permute(field, TH_SHAPE(0, 2, 3, 4, 1));
    return half->decodes ? decode(&net, s, x) : encode(&net, s, x);
}
