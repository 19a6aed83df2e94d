/* Matrix products. */
#include "graph/ops/ops.h"

static ThStatus infer_matmul(const ThNode *node, ThType *outputs, ThError *error) {
    ThShape a = th_shape(node->inputs[0]), b = th_shape(node->inputs[1]);
    bool fits = a.rank >= 2 && b.rank >= 2 && a.dims[a.rank - 1] == b.dims[b.rank - 2];
    if (fits) { /* [..., m, 1] and [..., 1, n] broadcast to the result */
        a.dims[a.rank - 1] = b.dims[b.rank - 2] = 1;
        fits = shape_broadcast(&a, b);
    }
    if (!fits)
        return th_refuse(error, "%s cannot be multiplied by %s", SHAPE_OF(node->inputs[0]),
                         SHAPE_OF(node->inputs[1]));
    outputs[0] = (ThType){th_dtype(node->inputs[0]), a};
    return TH_OK;
}

static ThShape matmul_input_shape(const ThNode *node, int64_t index, ThShape output) {
    output.dims[output.rank - 1 - index] = th_dim(node->inputs[0], -1);
    return output;
}

static void matmul_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor a = th_transpose(node->inputs[0], -1, -2), b = th_transpose(node->inputs[1], -1, -2);
    of_inputs[0] = th_op(TH_OP_MATMUL, TH_TENSORS(of_outputs[0], b), node->attributes);
    of_inputs[1] = th_op(TH_OP_MATMUL, TH_TENSORS(a, of_outputs[0]), node->attributes);
}

static ThStatus infer_linear(const ThNode *node, ThType *outputs, ThError *error) {
    ThTensor x = node->inputs[0], weight = node->inputs[1], bias = node->inputs[2];
    if (th_rank(x) < 1 || th_rank(weight) != 2 || th_dim(x, -1) != th_dim(weight, 1))
        return th_refuse(error, "input %s does not fit weight %s", SHAPE_OF(x), SHAPE_OF(weight));
    if (th_present(bias) && !has_shape(bias, TH_SHAPE(th_dim(weight, 0))))
        return th_refuse(error, "bias %s does not fit weight %s", SHAPE_OF(bias), SHAPE_OF(weight));
    outputs[0] = type_of(x);
    outputs[0].shape.dims[th_rank(x) - 1] = th_dim(weight, 0);
    return TH_OK;
}

static ThTensor as_rows(ThTensor x) {
    ThShape shape = th_shape(x);
    return th_reshape(x, TH_SHAPE(th_shape_span(&shape, 0, shape.rank - 1), th_dim(x, -1)));
}

static ThTensor rows_like(ThTensor rows, ThTensor x) {
    ThShape shape = th_shape(x);
    shape.dims[th_max_int(shape.rank - 1, 0)] = th_dim(rows, 1);
    return th_reshape(rows, shape);
}

static void define_linear(const ThNode *node, ThTensor *outputs) {
    ThTensor x = node->inputs[0], weight = node->inputs[1], bias = node->inputs[2];
    ThTensor y = th_matmul(as_rows(x), th_transpose(weight, 0, 1));
    outputs[0] = rows_like(th_present(bias) ? th_add(y, bias) : y, x);
}

static void linear_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor x = node->inputs[0], g = as_rows(of_outputs[0]);
    of_inputs[2] = g;
    of_inputs[1] = th_matmul(th_transpose(g, 0, 1), as_rows(x));
    of_inputs[0] = rows_like(th_matmul(g, node->inputs[1]), x);
}

const BuiltinOp product_ops[] = {
    {TH_OP_MATMUL, OP("matmul", infer_matmul, .gradient = matmul_gradient), 2,
     .promoted = ALL_INPUTS, .is_real = true, .input_shape = matmul_input_shape},
    {TH_OP_LINEAR, OP("linear", infer_linear, define_linear, linear_gradient), 3,
     .optional = INPUT(2), .promoted = ALL_INPUTS, .is_real = true},
    {0},
};
