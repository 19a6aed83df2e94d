/* A model whose training can be worked out by hand. Its loss is the mean of weight . x + bias, from
 * weight [1, 1] and bias 1, so the gradients are the mean of x, and 1. */
#include <trainhost/model.h>
#include <trainhost/nn.h>

typedef struct Line {
    bool side, buffers, root, metric;
    const char *inner;
} Line;

static const ThOption options[] = {
    TH_FLAG(Line, side, false, "Adds a term with its own weight for batches that start above 0"),
    TH_FLAG(Line, buffers, false, "Keeps a count of passes and a decayed sum of x"),
    TH_FLAG(Line, root, false, "Takes the square root of the result, in a module of its own"),
    TH_FLAG(Line, metric, false, "Reports the mean logarithm of the first x"),
    TH_PATH(Line, inner, NULL, "Weights of another line, whose result scales x"),
};

static void keep_buffers(ThScope s, ThTensor x) {
    ThTensor passes = th_buffer(s, "passes", TH_I64, TH_SCALAR_SHAPE, TH_ZEROS);
    th_update(passes, 1, th_scalar(s, 1));
    th_update(th_buffer(s, "decayed", TH_F32, TH_SHAPE(2), TH_ZEROS), 0.5, th_mean(x, 0));
    th_metric(s, "passes_seen", th_scalar(s, th_value(passes, 0)), 1);
}

static void forward(const void *self, ThScope s) {
    const Line *line = self;
    ThTensor x = th_input(s, "x");
    if (line->side && (th_declaring(s) || th_value(x, 0) > 0))
        th_loss_term(s, "side", th_param(s, "side.weight", TH_SHAPE(1, 1), TH_CONSTANT(1)), 1, 0.5);
    if (line->buffers)
        keep_buffers(s, x);
    if (line->inner) {
        ThSubmodel inner = {.plugin = "line",
                            .weights = line->inner,
                            .inputs = &(ThNamedTensor){"x", x},
                            .input_count = 1};
        x = th_mul(x, th_input(th_submodel(th_scope(s, "inner"), inner), "y"));
    }
    ThScope layer = th_scope(s, "layer");
    ThTensor weight = th_param(layer, "weight", TH_SHAPE(1, 2), TH_CONSTANT(1));
    ThTensor y =
        th_trace(layer, th_affine(x, weight, th_param(layer, "bias", TH_SHAPE(1), TH_CONSTANT(1))));
    if (line->root)
        y = th_trace(th_scope(s, "root"), th_sqrt(y));
    th_output(s, "y", y);
    th_mean_loss(s, y);
    if (line->metric)
        th_mean_metric(s, "x", th_log(th_at(x, 1, 0)));
    th_metric(s, "training", th_scalar(s, th_training(s)), 1);
}

TH_MODEL_PLUGIN("line", Line, options, .forward = forward)
