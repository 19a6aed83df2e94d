#include "check/op_cases.h"

#include <trainhost/nn.h>

/* ---- Primitives. Their inputs are strided and broadcast, as a model's are ---- */

static ThTensor strided(ThTensor x) {
    return th_transpose(th_slice(x, 2, 1, 41), 0, 1);
}

static ThTensor positive(ThTensor x) {
    return th_offset(th_abs(x), 0.25);
}

static ThTensor first_row(ThTensor x) {
    return th_at(th_at(x, 0, 0), 0, 0);
}

static ThTensor unary(ThOpCode code, ThTensor a, ThTensor b) {
    (void)b;
    bool needs_positive = code == TH_OP_LOG || code == TH_OP_LOG1P || code == TH_OP_SQRT;
    return th_unary(code, strided(needs_positive ? positive(a) : a));
}

static ThTensor binary(ThOpCode code, ThTensor a, ThTensor b) {
    if (code == TH_OP_EQUAL || code == TH_OP_LESS_EQUAL)
        return th_binary(code, th_floor(a), th_floor(b));
    return th_binary(code, strided(code == TH_OP_POW ? positive(a) : a),
                     first_row(strided(code == TH_OP_DIV ? positive(b) : b)));
}

static ThTensor along_middle(ThOpCode code, ThTensor a, ThTensor b) {
    (void)b;
    return th_reduce(code, th_transpose(a, 0, 2), 1, 1);
}

static ThTensor other_primitive(ThOpCode code, ThTensor a, ThTensor b) {
    switch (code) {
    case TH_OP_CAST: return th_cast(th_cast(strided(a), TH_F64), TH_I32);
    case TH_OP_ROUND: return th_round_to(strided(a), TH_BF16);
    case TH_OP_SELECT: return th_select(th_less(a, b), a, first_row(b));
    case TH_OP_MATMUL: return th_matmul(a, th_transpose(th_slice(b, 1, 2, 7), 1, 2));
    case TH_OP_CONCAT: return th_concat(1, TH_TENSORS(a, th_slice(b, 1, 3, 4)));
    case TH_OP_ARGSORT: return th_argsort(strided(a));
    case TH_OP_GATHER: return th_gather(a, 2, th_slice(th_argsort(b), 2, 0, 13));
    case TH_OP_SCATTER_ADD: return th_scatter_add(a, 1, th_cast(th_less(a, b), TH_I64), 3);
    default:
        return th_add(th_uniform(th_scope_of(a), "u", th_shape(a)),
                      th_normal(th_scope_of(a), "n", th_shape(a)));
    }
}

/* ---- Fused ops, which a back end may decline ---- */

static ThTensor heads(ThTensor x) {
    return th_reshape(th_slice(x, 2, 0, 32), TH_SHAPE(2, 9, 2, 16));
}

static ThTensor adamw(ThTensor a, ThTensor b) {
    static const double settings[TH_ADAMW_SETTINGS] = {0.99, 0.1, 0.01, 0.3, 1.2, 1e-8, 0.5};
    a = th_stop_gradient(a);
    b = th_stop_gradient(b);
    ThAdamState state = th_adamw((ThAdamState){a, th_sin(b), positive(a)}, b,
                                 th_reals(th_scope_of(a), TH_SHAPE(TH_ADAMW_SETTINGS), settings));
    return th_concat(0, TH_TENSORS(state.weight, state.m, state.v));
}

static ThTensor trellis(ThTensor a) {
    ThScope s = th_scope_of(a);
    return th_trellis(th_reshape(a, TH_SHAPE(2, 9, 22, 2)),
                      th_constant(s, TH_I64, TH_SHAPE(2), (int64_t[]){9, 6}),
                      th_constant(s, TH_I64, TH_SHAPE(2), (int64_t[]){5, 2}))
        .total;
}

static ThTensor fused(ThOpCode code, ThTensor a, ThTensor b) {
    ThTensor row = first_row(b), angles = th_slice(th_stop_gradient(th_at(b, 0, 0)), 1, 0, 8);
    switch (code) {
    case TH_OP_LINEAR: return th_affine(a, th_at(b, 0, 1), th_slice(row, 0, 0, 9));
    case TH_OP_ACTIVATION:
        return th_concat(
            0, TH_TENSORS(th_gelu(a), th_gelu_tanh(a), th_silu(a), th_swoosh_l(a), th_swoosh_r(a)));
    case TH_OP_SOFTMAX: return th_concat(0, TH_TENSORS(th_softmax(a), th_log_softmax(b)));
    case TH_OP_NORM:
        return th_add(th_normalize(a, (ThNorm){1e-5, .scale = row, .shift = th_sin(row)}),
                      th_normalize(b, (ThNorm){1e-5, .rms = true}));
    case TH_OP_GATED: return th_gated_add(b, row, a, TH_NONE);
    case TH_OP_ROPE: return th_rope(heads(a), th_cos(angles), th_sin(angles));
    case TH_OP_ATTENTION:
        return th_attention(heads(a), heads(b), heads(th_sin(a)),
                            th_mask_causal(th_scope_of(a), 9, 2));
    case TH_OP_SUM_SQUARES: return th_sum_squares(th_stop_gradient(a));
    case TH_OP_LERP: return th_lerp(a, b, 0.3);
    case TH_OP_ADAMW: return adamw(a, b);
    case TH_OP_CONVOLUTION:
        return th_convolve(a, th_reshape(b, TH_SHAPE(6, 44, 3)), th_slice(row, 0, 0, 6),
                           (ThWindow){.stride = {2}, .before = {1}});
    case TH_OP_TRELLIS: return trellis(a);
    default:
        return th_add_relative_scores(th_slice(a, 2, 0, 9), th_slice(a, 2, 9, 9),
                                      th_slice(b, 2, 0, 17));
    }
}

#define CASE(record, op)                                                                           \
    { "TH_OP_" #op, record, TH_OP_##op }

/* clang-format off */
const OpCase op_cases[] = {
    CASE(other_primitive, CAST), CASE(unary, NEG), CASE(binary, LESS), CASE(along_middle, SUM),
    CASE(other_primitive, CONCAT), CASE(binary, ADD), CASE(binary, SUB), CASE(binary, MUL),
    CASE(other_primitive, SELECT), CASE(unary, FLOOR), CASE(binary, EQUAL),
    CASE(binary, LESS_EQUAL), CASE(unary, ABS), CASE(binary, DIV), CASE(unary, EXP),
    CASE(unary, LOG), CASE(unary, LOG1P), CASE(unary, SQRT), CASE(unary, SIN), CASE(unary, COS),
    CASE(unary, TANH), CASE(unary, SIGMOID), CASE(unary, ERF), CASE(other_primitive, ROUND),
    CASE(binary, POW), CASE(binary, MAXIMUM), CASE(binary, MINIMUM), CASE(along_middle, ARGMAX),
    CASE(along_middle, MAX), CASE(other_primitive, MATMUL), CASE(other_primitive, ARGSORT),
    CASE(other_primitive, GATHER), CASE(other_primitive, SCATTER_ADD),
    CASE(other_primitive, RANDOM),
    CASE(fused, LINEAR), CASE(fused, ACTIVATION), CASE(fused, SOFTMAX), CASE(fused, NORM),
    CASE(fused, GATED), CASE(fused, ROPE), CASE(fused, ATTENTION), CASE(fused, SUM_SQUARES),
    CASE(fused, LERP), CASE(fused, ADAMW), CASE(fused, CONVOLUTION), CASE(fused, TRELLIS),
    CASE(fused, RELATIVE_SCORES),
    {0}};
/* clang-format on */
