/* A model describes a forward pass and its loss, and the host does the rest. This one classifies
 * pictures with residual blocks. nn.h has more layers, and ops.h the ops. */
#include <trainhost/model.h>
#include <trainhost/nn.h>

typedef struct Model {
    int64_t width, depth, classes;
    double dropout;
} Model;

/* The keys of the config's "model" section. */
static const ThOption options[] = {
    TH_INT(Model, width, 64, "Width of the residual stream", .range = TH_POSITIVE),
    TH_INT(Model, depth, 2, "Number of blocks", .range = TH_NON_NEGATIVE),
    TH_INT(Model, classes, 6, "Number of labels", .range = TH_POSITIVE),
    TH_FLOAT(Model, dropout, 0.1, "Share of each block's output dropped", .range = "[0, 1)"),
};

/* What the dataset must give. The examples stand in for it where there is none. */
static void inputs(const void *self, ThInputList *list) {
    (void)self;
    th_declare_input(list, (ThInput){.name = "video",
                                     .dtype = TH_U8,
                                     .example = TH_SHAPE(2, 1, 16, 16, 3),
                                     .help = "[batch, frames, height, width, 3]"});
    th_declare_input(
        list,
        (ThInput){.name = "label", .dtype = TH_I64, .example = TH_SHAPE(2), .help = "[batch]"});
}

/* Scopes name the parameters, as in "blocks.0.mlp.fc1.weight". */
static ThTensor block(const Model *model, ThScope s, ThTensor x) {
    ThTensor h = th_layer_norm(th_scope(s, "norm"), x, 1e-6);
    h = th_mlp(th_scope(s, "mlp"), h, 4 * model->width);
    return th_add(x, th_dropout(s, h, model->dropout));
}

/* This only records, and needs no error checks: the host reports the first mistake. */
static void forward(const void *self, ThScope s) {
    const Model *model = self;
    ThTensor x = th_scale(th_flatten(th_input(s, "video"), 1), 1 / 255.0);
    x = th_linear(th_scope(s, "embed"), x, model->width);
    for (int64_t i = 0; i < model->depth; i++)
        x = block(model, th_block(s, "blocks", i), x);
    ThTensor logits = th_linear(th_scope(s, "head"), x, model->classes);
    ThTensor labels = th_input(s, "label");
    th_mean_loss(s, th_cross_entropy(logits, labels));
    th_mean_metric(s, "accuracy", th_equal(th_argmax(logits, -1), labels));
}

TH_MODEL_PLUGIN("starter", Model, options, .summary = "A residual classifier", .inputs = inputs,
                .forward = forward)
