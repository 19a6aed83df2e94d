/* The second loss: from the latent to features of the image that the subject saw. */
#include "eeg_mae.h"

enum { DECODER_DEPTH = 2, PIXELS_PER_FEATURE = 8 };

const char *image_field(const Mae *mae) {
    return mae->img_encoder_weights ? "image" : "image_features";
}

static ThShape feature_shape(const Mae *mae, int64_t windows) {
    return TH_SHAPE(windows, mae->img_feature_channels, mae->img_feature_size,
                    mae->img_feature_size);
}

ThShape image_shape(const Mae *mae, int64_t windows) {
    int64_t side = mae->img_feature_size * PIXELS_PER_FEATURE;
    return mae->img_encoder_weights ? TH_SHAPE(windows, side, side, 3)
                                    : feature_shape(mae, windows);
}

/* TH_NONE if the batch lacks the field. */
static ThTensor read_images(const Mae *mae, ThScope s, int64_t windows) {
    ThTensor images = th_optional_input(s, image_field(mae));
    if (th_present(images)) {
        th_require(s, th_dim(images, 0) == windows, "\"%s\" has %lld rows for %lld windows",
                   image_field(mae), (long long)th_dim(images, 0), (long long)windows);
        return images;
    }
    th_require(s, !th_present(th_optional_input(s, "image")),
               "the batch has images, not features: set model.img_encoder_weights to a ResNet-50");
    th_require(s, !th_present(th_optional_input(s, "image_features")),
               "the batch has stored features, not images: leave out model.img_encoder_weights");
    return th_declaring(s) ? th_zeros(s, TH_F32, image_shape(mae, windows)) : TH_NONE;
}

/* The numbers of the windows that have an image; TH_NONE if none has. */
static ThTensor valid_windows(ThScope s, int64_t windows) {
    ThTensor flags = th_optional_input(s, "image_valid");
    int64_t *valid = TH_SCRATCH(s, int64_t, windows), count = 0;
    if (!th_require(s, !th_present(flags) || th_count(flags) == windows,
                    "\"image_valid\" has %lld values for %lld windows", (long long)th_count(flags),
                    (long long)windows))
        return TH_NONE;
    for (int64_t i = 0; i < windows; i++)
        if (th_declaring(s) || !th_present(flags) || th_value(flags, i) != 0)
            valid[count++] = i;
    return count ? th_constant(s, TH_I64, TH_SHAPE(count), valid) : TH_NONE;
}

/* [B, channels, size * size] */
static ThTensor target_features(const Mae *mae, ThScope s, ThTensor images) {
    ThTensor features = images;
    if (mae->img_encoder_weights) {
        ThSubmodel resnet = {.plugin = "resnet",
                             .weights = mae->img_encoder_weights,
                             .inputs = &(ThNamedTensor){"image", images},
                             .input_count = 1};
        features = th_input(th_submodel(th_scope(s, "img_encoder"), resnet), "features");
    }
    ThShape has = th_shape(features), wanted = feature_shape(mae, th_dim(images, 0));
    th_require(s, th_shape_equal(&has, &wanted),
               "the images' features are %s, but img_feature_channels and img_feature_size ask "
               "for %s",
               th_shape_text(&has).text, th_shape_text(&wanted).text);
    return th_flatten(features, 2);
}

/* From [B, N, width]: layer 0 mixes the tokens into channels, and layer 1 the width into places. */
static ThTensor predict_features(const Mae *mae, ThScope s, ThTensor x) {
    ThScope mix = th_scope(s, "0");
    int64_t channels = mae->img_feature_channels, size = mae->img_feature_size;
    ThTensor weight = th_param(mix, "weight", TH_SHAPE(channels, mae->tokens, 1), TH_NORMAL(0.02));
    ThTensor bias = th_param(mix, "bias", TH_SHAPE(channels), TH_ZEROS);
    x = th_transpose(th_affine(th_transpose(x, 1, 2), th_squeeze(weight, 2), bias), 1, 2);
    return th_trace(s, th_linear(th_scope(s, "1"), x, size * size));
}

void add_image_loss(const Mae *mae, ThScope s, ThTensor latent, ThTensor decoder_rows) {
    int64_t windows = th_dim(latent, 0);
    ThTensor images = read_images(mae, s, windows);
    ThTensor valid = th_present(images) ? valid_windows(s, windows) : TH_NONE;
    if (!th_present(valid)) /* the branch gets no gradient, so the optimizer leaves it alone */
        return;
    ThTensor target = th_tanh(target_features(mae, s, th_take(images, 0, valid)));
    latent = th_take(latent, 0, valid);
    ThTensor x = decode(mae, s, (Decoder){IMAGE_PREFIX, DECODER_DEPTH}, latent,
                        th_take(decoder_rows, 0, valid));
    x = predict_features(mae, th_scope(s, IMAGE_PREFIX "decoder_pred"),
                         th_slice(x, 1, 1, mae->tokens));
    th_loss_term(s, "image_loss", th_sum_all(th_square(th_sub(th_tanh(x), target))),
                 (double)th_count(target), mae->img_recon_weight);
}
