/* A model that shows one of everything, under awkward names, and has non-finite figures. */
#include <trainhost/model.h>
#include <trainhost/nn.h>

static const ThOption options[] = {TH_NO_OPTIONS};

static void forward(const void *self, ThScope s) {
    (void)self;
    ThTensor weight = th_param(s, "weight", TH_SHAPE(2), TH_CONSTANT(1));
    th_mean_loss(s, th_mul(th_input(s, "x"), weight));
    th_metric(s, "nan", th_scalar(s, NAN), 1);
    th_metric(s, "low", th_scalar(s, -INFINITY), 1);
}

static ThStatus preview(const void *self, const void *predict_options, ThSession *session,
                        ThError *error) {
    (void)self, (void)predict_options, (void)error;
    uint8_t pixels[2 * 4 * 6 * 3];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(7 * i);
    ThArray image = {pixels, TH_U8, TH_SHAPE(1, 4, 6, 3)};
    ThArray clip = {pixels, TH_U8, TH_SHAPE(2, 4, 6, 3)};
    th_log_picture(session, "samples/image", "a \"<b>\"\n=caption, größe", &image, 0);
    th_log_picture(session, "samples/../a clip?", "", &clip, 4);
    th_log_text(session, "samples/text", "NaN \\u0000NaN \"Infinity\"");
    return TH_OK;
}

TH_MODEL_PLUGIN("exhibit", char, options, .forward = forward, .preview = preview)
