/* The encoder and the decoders, under upstream's names. */
#include "eeg_mae.h"

#define EPSILON 1e-5
#define INITIAL TH_NORMAL(0.02)

/* ---- Patches ---- */

ThTensor read_signal(const Mae *mae, ThScope s) {
    ThTensor signal = th_input(s, "eeg");
    ThShape shape = th_shape(signal);
    th_require(s,
               shape.rank == 3 && shape.dims[0] > 0 && shape.dims[1] == mae->in_chans &&
                   shape.dims[2] == mae->time_len,
               "\"eeg\" is %s, but the model takes windows of %lld channels (in_chans) and %lld "
               "samples (time_len); make the dataset and the model agree",
               th_shape_text(&shape).text, (long long)mae->in_chans, (long long)mae->time_len);
    return th_cast(signal, TH_F32);
}

ThTensor to_patches(const Mae *mae, ThTensor signal) {
    return th_reshape(th_transpose(signal, 1, 2), TH_SHAPE(th_dim(signal, 0), mae->tokens, -1));
}

ThTensor from_patches(const Mae *mae, ThTensor patches) {
    return th_transpose(th_reshape(patches, TH_SHAPE(-1, mae->time_len, mae->in_chans)), 1, 2);
}

/* A convolution whose stride is its size. Unlike the decoder, it goes channel by channel. */
static ThTensor embed_patches(const Mae *mae, ThScope s, ThTensor signal) {
    ThScope proj = th_scope(s, "proj");
    ThShape shape = TH_SHAPE(mae->embed_dim, mae->in_chans, mae->patch_size);
    ThTensor weight = th_flatten(th_param(proj, "weight", shape, INITIAL), 1);
    ThTensor bias = th_param(proj, "bias", TH_SHAPE(mae->embed_dim), TH_ZEROS);
    ThTensor patches = th_replace_axis(signal, 2, TH_SHAPE(mae->tokens, mae->patch_size));
    return th_trace(s, th_affine(th_flatten(th_transpose(patches, 1, 2), 2), weight, bias));
}

/* ---- Shared parts ---- */

/* A row of zeros for the class token, then for each token all the sines and all the cosines. */
static double position_value(const void *context, int64_t index) {
    int64_t width = *(const int64_t *)context, row = index / width, column = index % width;
    double angle = th_position_angle(row - 1, column % (width / 2), width);
    return row == 0 ? 0 : column < width / 2 ? sin(angle) : cos(angle);
}

/* `width` is a field of the model, which outlives the graph. */
static ThTensor positions(const Mae *mae, ThScope s, const char *name, const int64_t *width) {
    return th_buffer(s, name, TH_F32, TH_SHAPE(1, 1 + mae->tokens, *width),
                     (ThInit){TH_INIT_TABLE, .table = position_value, .context = width});
}

/* One trained row, repeated for each window of x. */
static ThTensor token_for(ThScope s, const char *name, ThTensor x) {
    ThTensor token = th_param(s, name, TH_SHAPE(1, 1, th_dim(x, -1)), INITIAL);
    return th_broadcast(token, TH_SHAPE(th_dim(x, 0), 1, th_dim(x, -1)));
}

static ThTransformer transformer(const Mae *mae, int64_t heads) {
    return (ThTransformer){.heads = heads, .mlp_ratio = mae->mlp_ratio, .epsilon = EPSILON};
}

/* ---- The encoder ---- */

ThTensor encode_visible(const Mae *mae, ThScope s, ThTensor signal, ThTensor encoder_rows) {
    ThTensor x = embed_patches(mae, th_scope(s, "patch_embed"), signal);
    x = th_concat(1, TH_TENSORS(token_for(s, "cls_token", x), x));
    x = th_pick_tokens(th_add(x, positions(mae, s, "pos_embed", &mae->embed_dim)), encoder_rows);
    x = th_transformer_blocks(s, "blocks", mae->depth, transformer(mae, mae->num_heads), x);
    return th_layer_norm(th_scope(s, "norm"), x, EPSILON);
}

ThTensor encode_whole(const Mae *mae, ThScope s, ThTensor signal, bool pooled) {
    ThTensor x = embed_patches(mae, th_scope(s, "patch_embed"), signal);
    x = th_add(x, th_slice(positions(mae, s, "pos_embed", &mae->embed_dim), 1, 1, mae->tokens));
    x = th_transformer_blocks(s, "blocks", mae->depth, transformer(mae, mae->num_heads), x);
    return th_layer_norm(th_scope(s, "norm"), pooled ? th_mean(x, 1) : x, EPSILON);
}

/* ---- The decoders ---- */

ThTensor decode(const Mae *mae, ThScope s, Decoder decoder, ThTensor latent,
                ThTensor decoder_rows) {
    const int64_t *width = &mae->decoder_embed_dim;
    const char *prefix = decoder.prefix;
    ThTensor x = th_linear(th_scope(s, th_name("%sdecoder_embed", prefix).text), latent, *width);
    x = th_concat(1, TH_TENSORS(x, token_for(s, th_name("%smask_token", prefix).text, x)));
    x = th_pick_tokens(x, decoder_rows);
    x = th_add(x, positions(mae, s, th_name("%sdecoder_pos_embed", prefix).text, width));
    x = th_transformer_blocks(s, th_name("%sdecoder_blocks", prefix).text, decoder.depth,
                              transformer(mae, mae->decoder_num_heads), x);
    return th_layer_norm(th_scope(s, th_name("%sdecoder_norm", prefix).text), x, EPSILON);
}

ThTensor predict_patches(const Mae *mae, ThScope s, ThTensor latent, ThTensor decoder_rows) {
    ThTensor x = decode(mae, s, (Decoder){"", mae->decoder_depth}, latent, decoder_rows);
    x = th_linear(th_scope(s, "decoder_pred"), x, mae->patch_size * mae->in_chans);
    return th_slice(x, 1, 1, mae->tokens);
}
