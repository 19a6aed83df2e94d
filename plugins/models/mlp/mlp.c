/* The smallest model, and the one to copy for a new plugin: a classifier over any one field. */
#include <trainhost/model.h>
#include <trainhost/nn.h>

typedef struct Mlp {
    const char *input;
    int64_t width, depth, classes;
    double dropout;
} Mlp;

static const ThOption options[] = {
    TH_STRING(Mlp, input, "video", "The field to classify; bytes are scaled to [0, 1]"),
    TH_INT(Mlp, width, 64, "Width of the hidden layers", .range = "[1, 1e6]"),
    TH_INT(Mlp, depth, 2, "Number of hidden layers", .range = "[0, 1000]"),
    TH_INT(Mlp, classes, TH_UNSET, "Number of labels; by default as the dataset says",
           .range = "[1, 1e7]"),
    TH_FLOAT(Mlp, dropout, 0, "Share of hidden values dropped in training", .range = "[0, 1)"),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Mlp *mlp = self;
    if (mlp->classes == TH_UNSET_INT)
        mlp->classes = (int64_t)th_fact_number(host, "classes", 0);
    return mlp->classes > 0 ? TH_OK
                            : th_refuse(error, "set classes: the dataset does not tell them");
}

static ThTensor logits(const Mlp *mlp, ThScope s) {
    ThTensor x = th_flatten(th_input(s, mlp->input), 1);
    if (th_dtype(x) == TH_U8)
        x = th_scale(x, 1 / 255.0);
    for (int64_t i = 0; i < mlp->depth; i++) {
        ThScope layer = th_block(s, "layers", i);
        x = th_dropout(layer, th_gelu(th_linear(layer, x, mlp->width)), mlp->dropout);
    }
    return th_linear(th_scope(s, "head"), x, mlp->classes);
}

static void forward(const void *self, ThScope s) {
    ThTensor scores = logits(self, s), labels = th_input(s, "label");
    th_mean_loss(s, th_cross_entropy(scores, labels));
    th_mean_metric(s, "accuracy", th_equal(th_argmax(scores, -1), labels));
}

static ThStatus predict(const void *self, const void *settings, ThSession *session,
                        ThError *error) {
    (void)settings;
    if (!session->has_batch)
        return th_refuse(error, "give the inputs as tensors, with --batch");
    ThScope s = th_begin(session);
    th_output(s, "probabilities", th_softmax(logits(self, s)));
    TH_TRY(th_run(session, error));
    return th_keep(session, "probabilities", error);
}

TH_MODEL_PLUGIN("mlp", Mlp, options, .summary = "A small classifier: the worked example",
                .start = start, .forward = forward, .predict = predict)
