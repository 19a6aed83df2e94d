/* The parts of a vision transformer, with timm's names: blocks, positions and masked tokens. */
#ifndef TRAINHOST_TRANSFORMER_H
#define TRAINHOST_TRANSFORMER_H

#include "nn.h"

/* ---- Blocks ---- */

typedef enum ThQkvBias {
    TH_QKV_BIAS_JOINED, /* "qkv.bias" */
    TH_QKV_BIAS_NONE,
    TH_QKV_BIAS_QV,  /* "q_bias" and "v_bias", as in BEiT */
    TH_QKV_BIAS_QKV, /* and "k_bias" */
} ThQkvBias;

typedef struct ThTransformer {
    int64_t heads;
    double mlp_ratio; /* the hidden width is the width times this, rounded down */
    double epsilon;   /* of the norms */
    ThQkvBias qkv_bias;
    double deviation; /* linear weights start normal with this; for 0, as Xavier's uniform */
    double drop_path; /* the chance that a sample skips each of the two branches in training */
    ThMask mask;
} ThTransformer;

static inline ThInit th_transformer_init(ThTransformer t, int64_t in, int64_t out) {
    return t.deviation > 0 ? TH_NORMAL(t.deviation) : th_xavier(in, out);
}

static inline ThTensor th_transformer_linear(ThScope s, ThTransformer t, ThTensor x, int64_t out) {
    return th_linear_with(s, x, out, th_transformer_init(t, th_dim(x, -1), out));
}

static inline ThTensor th_transformer_qkv_bias(ThScope s, ThQkvBias kind, int64_t width) {
    if (kind == TH_QKV_BIAS_NONE)
        return TH_NONE;
    if (kind == TH_QKV_BIAS_JOINED)
        return th_param(th_scope(s, "qkv"), "bias", TH_SHAPE(3 * width), TH_ZEROS);
    ThTensor parts[3];
    parts[0] = th_param(s, "q_bias", TH_SHAPE(width), TH_ZEROS);
    parts[1] = kind == TH_QKV_BIAS_QKV ? th_param(s, "k_bias", TH_SHAPE(width), TH_ZEROS)
                                       : th_zeros(s, TH_F32, TH_SHAPE(width));
    parts[2] = th_param(s, "v_bias", TH_SHAPE(width), TH_ZEROS);
    return th_concat(0, parts, 3);
}

static inline ThTensor th_transformer_attention(ThScope s, ThTransformer t, ThTensor x) {
    int64_t width = th_dim(x, -1);
    ThTensor weight = th_param(th_scope(s, "qkv"), "weight", TH_SHAPE(3 * width, width),
                               th_transformer_init(t, width, 3 * width));
    ThTensor qkv = th_affine(x, weight, th_transformer_qkv_bias(s, t.qkv_bias, width));
    ThTensor mixed = th_attend_packed(qkv, t.heads, t.mask);
    return th_trace(s, th_transformer_linear(th_scope(s, "proj"), t, mixed, width));
}

static inline ThTensor th_transformer_mlp(ThScope s, ThTransformer t, ThTensor x) {
    int64_t width = th_dim(x, -1), hidden = (int64_t)((double)width * t.mlp_ratio);
    ThTensor h = th_gelu(th_transformer_linear(th_scope(s, "fc1"), t, x, hidden));
    return th_trace(s, th_transformer_linear(th_scope(s, "fc2"), t, h, width));
}

/* x += attn(norm1(x)), then x += mlp(norm2(x)), for x [batch, tokens, width]. */
static inline ThTensor th_transformer_block(ThScope s, ThTransformer t, ThTensor x) {
    ThTensor h = th_layer_norm(th_scope(s, "norm1"), x, t.epsilon);
    h = th_transformer_attention(th_scope(s, "attn"), t, h);
    x = th_add(x, th_drop_path(th_scope(s, "drop_path1"), h, t.drop_path));
    h = th_layer_norm(th_scope(s, "norm2"), x, t.epsilon);
    h = th_transformer_mlp(th_scope(s, "mlp"), t, h);
    return th_trace(s, th_add(x, th_drop_path(th_scope(s, "drop_path2"), h, t.drop_path)));
}

/* The blocks "name.0" and so on. Their drop_path rises evenly from 0 to that of `t`. */
static inline ThTensor th_transformer_blocks(ThScope s, const char *name, int64_t depth,
                                             ThTransformer t, ThTensor x) {
    double last_rate = t.drop_path;
    for (int64_t i = 0; i < depth; i++) {
        t.drop_path = last_rate * (double)i / (double)th_max_int(depth - 1, 1);
        x = th_transformer_block(th_block(s, name, i), t, x);
    }
    return x;
}

/* ---- Positions ---- */

/* The angle of a position for pair `pair` of a sine-cosine table that has `width` columns. */
static inline double th_position_angle(int64_t position, int64_t pair, int64_t width) {
    return (double)position / pow(10000, 2 * (double)pair / (double)width);
}

/* ---- Tokens ---- */

/* Of x [batch or 1, tokens, width], each sample's rows at index [batch, count]. */
static inline ThTensor th_pick_tokens(ThTensor x, ThTensor index) {
    return th_gather(x, 1, th_unsqueeze(index, -1));
}

#endif
