/* Joining, indexing, sorting and drawing. */
#include "graph/ops/ops.h"

static ThStatus infer_concat(const ThNode *node, ThType *outputs, ThError *error) {
    int64_t axis = node->attributes.axis;
    outputs[0] = type_of(node->inputs[0]);
    for (int64_t i = 1; i < node->input_count; i++) {
        ThShape part = th_shape(node->inputs[i]), as_joined = part;
        as_joined.dims[axis] = outputs[0].shape.dims[axis];
        if (!th_shape_equal(&as_joined, &outputs[0].shape))
            return th_refuse(error, "%s and %s cannot be joined along axis %lld",
                             SHAPE_OF(node->inputs[0]), th_shape_text(&part).text, (long long)axis);
        outputs[0].shape.dims[axis] += part.dims[axis];
    }
    return TH_OK;
}

static void concat_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    int64_t axis = node->attributes.axis;
    for (int64_t i = 0, start = 0; i < node->input_count; i++) {
        int64_t size = th_dim(node->inputs[i], axis);
        of_inputs[i] = th_slice(of_outputs[0], axis, start, size);
        start += size;
    }
}

static ThStatus infer_gather(const ThNode *node, ThType *outputs, ThError *error) {
    ThTensor x = node->inputs[0], index = node->inputs[1];
    if (th_dtype(index) != TH_I32 && th_dtype(index) != TH_I64)
        return th_refuse(error, "indices must be int32 or int64, but are %s",
                         th_dtype_name(th_dtype(index)));
    outputs[0] = type_of(x);
    outputs[0].shape.dims[node->attributes.axis] = 1;
    if (th_rank(index) != th_rank(x) || !shape_broadcast(&outputs[0].shape, th_shape(index)))
        return th_refuse(error, "indices %s do not fit %s along axis %lld", SHAPE_OF(index),
                         SHAPE_OF(x), (long long)node->attributes.axis);
    return TH_OK;
}

/* Each input keeps its own size along the axis. */
static ThShape shape_beside_axis(const ThNode *node, int64_t index, ThShape output) {
    output.dims[node->attributes.axis] = th_dim(node->inputs[index], node->attributes.axis);
    return output;
}

static void gather_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    int64_t axis = node->attributes.axis;
    of_inputs[0] =
        th_scatter_add(of_outputs[0], axis, node->inputs[1], th_dim(node->inputs[0], axis));
}

static ThStatus infer_scatter_add(const ThNode *node, ThType *outputs, ThError *error) {
    int64_t axis = node->attributes.axis;
    TH_TRY(infer_gather(node, outputs, error));
    if (th_dim(node->inputs[0], axis) != th_dim(node->inputs[1], axis))
        return th_refuse(error, "%s and its indices %s differ along axis %lld",
                         SHAPE_OF(node->inputs[0]), SHAPE_OF(node->inputs[1]), (long long)axis);
    outputs[0].shape.dims[axis] = node->attributes.count;
    return TH_OK;
}

static void scatter_add_gradient(const ThNode *node, const ThTensor *of_outputs,
                                 ThTensor *of_inputs) {
    of_inputs[0] = th_gather(of_outputs[0], node->attributes.axis, node->inputs[1]);
}

static ThStatus infer_argsort(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[0] = (ThType){TH_I64, th_shape(node->inputs[0])};
    return outputs[0].shape.rank ? TH_OK : th_refuse(error, "a scalar has no axis to sort");
}

static ThStatus infer_random(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[0] = (ThType){TH_F32, node->attributes.shape};
    if (th_dtype(node->inputs[0]) != TH_I64 || th_rank(node->inputs[0]) != 0)
        return th_refuse(error, "the key must be an int64 scalar");
    return TH_OK;
}

const BuiltinOp indexing_ops[] = {
    {TH_OP_CONCAT, OP("concat", infer_concat, .gradient = concat_gradient), ANY_COUNT,
     .promoted = ALL_INPUTS, .has_axis = true},
    {TH_OP_GATHER, OP("gather", infer_gather, .gradient = gather_gradient), 2, .has_axis = true,
     .input_shape = shape_beside_axis},
    {TH_OP_SCATTER_ADD, OP("scatter_add", infer_scatter_add, .gradient = scatter_add_gradient), 2,
     .has_axis = true, .input_shape = shape_beside_axis},
    {TH_OP_ARGSORT, OP("argsort", infer_argsort), 1},
    {TH_OP_RANDOM, OP("draw", infer_random), 1},
    {0},
};
