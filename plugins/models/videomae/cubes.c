/* From pixels to cubes, and from cubes to the encoder's tokens. */
#include "videomae.h"

static const double means[3] = {IMAGENET_MEAN}, deviations[3] = {IMAGENET_DEVIATION};

/* ---- Cubes ---- */

ThTensor read_cubes(const VideoMae *m, ThScope s) {
    ThTensor video = th_input(s, "video");
    int64_t frames = m->num_frames, side = m->img_size, t = m->tubelet_size, p = m->patch_size;
    bool is_bytes = th_dtype(video) == TH_U8;
    ThShape has = th_shape(video);
    ThShape clip = is_bytes ? TH_SHAPE(frames, side, side, 3) : TH_SHAPE(3, frames, side, side);
    bool fits = (has.rank == 5 || has.rank == 6) &&
                (is_bytes || th_dtype_is_float(th_dtype(video))) &&
                !memcmp(has.dims + has.rank - 4, clip.dims, 4 * sizeof(int64_t));
    th_require(s, fits,
               "\"video\" is %s %s, but num_frames and img_size ask for clips of %s %s; give the "
               "dataset and the model the same sizes",
               th_dtype_name(th_dtype(video)), th_shape_text(&has).text,
               is_bytes ? "uint8" : "float", th_shape_text(&clip).text);
    if (is_bytes)
        video = th_permute(th_reshape(video, TH_SHAPE(-1, m->slices, t, m->grid, p, m->grid, p, 3)),
                           TH_SHAPE(0, 1, 3, 5, 7, 2, 4, 6));
    else
        video = th_permute(th_reshape(video, TH_SHAPE(-1, 3, m->slices, t, m->grid, p, m->grid, p)),
                           TH_SHAPE(0, 2, 4, 6, 1, 3, 5, 7));
    return th_reshape(video, TH_SHAPE(-1, m->tokens, 3, m->cube_pixels));
}

ThTensor join_cubes(const VideoMae *m, ThTensor cubes) {
    int64_t t = m->tubelet_size, p = m->patch_size;
    cubes = th_reshape(cubes, TH_SHAPE(-1, m->slices, m->grid, m->grid, 3, t, p, p));
    return th_reshape(th_permute(cubes, TH_SHAPE(0, 1, 5, 2, 6, 3, 7, 4)),
                      TH_SHAPE(-1, m->num_frames, m->img_size, m->img_size, 3));
}

ThTensor pick_cubes(ThTensor cubes, ThTensor index) {
    return th_replace_axis(th_pick_tokens(th_flatten(cubes, 2), index), -1, TH_SHAPE(3, -1));
}

/* ---- Their values ---- */

static ThTensor for_each_channel(ThTensor cubes, const double *values) {
    return th_reals(th_scope_of(cubes), TH_SHAPE(3, 1), values);
}

ThTensor normalised(ThTensor cubes) {
    if (th_dtype(cubes) != TH_U8)
        return cubes;
    double scales[3], shifts[3];
    for (int i = 0; i < 3; i++) {
        scales[i] = 1 / (255 * deviations[i]);
        shifts[i] = -means[i] / deviations[i];
    }
    ThTensor scaled = th_mul(th_cast(cubes, TH_F32), for_each_channel(cubes, scales));
    return th_add(scaled, for_each_channel(cubes, shifts));
}

/* From the scale that the batch has, which `cubes` tells, to that of colours. */
static ThTensor rescale(ThTensor values, ThTensor cubes) {
    return th_dtype(cubes) == TH_U8 ? th_scale(values, 1 / 255.0)
                                    : th_mul(values, for_each_channel(cubes, deviations));
}

ThTensor colours(ThTensor cubes) {
    ThTensor scaled = rescale(th_cast(cubes, TH_F32), cubes);
    return th_dtype(cubes) == TH_U8 ? scaled : th_add(scaled, for_each_channel(cubes, means));
}

ThTensor colour_changes(ThTensor cubes) {
    ThTensor values = th_cast(cubes, TH_F32);
    return rescale(th_sub(values, th_slice(values, -1, 0, 1)), cubes);
}

/* ---- Tokens ---- */

float *make_positions(int64_t tokens, int64_t width) {
    float *table = malloc((size_t)(tokens * width) * sizeof(float));
    for (int64_t n = 0; table && n < tokens; n++)
        for (int64_t i = 0; i < width; i++) {
            double angle = th_position_angle(n, i / 2, width);
            table[n * width + i] = (float)(i % 2 ? cos(angle) : sin(angle));
        }
    return table;
}

ThTransformer block_settings(const VideoMae *m, int64_t heads) {
    ThQkvBias biases = m->k_bias ? TH_QKV_BIAS_QKV : TH_QKV_BIAS_QV;
    return (ThTransformer){.heads = heads,
                           .mlp_ratio = m->mlp_ratio,
                           .epsilon = NORM_EPSILON,
                           .qkv_bias = m->qkv_bias ? biases : TH_QKV_BIAS_NONE,
                           .drop_path = m->drop_path_rate};
}

static ThTensor embed(const VideoMae *m, ThScope s, ThTensor cubes) {
    int64_t width = m->encoder.width, p = m->patch_size;
    ThInit init = TH_UNIFORM(1 / sqrt(3 * (double)m->cube_pixels));
    ThTensor weight = th_param(s, "weight", TH_SHAPE(width, 3, m->tubelet_size, p, p), init);
    ThTensor bias = th_param(s, "bias", TH_SHAPE(width), init);
    return th_affine(th_flatten(cubes, 2), th_flatten(weight, 1), bias);
}

ThTensor run_encoder(const VideoMae *m, ThScope s, ThTransformer blocks, ThTensor cubes,
                     ThTensor index) {
    ThScope patches = th_scope(s, "patch_embed");
    ThTensor x = embed(m, th_scope(patches, "proj"), cubes);
    ThTensor positions =
        th_constant(s, TH_F32, TH_SHAPE(1, m->tokens, m->encoder.width), m->encoder_positions);
    if (th_present(index))
        positions = th_pick_tokens(positions, index);
    else
        th_trace(patches, x);
    return th_transformer_blocks(s, "blocks", m->encoder.depth, blocks, th_add(x, positions));
}
