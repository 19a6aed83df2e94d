/* A classifier whose activation is an op of its own. */
#include <trainhost/model.h>
#include <trainhost/nn.h>

#include "snake.h"

typedef struct Net {
    int64_t width, classes;
} Net;

static const ThOption options[] = {
    TH_INT(Net, width, 64, "Width of the hidden layer", .range = TH_POSITIVE),
    TH_INT(Net, classes, 6, "Number of labels", .range = TH_POSITIVE),
};

static void forward(const void *self, ThScope s) {
    const Net *net = self;
    ThTensor x = th_scale(th_flatten(th_input(s, "video"), 1), 1 / 255.0);
    x = th_linear(th_scope(s, "hidden"), x, net->width);
    ThTensor a = th_param(s, "frequencies", TH_SHAPE(net->width), TH_CONSTANT(1));
    x = th_custom(&snake_op, TH_TENSORS(x, a));
    ThTensor logits = th_linear(th_scope(s, "head"), x, net->classes);
    th_mean_loss(s, th_cross_entropy(logits, th_input(s, "label")));
}

TH_MODEL_PLUGIN("snake", Net, options, .summary = "A classifier with a custom op",
                .forward = forward)
