/* The encoder sees the visible cubes, and the decoder predicts the hidden ones. */
#include "videomae.h"

#define DEVIATION_EPSILON 1e-6

/* The rows, of a tensor in the masks' order, that may be visible, and those that may be hidden. */
static ThTensor visible_rows(ThTensor x, Masks masks) {
    return th_slice(x, 1, 0, masks.visible);
}

static ThTensor hidden_rows(ThTensor x, Masks masks) {
    return th_slice(x, 1, th_dim(x, 1) - masks.hidden, masks.hidden);
}

/* ---- The network ---- */

static ThTensor encode(const VideoMae *m, ThScope s, ThTensor cubes, ThTensor index,
                       ThTensor lengths) {
    ThScope encoder = th_scope(s, "encoder");
    ThTransformer blocks = block_settings(m, m->encoder.heads);
    if (th_present(lengths))
        blocks.mask = th_mask_lengths(lengths);
    ThTensor x = run_encoder(m, encoder, blocks, normalised(cubes), index);
    return th_layer_norm(th_scope(encoder, "norm"), x, NORM_EPSILON);
}

ThTensor encode_whole(const VideoMae *m, ThScope s, ThTensor cubes) {
    return encode(m, s, cubes, TH_NONE, TH_NONE);
}

static ThTensor to_decoder_width(const VideoMae *m, ThScope s, ThTensor x) {
    int64_t width = m->decoder_embed_dim;
    return m->k_bias ? th_linear(s, x, width) : th_linear_without_bias(s, x, width);
}

/* The encoded tokens, then the mask token in every other place, each plus its position. */
static ThTensor decoder_input(const VideoMae *m, ThScope s, ThTensor encoded, Masks masks) {
    int64_t width = m->decoder_embed_dim;
    ThTensor x = to_decoder_width(m, th_scope(s, "encoder_to_decoder"), encoded);
    ThTensor token =
        th_param_with(s, "mask_token", TH_SHAPE(1, 1, width),
                      (ThInit){TH_INIT_NORMAL, .scale = 0.02, .limit = 0.02}, TH_NO_DECAY);
    if (th_present(masks.is_visible))
        x = th_select(visible_rows(masks.is_visible, masks), x, token);
    ThShape rest = TH_SHAPE(th_dim(x, 0), m->tokens - masks.visible, width);
    if (masks.visible < m->tokens)
        x = th_concat(1, TH_TENSORS(x, th_broadcast(token, rest)));
    ThTensor table = th_constant(s, TH_F32, TH_SHAPE(1, m->tokens, width), m->decoder_positions);
    return th_add(x, th_pick_tokens(table, masks.order));
}

ThTensor predict_hidden(const VideoMae *m, ThScope s, ThTensor cubes, Masks masks) {
    ThScope decoder = th_scope(s, "decoder");
    ThTensor visible = visible_rows(masks.order, masks);
    ThTensor x = encode(m, s, pick_cubes(cubes, visible), visible, masks.lengths);
    x = decoder_input(m, s, x, masks);
    x = th_transformer_blocks(decoder, "blocks", m->decoder_depth,
                              block_settings(m, m->decoder_num_heads), x);
    x = th_layer_norm(th_scope(decoder, "norm"), hidden_rows(x, masks), NORM_EPSILON);
    return th_linear(th_scope(decoder, "head"), x, 3 * m->cube_pixels);
}

/* ---- Targets ---- */

typedef struct Spread {
    ThTensor centred, deviation; /* of each channel of each cube */
} Spread;

/* Dividing by a flat cube's deviation magnifies any rounding in its mean a million times. The mean
 * of the changes has none there, and so needs no float64. */
static Spread spread_of(const VideoMae *m, ThTensor cubes) {
    ThTensor changes = colour_changes(cubes);
    ThTensor centred = th_sub(changes, th_mean_kept(changes, -1));
    ThTensor variance =
        th_scale(th_reduce(TH_OP_SUM, th_square(centred), -1, 1), 1 / (double)(m->cube_pixels - 1));
    return (Spread){centred, th_offset(th_sqrt(variance), DEVIATION_EPSILON)};
}

/* [clips, count, cube_pixels * 3]: unlike the encoder's input, targets have the channel last. */
static ThTensor targets_at(const VideoMae *m, ThTensor cubes, ThTensor index) {
    ThTensor picked = pick_cubes(cubes, index), values;
    if (m->normlize_target) {
        Spread spread = spread_of(m, picked);
        values = th_div(spread.centred, spread.deviation);
    } else {
        values = colours(picked);
    }
    return th_flatten(th_transpose(values, 2, 3), 2);
}

ThTensor predicted_colours(const VideoMae *m, ThTensor prediction, ThTensor cubes, Masks masks) {
    ThTensor values = th_transpose(th_replace_axis(prediction, -1, TH_SHAPE(-1, 3)), 2, 3);
    if (!m->normlize_target)
        return values;
    ThTensor truth = pick_cubes(cubes, hidden_rows(masks.order, masks));
    return th_add(th_mul(values, spread_of(m, truth).deviation), th_mean_kept(colours(truth), -1));
}

/* ---- The loss ---- */

static ThTensor squared_error(ThTensor guess, ThTensor targets, Masks masks) {
    ThTensor gap = th_sub(guess, targets);
    if (th_present(masks.is_visible))
        gap = th_select(hidden_rows(masks.is_visible, masks), th_like(gap, 0), gap);
    return th_sum_all(th_square(gap));
}

static ThTensor mean_of_visible(const VideoMae *m, ThTensor cubes, Masks masks) {
    ThTensor seen = targets_at(m, cubes, visible_rows(masks.order, masks));
    if (!th_present(masks.is_visible))
        return th_mean_kept(seen, 1);
    seen = th_select(visible_rows(masks.is_visible, masks), seen, th_like(seen, 0));
    ThTensor counts = th_cast(th_reshape(masks.lengths, TH_SHAPE(-1, 1, 1)), TH_F32);
    return th_div(th_reduce(TH_OP_SUM, seen, 1, 1), th_maximum(counts, th_like(counts, 1)));
}

void pretrain(const VideoMae *m, ThScope s) {
    ThTensor cubes = read_cubes(m, s);
    Masks masks = choose_masks(m, s, th_dim(cubes, 0));
    /* First, while there is room for what it takes to make them. */
    ThTensor targets = targets_at(m, cubes, hidden_rows(masks.order, masks));
    ThTensor baseline = squared_error(mean_of_visible(m, cubes, masks), targets, masks);
    ThTensor prediction = predict_hidden(m, s, cubes, masks);
    double count = (double)(masks.hidden_total * 3 * m->cube_pixels);
    th_loss_term(s, NULL, squared_error(prediction, targets, masks), count, 1);
    th_metric(s, "mean_fill", baseline, count);
}
