/* Ops that only look at a tensor in another way. */
#include "graph/ops/ops.h"

static ThStatus infer_reshape(const ThNode *node, ThType *outputs, ThError *error) {
    ThShape shape = node->attributes.shape;
    int64_t count = th_count(node->inputs[0]), known = 1, open = -1;
    bool fits = true;
    for (int64_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] == -1 && open < 0)
            open = axis;
        else
            fits &=
                shape.dims[axis] >= 0 && !__builtin_mul_overflow(known, shape.dims[axis], &known);
    }
    if (!fits || (open < 0 ? known != count : known == 0 || count % known != 0))
        return th_refuse(error, "%s cannot become %s", SHAPE_OF(node->inputs[0]),
                         th_shape_text(&shape).text);
    if (open >= 0)
        shape.dims[open] = count / known;
    outputs[0] = (ThType){th_dtype(node->inputs[0]), shape};
    return TH_OK;
}

static void reshape_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    of_inputs[0] = th_reshape(of_outputs[0], th_shape(node->inputs[0]));
}

static ThStatus infer_permute(const ThNode *node, ThType *outputs, ThError *error) {
    ThShape axes = node->attributes.shape, old = th_shape(node->inputs[0]);
    uint32_t seen = 0;
    outputs[0] = type_of(node->inputs[0]);
    for (int64_t i = 0; i < axes.rank && axes.dims[i] >= -old.rank && axes.dims[i] < old.rank;
         i++) {
        int64_t axis = axes.dims[i] < 0 ? axes.dims[i] + old.rank : axes.dims[i];
        seen |= 1u << axis;
        outputs[0].shape.dims[i] = old.dims[axis];
    }
    if (axes.rank != old.rank || seen != (1u << old.rank) - 1)
        return th_refuse(error, "%s is no order of the axes of %s", th_shape_text(&axes).text,
                         th_shape_text(&old).text);
    return TH_OK;
}

static void permute_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThShape axes = node->attributes.shape, back = axes;
    for (int64_t i = 0; i < axes.rank; i++)
        back.dims[(axes.dims[i] + axes.rank) % axes.rank] = i;
    of_inputs[0] = th_permute(of_outputs[0], back);
}

static ThStatus infer_slice(const ThNode *node, ThType *outputs, ThError *error) {
    const ThAttributes *a = &node->attributes;
    outputs[0] = type_of(node->inputs[0]);
    if (a->start < 0 || a->count < 0 || a->count > outputs[0].shape.dims[a->axis] - a->start)
        return th_refuse(error, "axis %lld of %s has no %lld positions from %lld on",
                         (long long)a->axis, SHAPE_OF(node->inputs[0]), (long long)a->count,
                         (long long)a->start);
    outputs[0].shape.dims[a->axis] = a->count;
    return TH_OK;
}

ThTensor join_slices(const ThTensor *pieces, const int64_t *starts, int64_t count, int64_t axis,
                     ThShape whole) {
    ThScope s = th_scope_of(pieces[0]);
    ThTensor *parts = TH_SCRATCH(s, ThTensor, 2 * count + 1);
    if (!parts)
        return pieces[0];
    int64_t used = 0, reached = 0;
    for (int64_t i = 0; i <= count; i++) {
        ThShape gap = whole;
        gap.dims[axis] = (i < count ? starts[i] : whole.dims[axis]) - reached;
        if (gap.dims[axis] > 0)
            parts[used++] = th_zeros(s, th_dtype(pieces[0]), gap);
        if (i < count) {
            parts[used++] = pieces[i];
            reached = starts[i] + th_dim(pieces[i], axis);
        }
    }
    return th_concat(axis, parts, used);
}

static void slice_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    of_inputs[0] = join_slices(of_outputs, &node->attributes.start, 1, node->attributes.axis,
                               th_shape(node->inputs[0]));
}

static ThStatus infer_broadcast(const ThNode *node, ThType *outputs, ThError *error) {
    outputs[0] = (ThType){th_dtype(node->inputs[0]), node->attributes.shape};
    if (!shape_broadcasts_to(th_shape(node->inputs[0]), outputs[0].shape))
        return th_refuse(error, "%s does not broadcast to %s", SHAPE_OF(node->inputs[0]),
                         th_shape_text(&outputs[0].shape).text);
    return TH_OK;
}

ThTensor sum_to_shape(ThTensor gradient, ThShape shape) {
    ThShape wide = th_shape(gradient);
    int64_t added = wide.rank - shape.rank, run = 0;
    /* Neighbouring axes are summed in one op. */
    for (int64_t axis = wide.rank - 1; axis >= -1; axis--) {
        if (axis >= 0 && (axis < added || shape.dims[axis - added] == 1)) {
            run++;
            continue;
        }
        if (th_shape_span(&wide, axis + 1, axis + 1 + run) != 1)
            gradient = th_reduce(TH_OP_SUM, gradient, axis + 1, run);
        run = 0;
    }
    return th_reshape(gradient, shape);
}

/* The backward pass sums a gradient down to its tensor's shape. */
static void pass_gradient_on(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    (void)node;
    of_inputs[0] = of_outputs[0];
}

const BuiltinOp view_ops[] = {
    {TH_OP_RESHAPE, OP("reshape", infer_reshape, .gradient = reshape_gradient), 1},
    {TH_OP_PERMUTE, OP("permute", infer_permute, .gradient = permute_gradient), 1},
    {TH_OP_SLICE, OP("slice", infer_slice, .gradient = slice_gradient), 1, .has_axis = true},
    {TH_OP_BROADCAST, OP("broadcast", infer_broadcast, .gradient = pass_gradient_on), 1},
    {TH_OP_STOP_GRADIENT, OP("stop_gradient", infer_like_input), 1},
    {TH_OP_ACROSS_SHARDS, OP("whole_sum", infer_like_input, .gradient = pass_gradient_on), 1},
    {0},
};
