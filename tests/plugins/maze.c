/* A model that takes another way through its blocks in each micro-batch, with another number of
 * rows: it skips blocks, repeats them and takes them out of order. */
#include <trainhost/custom_op.h>
#include <trainhost/model.h>
#include <trainhost/nn.h>

enum { BLOCKS = 5, WIDTH = 6 };

typedef struct Maze {
    bool blocks, straight;
} Maze;

static const ThOption options[] = {
    TH_FLAG(Maze, blocks, true, "Marks its blocks as such"),
    TH_FLAG(Maze, straight, false, "Takes each block once and in order, with one row"),
};

static void halve_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    (void)node;
    of_inputs[0] = th_scale(of_outputs[0], 0.5);
}

static const ThOp halve = TH_GRADIENT_HOOK("halve", halve_gradient);

static ThScope block_scope(const Maze *maze, ThScope s, const char *name, int64_t index) {
    return maze->blocks ? th_block(s, name, index)
                        : th_scope(th_scope(s, name), (char[]){(char)('0' + index), '\0'});
}

static ThTensor tied(ThScope s, ThTensor x) {
    return th_tanh(th_linear(th_scope(s, "tied"), x, WIDTH));
}

static ThTensor odd_parameters(ThScope s, ThTensor x) {
    ThVariable wide = {sizeof wide, TH_PARAMETER, TH_F64, TH_SHAPE(WIDTH), TH_CONSTANT(1)};
    x = th_cast(th_mul(x, s.graph->api->variable(s, "wide", &wide)), TH_F32);
    x = th_mul(x, th_param(s, "scalar", TH_SCALAR_SHAPE, TH_CONSTANT(1)));
    return th_add(x, th_sum_all(th_param(s, "empty", TH_SHAPE(0, 3), TH_ZEROS)));
}

static ThTensor sometimes(ThScope s, ThTensor x) {
    th_when(th_coin(s, "coin", 0.5));
    ThTensor y = th_custom(&halve, TH_TENSORS(th_linear(th_scope(s, "rare"), x, WIDTH)));
    th_update(th_buffer(s, "mean", TH_F32, TH_SHAPE(WIDTH), TH_ZEROS), 0.5, th_mean(y, 0));
    return th_otherwise(th_add(x, y), x);
}

/* With one row, the gradient of a shift is the very tensor that flows on to the block before. */
static ThTensor block(const Maze *maze, ThScope root, int64_t index, ThTensor x) {
    ThScope s = block_scope(maze, root, "blocks", index);
    x = th_add(x, th_param(s, "shift", TH_SHAPE(1, WIDTH), TH_NORMAL(0.1)));
    x = th_add(x, th_tanh(th_linear(th_scope(s, "layer"), x, WIDTH)));
    switch (index) {
    case 0: return tied(s, x);
    case 1: return odd_parameters(s, x);
    case 2: return sometimes(s, x);
    case 3: return tied(block_scope(maze, root, "blocks", 0), x);
    default:
        x = th_tanh(th_linear(block_scope(maze, s, "inner", 0), x, WIDTH));
        return th_layer_norm(th_scope(s, "norm"), x, 1e-3);
    }
}

static void forward(const void *self, ThScope s) {
    const Maze *maze = self;
    ThTensor way = th_uniform(s, "way", TH_SHAPE(BLOCKS + 3));
    bool is_straight = maze->straight || th_declaring(s);
    int64_t turns = is_straight ? BLOCKS : (int64_t)(th_value(way, BLOCKS) * (BLOCKS + 1));
    /* It declares the fewest rows, so that the arena has to grow. */
    int64_t rows = is_straight ? 1 : 1 + (int64_t)(th_value(way, BLOCKS + 1) * 3);
    ThTensor x = th_mul(th_normal(s, "x", TH_SHAPE(rows, WIDTH)), th_mean_all(th_input(s, "x")));
    ThTensor y = th_linear(th_scope(s, "first"), x, WIDTH);
    for (int64_t i = 0; i < turns; i++)
        y = block(maze, s, is_straight ? i : (int64_t)(th_value(way, i) * BLOCKS), y);
    ThTensor journey = th_training_buffer(s, "journey", TH_F32, TH_SCALAR_SHAPE, TH_ZEROS);
    th_update(journey, 1, th_scalar(s, (double)turns));
    th_metric(s, "journey", journey, 1);
    bool counts = is_straight || th_value(way, BLOCKS + 2) > 0.1;
    ThTensor misses = th_sub(th_linear(th_scope(s, "last"), y, WIDTH), x);
    th_loss_term(s, "loss", th_sum_all(th_square(misses)), counts ? (double)(rows * WIDTH) : 0, 1);
}

TH_MODEL_PLUGIN("maze", Maze, options, .forward = forward)
