/* The fused passes of optimizers and averagers. Their gradients come from their definitions. */
#include "graph/ops/ops.h"

static ThStatus check_alike(const ThTensor *tensors, int64_t count, ThError *error) {
    for (int64_t i = 1; i < count; i++)
        if (!has_shape(tensors[i], th_shape(tensors[0])))
            return th_refuse(error, "%s and %s differ", SHAPE_OF(tensors[0]), SHAPE_OF(tensors[i]));
    return TH_OK;
}

static ThStatus infer_lerp(const ThNode *node, ThType *outputs, ThError *error) {
    TH_TRY(check_alike(node->inputs, 2, error));
    if (th_rank(node->inputs[2]) != 0)
        return th_refuse(error, "t must be a scalar, but is %s", SHAPE_OF(node->inputs[2]));
    return infer_like_input(node, outputs, error);
}

static ThTensor towards(ThTensor a, ThTensor b, ThTensor t) {
    return th_add(a, th_mul(t, th_sub(b, a)));
}

static void define_lerp(const ThNode *node, ThTensor *outputs) {
    outputs[0] = towards(node->inputs[0], node->inputs[1], node->inputs[2]);
}

enum { WEIGHT, M, V, GRADIENT, SETTINGS };

static ThStatus infer_adamw(const ThNode *node, ThType *outputs, ThError *error) {
    TH_TRY(check_alike(node->inputs, SETTINGS, error));
    if (!has_shape(node->inputs[SETTINGS], TH_SHAPE(TH_ADAMW_SETTINGS)))
        return th_refuse(error, "the settings must be [%d], but are %s", TH_ADAMW_SETTINGS,
                         SHAPE_OF(node->inputs[SETTINGS]));
    outputs[WEIGHT] = outputs[M] = outputs[V] = type_of(node->inputs[WEIGHT]);
    return TH_OK;
}

static void define_adamw(const ThNode *node, ThTensor *outputs) {
    const ThTensor *in = node->inputs;
    ThTensor setting[TH_ADAMW_SETTINGS];
    for (int64_t i = 0; i < TH_ADAMW_SETTINGS; i++)
        setting[i] = th_at(in[SETTINGS], 0, i);
    ThTensor gradient = th_mul(in[GRADIENT], setting[TH_ADAMW_GRADIENT_SCALE]);
    outputs[M] = towards(in[M], gradient, setting[TH_ADAMW_MIX1]);
    outputs[V] = towards(in[V], th_square(gradient), setting[TH_ADAMW_MIX2]);
    ThTensor size = th_mul(setting[TH_ADAMW_UNBIAS], th_sqrt(outputs[V]));
    ThTensor direction = th_div(outputs[M], th_add(size, setting[TH_ADAMW_EPSILON]));
    outputs[WEIGHT] = th_sub(th_mul(setting[TH_ADAMW_KEEP], in[WEIGHT]),
                             th_mul(setting[TH_ADAMW_STEP_SIZE], direction));
}

const BuiltinOp update_ops[] = {
    {TH_OP_LERP, OP("lerp", infer_lerp, define_lerp), 3, .promoted = ALL_INPUTS,
     .stays_f32 = INPUT(1), .is_real = true, .defined_gradients = ALL_INPUTS},
    {TH_OP_ADAMW, OP("adamw", infer_adamw, define_adamw), 5, .promoted = ALL_INPUTS,
     .is_real = true, .defined_gradients = ALL_INPUTS},
    {0},
};
