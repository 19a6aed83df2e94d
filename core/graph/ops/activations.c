/* Fused activations and softmax. */
#include <trainhost/random.h>

#include "graph/ops/ops.h"

static ThStatus infer_activation(const ThNode *node, ThType *outputs, ThError *error) {
    if (node->attributes.flags < TH_GELU || node->attributes.flags > TH_LAST_ACTIVATION)
        return th_refuse(error, "there is no activation number %u", node->attributes.flags);
    return infer_like_input(node, outputs, error);
}

static ThTensor swoosh(ThTensor x, ThSwoosh form) {
    ThTensor shifted = th_offset(x, -form.shift), above = th_relu(shifted);
    /* Minus the magnitude, written so that the slope at 0 comes out as one half. */
    ThTensor below = th_sub(shifted, th_scale(above, 2));
    ThTensor softplus = th_add(above, th_log1p(th_exp(below)));
    return th_offset(th_sub(softplus, th_scale(x, form.leak)), -form.offset);
}

/* The others are x times a gate between 0 and 1. */
static ThTensor gate(ThTensor x, ThActivation kind) {
    if (kind == TH_SILU)
        return th_sigmoid(x);
    ThTensor cubic = th_add(x, th_scale(th_mul(th_square(x), x), 0.044715));
    ThTensor odd = kind == TH_GELU ? th_erf(th_scale(x, sqrt(0.5)))
                                   : th_tanh(th_scale(cubic, sqrt(2 / TH_PI)));
    return th_scale(th_offset(odd, 1), 0.5);
}

static void define_activation(const ThNode *node, ThTensor *outputs) {
    ThTensor x = node->inputs[0];
    ThActivation kind = node->attributes.flags;
    outputs[0] = kind == TH_SWOOSH_L || kind == TH_SWOOSH_R ? swoosh(x, th_swoosh_of(kind))
                                                            : th_mul(x, gate(x, kind));
}

static void activation_gradient(const ThNode *node, const ThTensor *of_outputs,
                                ThTensor *of_inputs) {
    of_inputs[0] =
        th_op(TH_OP_ACTIVATION_GRAD, TH_TENSORS(node->inputs[0], of_outputs[0]), node->attributes);
}

static ThStatus infer_softmax(const ThNode *node, ThType *outputs, ThError *error) {
    if (th_rank(node->inputs[0]) < 1 || th_dim(node->inputs[0], -1) < 1)
        return th_refuse(error, "%s has no values along a last axis", SHAPE_OF(node->inputs[0]));
    return infer_like_input(node, outputs, error);
}

static void define_softmax(const ThNode *node, ThTensor *outputs) {
    ThTensor x = node->inputs[0];
    ThTensor shifted = th_sub(x, th_stop_gradient(th_reduce(TH_OP_MAX, x, -1, 1)));
    ThTensor weights = th_exp(shifted), total = th_reduce(TH_OP_SUM, weights, -1, 1);
    outputs[0] = node->attributes.flags & TH_SOFTMAX_LOG ? th_sub(shifted, th_log(total))
                                                         : th_div(weights, total);
}

static void softmax_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor y = node->outputs[0], g = of_outputs[0];
    if (node->attributes.flags & TH_SOFTMAX_LOG)
        of_inputs[0] = th_sub(g, th_mul(th_exp(y), th_reduce(TH_OP_SUM, g, -1, 1)));
    else
        of_inputs[0] = th_mul(y, th_sub(g, th_reduce(TH_OP_SUM, th_mul(g, y), -1, 1)));
}

const BuiltinOp activation_ops[] = {
    {TH_OP_ACTIVATION, OP("activation", infer_activation, define_activation, activation_gradient),
     1, .promoted = ALL_INPUTS, .is_real = true},
    {TH_OP_ACTIVATION_GRAD, OP("activation's gradient", infer_activation), 2},
    {TH_OP_SOFTMAX, OP("softmax", infer_softmax, define_softmax, softmax_gradient), 1,
     .promoted = ALL_INPUTS, .is_real = true},
    {0},
};
