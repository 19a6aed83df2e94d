/* The plugin's table: its options, which are the keys of upstream's config.json, and its use inside
 * another model. */
#include "video_vae.h"

enum { MOST_BLOCKS = 8, EXAMPLE_FRAMES = 2, EXAMPLE_SIDE = 2 };

#define WIDTHS "[1, 65536]"
#define KEY(half, key, field, kind, ...)                                                           \
    {                                                                                              \
        .name = #half "_" key, .type = TH_OPTION_##kind,                                           \
        .offset = offsetof(VideoVae, half) + offsetof(Half, field), __VA_ARGS__                    \
    }

/* `way` is "down" or "up". */
#define HALF_OPTIONS(half, way, picture_side, latent_side, layer_counts)                           \
    KEY(half, "block_out_channels", widths, INTS, .text = "[128, 256, 512, 512]",                  \
        .help = "Width of each block, from the pixels' side to the latents'", .range = WIDTHS),    \
        KEY(half, "layers_per_block", layers, INTS, .text = (layer_counts),                        \
            .help = "Residual layers of each block, in the order of running", .range = "[1, 64]"), \
        KEY(half, "spatial_" way "_sample", resamples_space, FLAGS,                                \
            .text = "[true, true, true, false]",                                                   \
            .help = "Which blocks scale the sides " way " by 2"),                                  \
        KEY(half, "temporal_" way "_sample", resamples_time, FLAGS,                                \
            .text = "[true, true, true, false]", .help = "Which blocks scale time " way " by 2"),  \
        KEY(half, way "_block_types", block_types, STRINGS,                                        \
            .help = "If given, upstream's causal 3-D type for each block"),                        \
        KEY(half, "norm_num_groups", groups, INT, .number = 32,                                    \
            .help = "Groups of channels in each norm", .range = WIDTHS),                           \
        KEY(half, "act_fn", activation, CHOICE, .text = "silu",                                    \
            .help = "Two names of one function", .range = "silu|swish"),                           \
        KEY(half, picture_side "_channels", colours, INT, .number = COLOURS,                       \
            .help = "Red, green and blue", .range = "[3, 3]"),                                     \
        KEY(half, latent_side "_channels", latent_channels, INT, .number = 16,                     \
            .help = "Channels of the latents", .range = WIDTHS)

static const ThOption options[] = {
    TH_CHOICE(VideoVae, parts, "both", "Which half is loaded", .range = "both|encoder|decoder"),
    HALF_OPTIONS(encoder, "down", "in", "out", "[2, 2, 2, 2]"),
    HALF_OPTIONS(decoder, "up", "out", "in", "[3, 3, 3, 3]"),
};

/* ---- Starting ---- */

static ThStatus check_blocks(const Half *half, ThError *error) {
    const char *name = half->decodes ? "decoder" : "encoder", *way = half->decodes ? "up" : "down";
    const char *type = half->decodes ? "UpDecoderBlockCausal3D" : "DownEncoderBlockCausal3D";
    int64_t blocks = half->widths.count;
    if (blocks < 1 || blocks > MOST_BLOCKS)
        return th_refuse(error, "%s_block_out_channels must list 1 to %d blocks", name,
                         MOST_BLOCKS);
    if (half->layers.count != blocks || half->resamples_space.count != blocks ||
        half->resamples_time.count != blocks ||
        (half->block_types.items && half->block_types.count != blocks))
        return th_refuse(
            error,
            "%s_block_out_channels lists %lld blocks, and so must %s_layers_per_block, "
            "%s_spatial_%s_sample, %s_temporal_%s_sample and any %s_%s_block_types",
            name, (long long)blocks, name, name, way, name, way, name, way);
    for (int64_t i = 0; i < blocks; i++) {
        if (half->block_types.items && strcmp(half->block_types.items[i], type) != 0)
            return th_refuse(error, "%s_%s_block_types: only %s is supported, not %s", name, way,
                             type, half->block_types.items[i]);
        if (half->widths.items[i] % half->groups != 0)
            return th_refuse(
                error, "%s_block_out_channels: %lld is no multiple of %s_norm_num_groups, %lld",
                name, (long long)half->widths.items[i], name, (long long)half->groups);
    }
    return TH_OK;
}

static ThStatus start_half(Half *half, ThError *error) {
    half->scale = (Scale){1, 1};
    if (!half->is_loaded)
        return TH_OK;
    TH_TRY(check_blocks(half, error));
    for (int64_t i = 0; i < half->widths.count; i++) {
        half->scale.time <<= half->resamples_time.items[i];
        half->scale.space <<= half->resamples_space.items[i];
    }
    return TH_OK;
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    VideoVae *vae = self;
    vae->host = host;
    vae->decoder.decodes = true;
    vae->encoder.is_loaded = vae->parts != PARTS_DECODER;
    vae->decoder.is_loaded = vae->parts != PARTS_ENCODER;
    if (vae->parts == PARTS_BOTH && vae->encoder.latent_channels != vae->decoder.latent_channels)
        return th_refuse(error, "encoder_out_channels and decoder_in_channels must be equal");
    TH_TRY(start_half(&vae->encoder, error));
    return start_half(&vae->decoder, error);
}

static ThStatus import_weights(const void *self, ThWeights *weights, ThError *error) {
    (void)error;
    const VideoVae *vae = self;
    if (!vae->encoder.is_loaded) {
        th_weights_rename_prefix(weights, "encoder.", NULL);
        th_weights_rename_prefix(weights, "quant_conv.", NULL);
    }
    if (!vae->decoder.is_loaded) {
        th_weights_rename_prefix(weights, "decoder.", NULL);
        th_weights_rename_prefix(weights, "post_quant_conv.", NULL);
    }
    return TH_OK;
}

/* ---- The forward pass: whole clips, without chunks or tiles ---- */

static ThInput example_input(const Half *half) {
    Extent latents = {1, EXAMPLE_FRAMES, EXAMPLE_SIDE, EXAMPLE_SIDE};
    ThInput input = {
        .name = field_name(half), .dtype = half->decodes ? TH_F32 : TH_U8, .optional = true};
    input.example = half->decodes ? shape_of(latents, half->latent_channels, TH_F32)
                                  : shape_of(enlarged(latents, half->scale), COLOURS, TH_U8);
    input.help = half->decodes ? "[clips, channels, frames, height, width], to decode"
                               : "[clips, frames, height, width, 3], to encode";
    return input;
}

static void inputs(const void *self, ThInputList *list) {
    const VideoVae *vae = self;
    if (vae->encoder.is_loaded)
        th_declare_input(list, example_input(&vae->encoder));
    if (vae->decoder.is_loaded)
        th_declare_input(list, example_input(&vae->decoder));
}

/* With the channels first. TH_NONE without a field; a declaring pass then still meets the half. */
static ThTensor run_whole(const Half *half, ThScope s, ThTensor field) {
    if (!th_present(field)) {
        ThInput example = example_input(half);
        if (half->is_loaded && th_declaring(s))
            run_half(half, s, th_zeros(s, example.dtype, example.example), WHOLE);
        return TH_NONE;
    }
    ThError error = {""};
    Extent latents;
    ThStatus status =
        measure_input(half, &(ThArray){NULL, th_dtype(field), th_shape(field)}, &latents, &error);
    if (!th_require(s, status == TH_OK, "%s", error.message))
        return TH_NONE;
    return th_permute(run_half(half, s, field, WHOLE), TH_SHAPE(0, 4, 1, 2, 3));
}

static void forward(const void *self, ThScope s) {
    const VideoVae *vae = self;
    ThTensor video = th_optional_input(s, "video"), latents = th_optional_input(s, "latents");
    th_require(s, th_present(video) || th_present(latents),
               "give \"video\" to encode, or \"latents\" to decode");
    ThTensor moments = run_whole(&vae->encoder, s, video);
    if (th_present(moments)) {
        th_output(s, "mean", th_chunk(moments, 1, 2, 0));
        th_output(s, "log_variance",
                  th_clamp(th_chunk(moments, 1, 2, 1), LEAST_LOG_VARIANCE, MOST_LOG_VARIANCE));
    }
    ThTensor pixels = run_whole(&vae->decoder, s, latents);
    if (th_present(pixels))
        th_output(s, "pixels", pixels);
}

TH_MODEL_PLUGIN(
    "video_vae", VideoVae, options,
    .summary = "Pyramid-Flow's causal video VAE, frozen: from clips to latents and back",
    .start = start, .forward = forward, .inputs = inputs, .import_weights = import_weights,
    .predict = predict, .predict_options = TH_OPTION_TABLE(PredictOptions, predict_options))
