/* A model that uses its weights in every way that an adapter can follow, and in one that it cannot.
 * Its input is a draw, scaled by the batch's "x". */
#include <trainhost/model.h>
#include <trainhost/nn.h>

enum { ROWS = 3 };

typedef struct Loom {
    int64_t width, depth;
} Loom;

static const ThOption options[] = {
    TH_INT(Loom, width, 6, "An even number"),
    TH_INT(Loom, depth, 2, "Number of blocks"),
};

static ThTensor weight(ThScope s, const char *module, ThShape shape) {
    double deviation = 1 / sqrt((double)th_shape_span(&shape, 1, shape.rank));
    return th_param(th_scope(s, module), "weight", shape, TH_NORMAL(deviation));
}

static ThTensor joined(ThScope s, ThTensor x, int64_t width) {
    ThTensor top = weight(s, "top", TH_SHAPE(2, width));
    ThTensor left = weight(s, "left", TH_SHAPE(width - 2, 1));
    ThTensor right = weight(s, "right", TH_SHAPE(width - 2, width - 1));
    ThTensor bottom = th_concat(-1, TH_TENSORS(left, right));
    return th_affine(x, th_concat(0, TH_TENSORS(top, bottom)), TH_NONE);
}

static ThTensor turned(ThScope s, ThTensor x, int64_t width) {
    ThTensor cube = weight(s, "cube", TH_SHAPE(width, 2, width / 2));
    x = th_affine(x, th_flatten(th_transpose(cube, 1, 2), 1), TH_NONE);
    x = th_matmul(x, th_transpose(weight(s, "turned", TH_SHAPE(width, width)), 0, 1));
    x = th_matmul(th_tanh(x), weight(s, "input_first", TH_SHAPE(width, width)));
    ThTensor scaled = th_scale(weight(s, "scaled", TH_SHAPE(width, width)), 0.7);
    return th_transpose(th_matmul(scaled, th_transpose(x, 1, 2)), 1, 2);
}

static ThTensor cut(ThScope s, ThTensor x, int64_t width) {
    ThTensor whole = weight(s, "cut", TH_SHAPE(2 * width, width + 1));
    ThTensor columns = th_slice(whole, 1, 1, width);
    return th_mul(th_affine(x, th_chunk(columns, 0, 2, 0), TH_NONE),
                  th_tanh(th_affine(x, th_chunk(columns, 0, 2, 1), TH_NONE)));
}

static ThTensor block(ThScope s, ThTensor x, int64_t width) {
    ThTensor h = th_tanh(joined(s, th_layer_norm(th_scope(s, "norm"), x, 1e-3), width));
    h = cut(s, turned(s, h, width), width);
    th_when(th_flag(s, true));
    h = th_otherwise(th_linear(th_scope(s, "twice"), h, width), h);
    return th_add(x, th_linear(th_scope(s, "twice"), th_tanh(h), width));
}

static void forward(const void *self, ThScope s) {
    const Loom *loom = self;
    ThTensor table = weight(s, "tied", TH_SHAPE(ROWS, loom->width));
    ThTensor x =
        th_mul(th_normal(s, "x", TH_SHAPE(2, ROWS, loom->width)), th_mean_all(th_input(s, "x")));
    x = th_add(x, table);
    for (int64_t i = 0; i < loom->depth; i++)
        x = block(th_block(s, "blocks", i), x, loom->width);
    ThTensor mean = th_buffer(s, "mean", TH_F32, TH_SCALAR_SHAPE, TH_ZEROS);
    th_update(mean, 0.5, th_scale(th_mean_all(x), 0.5));
    x = th_mul(th_sub(x, mean), th_buffer(s, "gain", TH_F32, TH_SCALAR_SHAPE, TH_CONSTANT(0.5)));
    th_mean_loss(s, th_square(th_offset(th_affine(x, table, TH_NONE), -1)));
}

TH_MODEL_PLUGIN("loom", Loom, options, .forward = forward)
