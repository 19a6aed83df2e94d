/* Norms and gates: ops whose rows are scaled by a table with one row for each group of them. */
#include "graph/ops/ops.h"

static int64_t row_count(ThTensor x) {
    ThShape shape = th_shape(x);
    return th_shape_span(&shape, 0, shape.rank - 1);
}

static ThStatus check_table(ThTensor x, ThTensor table, ThTensor segments, ThError *error) {
    if (th_rank(x) < 1 || th_dim(x, -1) < 1)
        return th_refuse(error, "%s has no values along a last axis", SHAPE_OF(x));
    TH_TRY(check_segments(segments, error));
    if (!th_present(table))
        return TH_OK;
    if (th_rank(table) < 1 || th_rank(table) > 2 || th_dim(table, -1) != th_dim(x, -1) ||
        th_count(table) == 0 || (!th_present(segments) && row_count(x) % row_count(table) != 0))
        return th_refuse(error, "input %s does not fit table %s", SHAPE_OF(x), SHAPE_OF(table));
    if (th_present(segments) && th_count(segments) != row_count(table) + 1)
        return th_refuse(error, "table %s needs a row for each of %lld segments", SHAPE_OF(table),
                         (long long)th_count(segments) - 1);
    return TH_OK;
}

/* The table's row for each row of x, in x's shape. */
static ThTensor spread(ThTensor table, ThTensor segments, ThTensor x) {
    int64_t rows = row_count(x), groups = th_max_int(row_count(table), 1), width = th_dim(x, -1);
    table = th_reshape(table, TH_SHAPE(groups, 1, width));
    return th_reshape(th_present(segments)
                          ? th_take(table, 0, segment_of_each(segments, rows))
                          : th_broadcast(table, TH_SHAPE(groups, rows / groups, width)),
                      th_shape(x));
}

/* ---- x, scale, shift, segments ---- */

static ThStatus infer_norm(const ThNode *node, ThType *outputs, ThError *error) {
    ThTensor x = node->inputs[0], scale = node->inputs[1], shift = node->inputs[2];
    TH_TRY(check_table(x, scale, node->inputs[3], error));
    TH_TRY(check_table(x, shift, node->inputs[3], error));
    if (th_present(scale) && th_present(shift) && th_count(scale) != th_count(shift))
        return th_refuse(error, "scale %s and shift %s differ", SHAPE_OF(scale), SHAPE_OF(shift));
    return infer_like_input(node, outputs, error);
}

static void define_norm(const ThNode *node, ThTensor *outputs) {
    ThTensor x = node->inputs[0], scale = node->inputs[1], shift = node->inputs[2];
    if (!(node->attributes.flags & TH_NORM_RMS))
        x = th_sub(x, th_mean_kept(x, -1));
    x = th_div(x, th_sqrt(th_offset(th_mean_kept(th_square(x), -1), node->attributes.value)));
    if (th_present(scale))
        x = th_mul(x, spread(scale, node->inputs[3], x));
    outputs[0] = th_present(shift) ? th_add(x, spread(shift, node->inputs[3], x)) : x;
}

static void norm_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor results[TH_MAX_OUTPUTS];
    const ThTensor *in = node->inputs;
    th_record(TH_OP_NORM_GRAD, TH_TENSORS(in[0], in[1], in[2], in[3], of_outputs[0]),
              node->attributes, results);
    memcpy(of_inputs, results, 3 * sizeof *results);
}

static ThStatus infer_norm_grad(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[1] = type_of(node->inputs[1]);
    outputs[2] = type_of(node->inputs[2]);
    return infer_norm(node, outputs, error);
}

/* ---- x, gate, residual, segments ---- */

static ThStatus infer_gated(const ThNode *node, ThType *outputs, ThError *error) {
    ThTensor x = node->inputs[0], residual = node->inputs[2];
    TH_TRY(check_table(x, node->inputs[1], node->inputs[3], error));
    if (th_present(residual) && !has_shape(residual, th_shape(x)))
        return th_refuse(error, "input %s and residual %s differ", SHAPE_OF(x), SHAPE_OF(residual));
    return infer_like_input(node, outputs, error);
}

static void define_gated(const ThNode *node, ThTensor *outputs) {
    ThTensor x = node->inputs[0], residual = node->inputs[2];
    x = th_mul(x, spread(node->inputs[1], node->inputs[3], x));
    outputs[0] = th_present(residual) ? th_add(residual, x) : x;
}

static void gated_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor results[TH_MAX_OUTPUTS];
    const ThTensor *in = node->inputs;
    of_inputs[2] = of_outputs[0];
    if (!th_needs_gradient(in[1])) { /* and so x need not be kept */
        of_inputs[0] =
            th_op(TH_OP_GATED, TH_TENSORS(of_outputs[0], in[1], TH_NONE, in[3]), node->attributes);
        return;
    }
    /* Without the residual, which would otherwise be kept in memory for nothing. */
    th_record(TH_OP_GATED_GRAD, TH_TENSORS(in[0], in[1], TH_NONE, in[3], of_outputs[0]),
              node->attributes, results);
    of_inputs[0] = results[0];
    of_inputs[1] = results[1];
}

static ThStatus infer_gated_grad(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[1] = type_of(node->inputs[1]);
    return infer_gated(node, outputs, error);
}

#define TABLES (INPUT(0) | INPUT(1) | INPUT(2))

const BuiltinOp norm_ops[] = {
    {TH_OP_NORM, OP("norm", infer_norm, define_norm, norm_gradient), 4,
     .optional = INPUT(1) | INPUT(2) | INPUT(3), .promoted = TABLES, .is_real = true},
    {TH_OP_NORM_GRAD, OP("norm's gradient", infer_norm_grad), 5,
     .optional = INPUT(1) | INPUT(2) | INPUT(3)},
    {TH_OP_GATED, OP("gated_add", infer_gated, define_gated, gated_gradient), 4,
     .optional = INPUT(2) | INPUT(3), .promoted = TABLES, .is_real = true},
    {TH_OP_GATED_GRAD, OP("gated_add's gradient", infer_gated_grad), 5,
     .optional = INPUT(2) | INPUT(3)},
    {0},
};
