/* Attention scores that depend on how far a key is from its query. */
#include "graph/ops/ops.h"

static ThStatus infer_relative(const ThNode *node, ThType *outputs, ThError *error) {
    ThShape scores = th_shape(node->inputs[0]), queries = th_shape(node->inputs[1]);
    ThShape table = th_shape(node->inputs[2]);
    bool fits = scores.rank >= 2 && queries.rank >= 2 && table.rank >= 2;
    if (fits) {
        int64_t rows = scores.dims[scores.rank - 2], keys = scores.dims[scores.rank - 1];
        fits = rows > 0 && keys > 0 && table.dims[table.rank - 2] > 0 &&
               queries.dims[queries.rank - 2] == rows &&
               queries.dims[queries.rank - 1] == table.dims[table.rank - 2] &&
               table.dims[table.rank - 1] == rows + keys - 1;
        queries.dims[queries.rank - 1] = table.dims[table.rank - 2] = 1;
        table.dims[table.rank - 1] = 1;
    }
    if (!fits || !shape_broadcasts_to(queries, scores) || !shape_broadcasts_to(table, scores))
        return th_refuse(error,
                         "scores %s, queries %s and table %s are not [..., m, n], [..., m, d] and "
                         "[..., d, m + n - 1]",
                         SHAPE_OF(node->inputs[0]), SHAPE_OF(node->inputs[1]),
                         SHAPE_OF(node->inputs[2]));
    return infer_like_input(node, outputs, error);
}

static ThShape relative_input_shape(const ThNode *node, int64_t index, ThShape output) {
    output.dims[output.rank - 2] = th_dim(node->inputs[index], -2);
    output.dims[output.rank - 1] = th_dim(node->inputs[index], -1);
    return output;
}

/* Each query meets every offset. Reading the result with rows that are one shorter then shifts each
 * row by one place against the last. */
static void define_relative(const ThNode *node, ThTensor *outputs) {
    ThTensor scores = node->inputs[0], all = th_matmul(node->inputs[1], node->inputs[2]);
    int64_t rows = th_dim(scores, -2), keys = th_dim(scores, -1), shorter = rows + keys - 2;
    if (rows > 1) {
        all = th_slice(th_flatten(all, -2), -1, rows - 1, rows * shorter);
        all = th_slice(th_replace_axis(all, -1, TH_SHAPE(rows, shorter)), -1, 0, keys);
    }
    outputs[0] = th_add(scores, all);
}

static void relative_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor results[TH_MAX_OUTPUTS];
    th_record(TH_OP_RELATIVE_SCORES_GRAD,
              TH_TENSORS(of_outputs[0], node->inputs[1], node->inputs[2]), node->attributes,
              results);
    of_inputs[0] = of_outputs[0];
    of_inputs[1] = results[0];
    of_inputs[2] = results[1];
}

static ThStatus infer_relative_grad(const ThNode *node, ThType *outputs, ThError *error) {
    TH_TRY(infer_relative(node, outputs, error));
    outputs[0] = type_of(node->inputs[1]);
    outputs[1] = type_of(node->inputs[2]);
    return TH_OK;
}

const BuiltinOp relative_ops[] = {
    {TH_OP_RELATIVE_SCORES,
     OP("add_relative_scores", infer_relative, define_relative, relative_gradient), 3,
     .promoted = ALL_INPUTS, .is_real = true, .input_shape = relative_input_shape},
    {TH_OP_RELATIVE_SCORES_GRAD, OP("add_relative_scores' gradient", infer_relative_grad), 3},
    {0},
};
