// The SDK's macros, as C++ takes them.
#include <trainhost/model.h>
#include <trainhost/nn.h>

namespace {

struct Net {
    int64_t width;
};

const ThOption options[] = {
    TH_INT(Net, width, 4, "Channels", .range = TH_POSITIVE),
};

void inputs(const void *, ThInputList *list) {
    th_declare_input(list, {.name = "picture", .dtype = TH_F32, .example = TH_SHAPE(2, 6, 6, 3)});
}

void forward(const void *self, ThScope s) {
    const auto &net = *static_cast<const Net *>(self);
    ThTensor x =
        th_conv(th_scope(s, "conv"), th_input(s, "picture"), net.width, TH_SHAPE(3, 3), {});
    x = th_concat(-1, TH_TENSORS(th_gelu(x), th_param(s, "extra", th_shape(x), TH_NORMAL(1))));
    th_mean_loss(s, th_square(th_avg_pool(x, TH_SHAPE(2, 2), {})));
}

} // namespace

TH_MODEL_PLUGIN("model", Net, options, .forward = forward, .inputs = inputs)
