/* The plugin's options and inputs. The defaults are the published ones. */
#include "eeg_mae.h"

#define SIZE "[1, 1e6]"

enum { PUBLISHED_CHANNELS = 128, PUBLISHED_SAMPLES = 512 };

static const ThOption options[] = {
    TH_INT(Mae, in_chans, TH_UNSET, "Channels. By default as the data has them, else 128",
           .range = SIZE),
    TH_INT(Mae, time_len, TH_UNSET, "Samples in a window. By default as the data has it, else 512",
           .range = SIZE),
    TH_INT(Mae, patch_size, 4, "Samples in a token", .range = SIZE),
    TH_INT(Mae, embed_dim, 1024, "Width of the encoder", .range = SIZE),
    TH_INT(Mae, depth, 24, "Blocks of the encoder", .range = "[0, 1000]"),
    TH_INT(Mae, num_heads, 16, "Heads of the encoder", .range = SIZE, .fixed = true),
    TH_INT(Mae, decoder_embed_dim, 512, "Width of the decoder", .range = SIZE),
    TH_INT(Mae, decoder_depth, 8, "Blocks of the decoder", .range = "[0, 1000]"),
    TH_INT(Mae, decoder_num_heads, 16, "Heads of the decoder", .range = SIZE, .fixed = true),
    TH_FLOAT(Mae, mlp_ratio, 1, "A block's hidden width, in multiples of its width",
             .range = "(0, 1000]"),

    TH_FLOAT(Mae, mask_ratio, 0.75, "Share of the tokens that are hidden", .range = TH_FRACTION),
    TH_INTS(Mae, focus_range, NULL, "From and to, in samples: tokens that are hidden more often",
            .range = "[0, 1e6]", .length = 2),
    TH_FLOAT(Mae, focus_rate, 0.6, "The weight of those tokens; the rest have 1 minus this",
             .range = TH_FRACTION),

    TH_FLAG(Mae, use_nature_img_loss, false, "Also predicts features of the image that was seen"),
    TH_FLOAT(Mae, img_recon_weight, 0.5, "Weight of that loss", .range = TH_NON_NEGATIVE),
    TH_INT(Mae, img_feature_channels, 512, "Channels of an image's features", .range = SIZE),
    TH_INT(Mae, img_feature_size, 28, "Their height and width", .range = "[1, 1024]"),
    TH_PATH(Mae, img_encoder_weights, NULL,
            "A ResNet-50 file, to compute the features from images in place of reading them"),
};

static ThStatus check_width(const Mae *mae, const char *prefix, int64_t width, int64_t heads,
                            ThError *error) {
    if (width % 2 != 0 || width % heads != 0)
        return th_refuse(
            error, "%sembed_dim is %lld, but must be even and a multiple of %snum_heads, %lld",
            prefix, (long long)width, prefix, (long long)heads);
    if ((double)width * mae->mlp_ratio < 1)
        return th_refuse(error, "mlp_ratio times %sembed_dim must be at least 1", prefix);
    return TH_OK;
}

static ThStatus check_focus(const Mae *mae, ThError *error) {
    if (!mae->focus_range.count)
        return TH_OK;
    int64_t from = mae->focus_range.items[0], to = mae->focus_range.items[1];
    if (to > mae->time_len)
        return th_refuse(error, "focus_range ends at %lld, but a window has only %lld samples",
                         (long long)to, (long long)mae->time_len);
    if (from / mae->patch_size >= to / mae->patch_size)
        return th_refuse(error,
                         "focus_range [%lld, %lld] holds no token; it counts samples, and a token "
                         "has %lld",
                         (long long)from, (long long)to, (long long)mae->patch_size);
    return TH_OK;
}

static void warn_of_idle_images(const Mae *mae, const ThHost *host) {
    bool has_images =
        th_fact_field(host, "image").dtype || th_fact_field(host, "image_features").dtype;
    if (!mae->use_nature_img_loss && mae->img_encoder_weights)
        th_message(host, TH_WARNING, "img_encoder_weights has no use without use_nature_img_loss");
    if (mae->use_nature_img_loss && th_fact_field(host, "eeg").dtype && !has_images)
        th_message(host, TH_WARNING,
                   "use_nature_img_loss is set, but the first batch has no \"%s\"; such batches "
                   "have no image loss",
                   image_field(mae));
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Mae *mae = self;
    ThShape data = th_fact_field(host, "eeg").shape;
    mae->host = host;
    if (mae->in_chans == TH_UNSET_INT)
        mae->in_chans = data.rank == 3 ? th_max_int(data.dims[1], 1) : PUBLISHED_CHANNELS;
    if (mae->time_len == TH_UNSET_INT)
        mae->time_len = data.rank == 3 ? th_max_int(data.dims[2], 1) : PUBLISHED_SAMPLES;
    if (mae->time_len % mae->patch_size != 0)
        return th_refuse(error, "patch_size, %lld, must divide the %lld samples of time_len",
                         (long long)mae->patch_size, (long long)mae->time_len);
    mae->tokens = mae->time_len / mae->patch_size;
    /* Rounding included: 25 tokens at a ratio of 0.8 keep 4, as upstream. */
    mae->visible_tokens = (int64_t)((double)mae->tokens * (1 - mae->mask_ratio));
    TH_TRY(check_width(mae, "", mae->embed_dim, mae->num_heads, error));
    TH_TRY(check_width(mae, "decoder_", mae->decoder_embed_dim, mae->decoder_num_heads, error));
    TH_TRY(check_focus(mae, error));
    warn_of_idle_images(mae, host);
    return TH_OK;
}

static void inputs(const void *self, ThInputList *list) {
    const Mae *mae = self;
    th_declare_input(list,
                     (ThInput){.name = "eeg",
                               .dtype = TH_F32,
                               .example = TH_SHAPE(1, mae->in_chans, mae->time_len),
                               .help = "[batch, channels, time], as the eeg dataset gives it"});
    if (!mae->use_nature_img_loss)
        return;
    bool computes = mae->img_encoder_weights != NULL;
    th_declare_input(list, (ThInput){.name = image_field(mae),
                                     .dtype = computes ? TH_U8 : TH_F32,
                                     .example = image_shape(mae, 1),
                                     .help = computes ? "[batch, height, width, 3]"
                                                      : "[batch, channels, size, size]",
                                     .optional = true});
    th_declare_input(list, (ThInput){.name = "image_valid",
                                     .dtype = TH_U8,
                                     .example = TH_SHAPE(1),
                                     .help = "[batch], 1 where there is an image",
                                     .optional = true});
}

TH_MODEL_PLUGIN("eeg_mae", Mae, options, .summary = "DreamDiffusion's masked autoencoder for EEG",
                .start = start, .forward = forward, .inputs = inputs, .predict = predict,
                .preview = preview,
                .predict_options = TH_OPTION_TABLE(Prediction, prediction_options),
                .import_weights = import_weights, .upstream_key = "model",
                .upstream_options_key = "config")
