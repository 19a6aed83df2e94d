/* The sum over all paths of a trellis, which alignment losses are made of. */
#include "graph/ops/ops.h"

enum { ARCS, LENGTHS, ENDS, TRELLIS_INPUTS };

static ThStatus infer_trellis(const ThNode *node, ThType *outputs, ThError *error) {
    const ThTensor *in = node->inputs;
    ThShape arcs = th_shape(in[ARCS]);
    if (arcs.rank != 4 || th_shape_span(&arcs, 1, 4) == 0)
        return th_refuse(error, "%s is not [batch, steps, states, moves], with one or more of each",
                         SHAPE_OF(in[ARCS]));
    for (int64_t i = LENGTHS; i <= ENDS; i++)
        if (th_dtype(in[i]) != TH_I32 || !has_shape(in[i], TH_SHAPE(arcs.dims[0])))
            return th_refuse(error, "lengths and ends must be int32 [%lld], not %s %s",
                             (long long)arcs.dims[0], th_dtype_name(th_dtype(in[i])),
                             SHAPE_OF(in[i]));
    outputs[0] = (ThType){th_dtype(in[ARCS]), TH_SHAPE(arcs.dims[0])};
    outputs[1] = type_of(in[ARCS]);
    return TH_OK;
}

/* Moves x [batch, states, 1] by so many states, which may be negative. */
static ThTensor shifted(ThTensor x, int64_t by, double filler) {
    int64_t states = th_dim(x, 1), gap = by < 0 ? -by : by;
    ThTensor fill = th_broadcast(th_like(x, filler), TH_SHAPE(th_dim(x, 0), gap, 1));
    return by < 0 ? th_slice(th_concat(1, TH_TENSORS(x, fill)), 1, gap, states)
                  : th_slice(th_concat(1, TH_TENSORS(fill, x)), 1, 0, states);
}

typedef struct Split {
    ThTensor to_end; /* [batch, states, 1]: the logarithm of the sum of the paths from each state */
    ThTensor shares; /* [batch, states, moves]: how that sum divides among its arcs */
} Split;

static Split split(ThTensor arcs, ThTensor later) {
    ThTensor ways = later;
    for (int64_t move = 1; move < th_dim(arcs, 2); move++)
        ways = th_concat(2, TH_TENSORS(ways, shifted(later, -move, -INFINITY)));
    ways = th_add(ways, arcs);
    ThTensor top = th_stop_gradient(th_reduce(TH_OP_MAX, ways, 2, 1));
    ThTensor is_dead = th_equal(top, th_like(top, -INFINITY));
    ThTensor weights = th_exp(th_sub(ways, th_select(is_dead, th_like(top, 0), top)));
    ThTensor sum = th_select(is_dead, th_like(top, 1), th_reduce(TH_OP_SUM, weights, 2, 1));
    return (Split){th_add(top, th_log(sum)), th_stop_gradient(th_div(weights, sum))};
}

/* The chance of being in each state, after a step that uses its arcs so often. */
static ThTensor arrivals(ThTensor uses) {
    ThTensor sum = th_slice(uses, 2, 0, 1);
    for (int64_t move = 1; move < th_dim(uses, 2); move++)
        sum = th_add(sum, shifted(th_slice(uses, 2, move, 1), move, 0));
    return sum;
}

static void define_trellis(const ThNode *node, ThTensor *outputs) {
    ThTensor arcs = node->inputs[ARCS], zero = th_like(arcs, 0);
    int64_t steps = th_dim(arcs, 1);
    ThShape each = TH_SHAPE(th_dim(arcs, 0), 1, 1);
    ThTensor lengths = th_reshape(node->inputs[LENGTHS], each);
    ThTensor state = th_unsqueeze(th_arange(node->scope, th_dim(arcs, 2)), 1);
    ThTensor *uses = TH_SCRATCH(node->scope, ThTensor, steps);
    if (!uses)
        return;
    ThTensor is_end = th_equal(state, th_reshape(node->inputs[ENDS], each));
    ThTensor to_end = th_select(is_end, zero, th_like(arcs, -INFINITY));
    for (int64_t step = steps - 1; step >= 0; step--) {
        ThTensor is_taken = th_less(th_like(lengths, (double)step), lengths);
        Split here = split(th_at(arcs, 1, step), to_end);
        to_end = th_select(is_taken, here.to_end, to_end);
        uses[step] = th_select(is_taken, here.shares, zero);
    }
    ThTensor chance = th_equal(state, th_like(state, 0));
    for (int64_t step = 0; step < steps; step++) {
        uses[step] = th_mul(uses[step], chance);
        chance = arrivals(uses[step]);
    }
    outputs[0] = th_reshape(th_slice(to_end, 1, 0, 1), TH_SHAPE(each.dims[0]));
    outputs[1] = th_reshape(th_concat(1, uses, steps), th_shape(arcs));
}

static void trellis_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThShape each = TH_SHAPE(th_count(of_outputs[0]), 1, 1, 1);
    of_inputs[ARCS] = th_mul(node->outputs[1], th_reshape(of_outputs[0], each));
}

const BuiltinOp trellis_ops[] = {
    {TH_OP_TRELLIS, OP("trellis", infer_trellis, define_trellis, trellis_gradient), TRELLIS_INPUTS,
     .promoted = INPUT(ARCS), .is_real = true},
    {0},
};
