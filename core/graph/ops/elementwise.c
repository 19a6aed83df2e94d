/* The elementwise primitives. scalar.h says what each computes. */
#include <trainhost/random.h>

#include "graph/ops/ops.h"

static ThStatus infer_elementwise(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[0] = type_of(node->inputs[node->input_count - 1]);
    for (int64_t i = node->input_count - 2; i >= 0; i--) {
        ThShape others = outputs[0].shape;
        if (!shape_broadcast(&outputs[0].shape, th_shape(node->inputs[i])))
            return th_refuse(error, "%s and %s do not broadcast", SHAPE_OF(node->inputs[i]),
                             th_shape_text(&others).text);
    }
    return TH_OK;
}

static ThStatus infer_comparison(const ThNode *node, ThType *outputs, ThError *error) {
    TH_TRY(infer_elementwise(node, outputs, error));
    outputs[0].dtype = TH_BOOL;
    return TH_OK;
}

static ThStatus infer_cast(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[0] = (ThType){node->attributes.dtype, th_shape(node->inputs[0])};
    if (outputs[0].dtype < TH_BOOL || outputs[0].dtype > TH_F64)
        return th_refuse(error, "graphs do not compute in %s", th_dtype_name(outputs[0].dtype));
    return TH_OK;
}

static ThStatus infer_round(const ThNode *node, ThType *outputs, ThError *error) {
    if (node->attributes.dtype != TH_BF16 && node->attributes.dtype != TH_F16)
        return th_refuse(error, "%s is not a 16-bit float", th_dtype_name(node->attributes.dtype));
    return infer_like_input(node, outputs, error);
}

static ThShape output_shape(const ThNode *node, int64_t index, ThShape output) {
    (void)node;
    (void)index;
    return output;
}

/* Defines NAME_gradient from expressions in the inputs a and b, the output y and its gradient g. */
#define GRADIENT(name, of_a, of_b)                                                                 \
    static void name##_gradient(const ThNode *node, const ThTensor *of_outputs,                    \
                                ThTensor *of_inputs) {                                             \
        ThTensor a = node->inputs[0], b = node->inputs[node->input_count - 1];                     \
        ThTensor y = node->outputs[0], g = of_outputs[0];                                          \
        (void)y;                                                                                   \
        if (th_needs_gradient(a))                                                                  \
            of_inputs[0] = (of_a);                                                                 \
        if (node->input_count > 1 && th_needs_gradient(b))                                         \
            of_inputs[1] = (of_b);                                                                 \
    }

static ThTensor one_minus(ThTensor x) {
    return th_sub(th_like(x, 1), x);
}

static ThTensor zero_where_zero(ThTensor x, ThTensor otherwise) {
    return th_select(th_equal(x, th_like(x, 0)), th_like(otherwise, 0), otherwise);
}

/* All of g where `low` is below `high`, and half of it at a tie. */
static ThTensor share_if_less(ThTensor low, ThTensor high, ThTensor g) {
    return th_select(th_less(low, high), g,
                     th_select(th_equal(low, high), th_scale(g, 0.5), th_like(g, 0)));
}

GRADIENT(cast, g, TH_NONE)
GRADIENT(round, th_round_to(g, node->attributes.dtype), TH_NONE)
GRADIENT(neg, th_neg(g), TH_NONE)
GRADIENT(abs, zero_where_zero(a, th_select(th_less(a, th_like(a, 0)), th_neg(g), g)), TH_NONE)
GRADIENT(floor, th_zeros(node->scope, th_dtype(g), th_shape(g)), TH_NONE)
GRADIENT(exp, th_mul(g, y), TH_NONE)
GRADIENT(log, th_div(g, a), TH_NONE)
GRADIENT(log1p, th_div(g, th_offset(a, 1)), TH_NONE)
GRADIENT(sqrt, th_div(g, th_scale(y, 2)), TH_NONE)
GRADIENT(sin, th_mul(g, th_cos(a)), TH_NONE)
GRADIENT(cos, th_neg(th_mul(g, th_sin(a))), TH_NONE)
GRADIENT(tanh, th_mul(g, one_minus(th_square(y))), TH_NONE)
GRADIENT(sigmoid, th_mul(g, th_mul(y, one_minus(y))), TH_NONE)
GRADIENT(erf, th_mul(g, th_scale(th_exp(th_neg(th_square(a))), 2 / sqrt(TH_PI))), TH_NONE)
GRADIENT(add, g, g)
GRADIENT(sub, g, th_neg(g))
GRADIENT(product, th_mul(g, b), th_mul(g, a))
GRADIENT(div, th_div(g, b), th_neg(th_div(th_mul(g, y), b)))
GRADIENT(pow, zero_where_zero(b, th_mul(th_mul(g, b), th_pow(a, th_offset(b, -1)))),
         zero_where_zero(a, th_mul(th_mul(g, y), th_log(a))))
GRADIENT(maximum, share_if_less(b, a, g), share_if_less(a, b, g))
GRADIENT(minimum, share_if_less(a, b, g), share_if_less(b, a, g))

/* The two halves of a square's gradient would each take as much memory as the whole. */
static void mul_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    if (node->inputs[0].id == node->inputs[1].id)
        of_inputs[0] = th_scale(th_mul(of_outputs[0], node->inputs[0]), 2);
    else
        product_gradient(node, of_outputs, of_inputs);
}

static void select_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor g = of_outputs[0], zero = th_like(g, 0);
    of_inputs[1] = th_select(node->inputs[0], g, zero);
    of_inputs[2] = th_select(node->inputs[0], zero, g);
}

#define ELEMENTWISE(code, name, count, real)                                                       \
    {                                                                                              \
        code, OP(#name, infer_elementwise, .gradient = name##_gradient), count,                    \
            .promoted = ALL_INPUTS, .is_real = (real), .input_shape = output_shape                 \
    }
#define COMPARISON(code, name)                                                                     \
    { code, OP(name, infer_comparison), 2, .promoted = ALL_INPUTS, .input_shape = output_shape }

const BuiltinOp elementwise_ops[] = {
    {TH_OP_CAST, OP("cast", infer_cast, .gradient = cast_gradient), 1},
    ELEMENTWISE(TH_OP_NEG, neg, 1, false),
    ELEMENTWISE(TH_OP_ABS, abs, 1, false),
    ELEMENTWISE(TH_OP_FLOOR, floor, 1, false),
    ELEMENTWISE(TH_OP_EXP, exp, 1, true),
    ELEMENTWISE(TH_OP_LOG, log, 1, true),
    ELEMENTWISE(TH_OP_LOG1P, log1p, 1, true),
    ELEMENTWISE(TH_OP_SQRT, sqrt, 1, true),
    ELEMENTWISE(TH_OP_SIN, sin, 1, true),
    ELEMENTWISE(TH_OP_COS, cos, 1, true),
    ELEMENTWISE(TH_OP_TANH, tanh, 1, true),
    ELEMENTWISE(TH_OP_SIGMOID, sigmoid, 1, true),
    ELEMENTWISE(TH_OP_ERF, erf, 1, true),
    {TH_OP_ROUND, OP("round", infer_round, .gradient = round_gradient), 1, .promoted = ALL_INPUTS,
     .is_real = true},
    ELEMENTWISE(TH_OP_ADD, add, 2, false),
    ELEMENTWISE(TH_OP_SUB, sub, 2, false),
    ELEMENTWISE(TH_OP_MUL, mul, 2, false),
    ELEMENTWISE(TH_OP_DIV, div, 2, true),
    ELEMENTWISE(TH_OP_POW, pow, 2, true),
    ELEMENTWISE(TH_OP_MAXIMUM, maximum, 2, false),
    ELEMENTWISE(TH_OP_MINIMUM, minimum, 2, false),
    COMPARISON(TH_OP_LESS, "less"),
    COMPARISON(TH_OP_LESS_EQUAL, "less_equal"),
    COMPARISON(TH_OP_EQUAL, "equal"),
    {TH_OP_SELECT, OP("select", infer_elementwise, .gradient = select_gradient), 3,
     .promoted = INPUT(1) | INPUT(2), .input_shape = output_shape},
    {0},
};
