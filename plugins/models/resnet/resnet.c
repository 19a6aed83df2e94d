/* The first layers of a bottleneck ResNet, frozen: image features for other models. */
#include <trainhost/model.h>
#include <trainhost/nn.h>
#include <trainhost/weights.h>

enum { ALL_LAYERS = 4, EXPANSION = 4 };

typedef struct Resnet {
    int64_t layers, width;
    ThInts blocks;
} Resnet;

static const ThOption options[] = {
    TH_INT(Resnet, layers, 2, "The features are the output of layer<this>", .range = "[1, 4]"),
    TH_INTS(Resnet, blocks, "[3, 4, 6, 3]", "Blocks in each layer; ResNet-101 has 23 in the third",
            .range = "[1, 1000]", .length = ALL_LAYERS),
    TH_INT(Resnet, width, 64, "Channels of the first convolution", .range = "[1, 4096]"),
};

/* Those of ImageNet, with which the published weights were trained. */
static const double PIXEL_MEANS[] = {0.485, 0.456, 0.406};
static const double PIXEL_DEVIATIONS[] = {0.229, 0.224, 0.225};
static const double NORM_EPSILON = 1e-5;

/* A square convolution and the batch norm after it. */
typedef struct Unit {
    const char *conv, *norm;
    int64_t out;
    int32_t taps, stride;
} Unit;

/* With fixed statistics the norm folds into the filters, and costs no pass over the pixels. */
static ThTensor conv_and_norm(ThScope s, ThTensor x, Unit unit) {
    ThTensor weight = th_param(th_scope(s, unit.conv), "weight",
                               TH_SHAPE(unit.out, th_dim(x, -1), unit.taps, unit.taps),
                               TH_NORMAL(sqrt(2 / (double)unit.out) / unit.taps));
    ThChannelMap norm =
        th_batch_norm_map(th_batch_norm_state(th_scope(s, unit.norm), unit.out), NORM_EPSILON);
    weight = th_mul(weight, th_reshape(norm.scale, TH_SHAPE(unit.out, 1, 1, 1)));
    int32_t pad = unit.taps / 2;
    ThWindow window = {
        .stride = {unit.stride, unit.stride}, .before = {pad, pad}, .after = {pad, pad}};
    return th_convolve(x, weight, norm.shift, window);
}

/* One pass, where th_relu makes two for the sake of its gradient at exactly 0. */
static ThTensor rectify(ThTensor x) {
    return th_maximum(x, th_like(x, 0));
}

static ThTensor bottleneck(ThScope s, ThTensor x, int64_t width, int32_t stride) {
    int64_t out = EXPANSION * width;
    ThTensor h = rectify(conv_and_norm(s, x, (Unit){"conv1", "bn1", width, 1, 1}));
    h = rectify(conv_and_norm(s, h, (Unit){"conv2", "bn2", width, 3, stride}));
    h = conv_and_norm(s, h, (Unit){"conv3", "bn3", out, 1, 1});
    if (th_dim(x, -1) != out)
        x = conv_and_norm(th_scope(s, "downsample"), x, (Unit){"0", "1", out, 1, stride});
    return rectify(th_add(x, h));
}

static ThTensor normalised_pixels(ThScope s) {
    ThTensor x = th_input(s, "image");
    ThShape shape = th_shape(x);
    th_require(s, shape.rank == 4 && shape.dims[3] == 3,
               "\"image\" must be [batch, height, width, 3], but is %s",
               th_shape_text(&shape).text);
    if (th_dtype(x) == TH_U8)
        x = th_scale(x, 1 / 255.0);
    return th_div(th_sub(x, th_reals(s, TH_SHAPE(3), PIXEL_MEANS)),
                  th_reals(s, TH_SHAPE(3), PIXEL_DEVIATIONS));
}

static void forward(const void *self, ThScope s) {
    const Resnet *net = self;
    ThTensor x = conv_and_norm(s, normalised_pixels(s), (Unit){"conv1", "bn1", net->width, 7, 2});
    x = rectify(th_max_pool(x, TH_SHAPE(3, 3), (ThPooling){.stride = {2, 2}, .padding = {1, 1}}));
    for (int layer = 0; layer < net->layers; layer++)
        for (int64_t i = 0; i < net->blocks.items[layer]; i++)
            x = bottleneck(th_block(s, th_name("layer%d", layer + 1).text, i), x,
                           net->width << layer, layer > 0 && i == 0 ? 2 : 1);
    th_output(s, "features", th_permute(x, TH_SHAPE(0, 3, 1, 2)));
}

static void inputs(const void *self, ThInputList *list) {
    (void)self;
    th_declare_input(list,
                     (ThInput){.name = "image",
                               .dtype = TH_U8,
                               .example = TH_SHAPE(1, 224, 224, 3),
                               .help = "RGB [batch, height, width, 3], as bytes or from 0 to 1"});
}

/* A published file has the whole classifier, and counters that only training reads. */
static ThStatus import_weights(const void *self, ThWeights *weights, ThError *error) {
    (void)error;
    const Resnet *net = self;
    th_weights_rename_prefix(weights, "fc.", NULL);
    for (int layer = (int)net->layers + 1; layer <= ALL_LAYERS; layer++)
        th_weights_rename_prefix(weights, th_name("layer%d.", layer).text, NULL);
    for (int64_t i = 0; i < th_weights_count(weights); i++) {
        const char *name = th_weights_name(weights, i);
        if (name && strstr(name, ".num_batches_tracked"))
            th_weights_drop(weights, name);
    }
    return TH_OK;
}

static ThStatus predict(const void *self, const void *settings, ThSession *session,
                        ThError *error) {
    (void)settings;
    if (!session->has_batch)
        return th_refuse(error, "give the pictures as the tensor \"image\", with --batch");
    forward(self, th_begin(session));
    TH_TRY(th_run(session, error));
    return th_keep(session, "features", error);
}

TH_MODEL_PLUGIN("resnet", Resnet, options,
                .summary = "Image features from a frozen ResNet-50, for use inside other models",
                .forward = forward, .inputs = inputs, .import_weights = import_weights,
                .predict = predict)
