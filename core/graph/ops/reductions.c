/* Sums and maxima over neighbouring axes. */
#include "graph/ops/ops.h"

static ThStatus infer_sum(const ThNode *node, ThType *outputs, ThError *error) {
    const ThAttributes *a = &node->attributes;
    outputs[0] = type_of(node->inputs[0]);
    if (a->count < 1 || a->count > outputs[0].shape.rank - a->axis)
        return th_refuse(error, "%s has no %lld axes from axis %lld on", SHAPE_OF(node->inputs[0]),
                         (long long)a->count, (long long)a->axis);
    for (int64_t axis = a->axis; axis < a->axis + a->count; axis++)
        outputs[0].shape.dims[axis] = 1;
    if (!th_dtype_is_float(outputs[0].dtype))
        outputs[0].dtype = TH_I64;
    return TH_OK;
}

static void sum_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    of_inputs[0] = th_broadcast(of_outputs[0], th_shape(node->inputs[0]));
}

static ThStatus infer_max(const ThNode *node, ThType *outputs, ThError *error) {
    TH_TRY(infer_sum(node, outputs, error));
    ThShape shape = th_shape(node->inputs[0]);
    int64_t axis = node->attributes.axis;
    if (th_shape_span(&shape, axis, axis + node->attributes.count) == 0)
        return th_refuse(error, "%s has no values to choose from", th_shape_text(&shape).text);
    outputs[0].dtype = th_dtype(node->inputs[0]);
    return TH_OK;
}

/* Ties share it equally. */
static void max_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor g = of_outputs[0];
    ThTensor is_top = th_cast(th_equal(node->inputs[0], node->outputs[0]), th_dtype(g));
    ThTensor ties = th_reduce(TH_OP_SUM, is_top, node->attributes.axis, node->attributes.count);
    of_inputs[0] = th_mul(is_top, th_div(g, ties));
}

static ThStatus infer_argmax(const ThNode *node, ThType *outputs, ThError *error) {
    TH_TRY(infer_max(node, outputs, error));
    outputs[0].dtype = TH_I64;
    return TH_OK;
}

static ThStatus infer_sum_squares(const ThNode *node, ThType *outputs, ThError *error) {
    (void)node;
    (void)error;
    outputs[0] = (ThType){TH_F64, TH_SCALAR_SHAPE};
    return TH_OK;
}

static void define_sum_squares(const ThNode *node, ThTensor *outputs) {
    outputs[0] = th_sum_all(th_square(th_cast(node->inputs[0], TH_F64)));
}

static void sum_squares_gradient(const ThNode *node, const ThTensor *of_outputs,
                                 ThTensor *of_inputs) {
    ThTensor x = node->inputs[0];
    of_inputs[0] = th_mul(x, th_cast(th_scale(of_outputs[0], 2), th_dtype(x)));
}

const BuiltinOp reduction_ops[] = {
    {TH_OP_SUM, OP("sum", infer_sum, .gradient = sum_gradient), 1, .has_axis = true},
    {TH_OP_MAX, OP("max", infer_max, .gradient = max_gradient), 1, .has_axis = true},
    {TH_OP_ARGMAX, OP("argmax", infer_argmax), 1, .has_axis = true},
    {TH_OP_SUM_SQUARES,
     OP("sum_squares", infer_sum_squares, define_sum_squares, sum_squares_gradient), 1,
     .promoted = ALL_INPUTS, .is_real = true},
    {0},
};
