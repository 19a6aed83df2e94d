#include "graph/ops/ops.h"

#include <pthread.h>

static const BuiltinOp *by_code[TH_OP_CUSTOM];

static void index_families(void) {
    const BuiltinOp *families[] = {view_ops,      elementwise_ops, reduction_ops,  indexing_ops,
                                   product_ops,   convolution_ops, activation_ops, norm_ops,
                                   attention_ops, relative_ops,    trellis_ops,    update_ops};
    for (int64_t i = 0; i < TH_COUNT(families); i++)
        for (const BuiltinOp *op = families[i]; op->code; op++)
            by_code[op->code] = op;
}

const BuiltinOp *builtin_op(ThOpCode code) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_families);
    return code > 0 && code < TH_OP_CUSTOM ? by_code[code] : NULL;
}

bool shape_broadcast(ThShape *shape, ThShape other) {
    ThShape longer = shape->rank >= other.rank ? *shape : other;
    ThShape shorter = shape->rank >= other.rank ? other : *shape;
    for (int64_t axis = 0; axis < shorter.rank; axis++) {
        int64_t *size = &longer.dims[longer.rank - shorter.rank + axis];
        if (*size == 1)
            *size = shorter.dims[axis];
        else if (shorter.dims[axis] != 1 && shorter.dims[axis] != *size)
            return false;
    }
    *shape = longer;
    return true;
}

bool shape_broadcasts_to(ThShape shape, ThShape target) {
    return shape_broadcast(&shape, target) && th_shape_equal(&shape, &target);
}

bool has_shape(ThTensor x, ThShape shape) {
    return th_shape_equal(&th_type(x)->shape, &shape);
}

ThType type_of(ThTensor x) {
    return *th_type(x);
}

ThStatus infer_like_input(const ThNode *node, ThType *outputs, ThError *error) {
    (void)error;
    outputs[0] = type_of(node->inputs[0]);
    return TH_OK;
}

ThStatus check_segments(ThTensor segments, ThError *error) {
    if (th_present(segments) &&
        (th_dtype(segments) != TH_I32 || th_rank(segments) != 1 || th_count(segments) < 2))
        return th_refuse(error, "segments must be int32 [count + 1], but are %s %s",
                         th_dtype_name(th_dtype(segments)), SHAPE_OF(segments));
    return TH_OK;
}

ThTensor segment_of_each(ThTensor segments, int64_t count) {
    ThTensor ends = th_slice(segments, 0, 1, th_count(segments) - 1);
    ThTensor positions = th_unsqueeze(th_arange(th_scope_of(segments), count), 1);
    return th_sum(th_less_equal(ends, positions), 1);
}
