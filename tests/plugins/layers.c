/* One layer of nn.h on a parameter "x", so that the gradient of its input shows too. */
#include <trainhost/model.h>
#include <trainhost/nn.h>

enum { CONV, TRANSPOSED, BATCH, GROUP, INSTANCE, MAX, AVERAGE, ADAPTIVE, INTERPOLATE, PAD, BINARY };

typedef struct Layers {
    int64_t layer, channels, groups, mode;
    ThInts shape, size, stride, padding, dilation, output_padding;
    bool ceil_mode, excludes_padding;
} Layers;

static const ThOption options[] = {
    TH_CHOICE(Layers, layer, "conv", "Which",
              .range = "conv|transposed|batch|group|instance|max|average|adaptive|interpolate|pad|"
                       "binary"),
    TH_INTS(Layers, shape, "[3, 5, 4, 6]", "Of x"),
    TH_INTS(Layers, size, "[2, 2]", "Of the window, or of the result"),
    TH_INTS(Layers, stride, "[]", "As in PyTorch"),
    TH_INTS(Layers, padding, "[]", "As in PyTorch"),
    TH_INTS(Layers, dilation, "[]", "As in PyTorch"),
    TH_INTS(Layers, output_padding, "[]", "As in PyTorch"),
    TH_INT(Layers, channels, 4, "Of a convolution's result"),
    TH_INT(Layers, groups, 1, "As in PyTorch"),
    TH_INT(Layers, mode, 0, "A ThInterpolation or ThEdges"),
    TH_FLAG(Layers, ceil_mode, false, "As in PyTorch"),
    TH_FLAG(Layers, excludes_padding, false, "From a mean"),
};

static ThShape shape_of(ThInts list) {
    ThShape shape = {list.count, {0}};
    for (int64_t i = 0; i < list.count; i++)
        shape.dims[i] = list.items[i];
    return shape;
}

#define FOR_SPACE(list)                                                                            \
    {                                                                                              \
        (int32_t) shape_of(list).dims[0], (int32_t)shape_of(list).dims[1],                         \
            (int32_t)shape_of(list).dims[2]                                                        \
    }

static ThTensor apply(const Layers *m, ThScope s, ThTensor x) {
    ThShape size = shape_of(m->size);
    ThWindow window = {FOR_SPACE(m->stride), FOR_SPACE(m->dilation), FOR_SPACE(m->padding),
                       FOR_SPACE(m->padding), (int32_t)m->groups};
    ThPooling pooling = {FOR_SPACE(m->stride), FOR_SPACE(m->padding), FOR_SPACE(m->dilation),
                         m->ceil_mode, m->excludes_padding};
    switch (m->layer) {
    case CONV: return th_conv_without_bias(s, x, m->channels, size, window);
    case TRANSPOSED:
        return th_conv_transposed(s, x, m->channels, size, window, shape_of(m->output_padding));
    case BATCH: return th_batch_norm(s, x);
    case GROUP: return th_group_norm(s, x, m->groups, 1e-5);
    case INSTANCE: return th_instance_norm(s, x, 1e-5);
    case MAX: return th_max_pool(x, size, pooling);
    case AVERAGE: return th_avg_pool(x, size, pooling);
    case ADAPTIVE: return th_adaptive_avg_pool(x, size);
    case INTERPOLATE: return th_interpolate(x, size, (ThInterpolation)m->mode);
    case PAD: return th_pad_edges(x, 1, size.dims[0], size.dims[1], (ThEdges)m->mode);
    default: return th_binary_cross_entropy(th_leaky_relu(x, 0.2), th_like(x, 0.3));
    }
}

/* "weighting" makes the gradient differ from one element of the result to the next. */
static void forward(const void *self, ThScope s) {
    const Layers *m = self;
    ThTensor x = th_param(s, "x", shape_of(m->shape), TH_NORMAL(1));
    ThTensor y = apply(m, th_scope(s, "layer"), x);
    ThTensor weighting = th_uniform(s, "weighting", th_shape(y));
    th_mean_loss(s, th_square(th_add(y, weighting)));
}

TH_MODEL_PLUGIN("layers", Layers, options, .forward = forward)
