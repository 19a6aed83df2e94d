#include <trainhost/convolution.h>

#include "runtime/plan.h"

static double count_of(const ThView *view) {
    return (double)th_shape_count(&view->shape);
}

double call_operations(const ThCall *call) {
    const ThView *in = call->inputs;
    if (call->op == TH_OP_MATMUL || call->op == TH_OP_LINEAR)
        return 2 * count_of(call->outputs) * (double)in[0].shape.dims[in[0].shape.rank - 1];
    if (th_op_is_convolution(call->op)) {
        ThConvolution c = th_convolution_of(call);
        return 2 * (double)(c.batch * c.outputs) * (double)(c.groups * c.out * c.in * c.taps);
    }
    if (call->op != TH_OP_ATTENTION && call->op != TH_OP_ATTENTION_GRAD)
        return 0;
    double sequences = in[3].dtype ? count_of(&in[3]) - 1 : 1;
    double forward =
        2 * (double)in[0].shape.dims[1] * (count_of(&in[1]) + count_of(&in[2])) / sequences;
    return call->op == TH_OP_ATTENTION ? forward : 2 * forward;
}

/* A broadcast axis is read once. */
static double bytes_of(const ThView *view) {
    double bytes = view->dtype ? (double)th_dtype_size(view->dtype) : 0;
    for (int64_t axis = 0; axis < view->shape.rank; axis++)
        bytes *= view->strides[axis] ? (double)view->shape.dims[axis] : 1;
    return bytes;
}

double call_bytes(const ThCall *call) {
    double bytes = 0;
    for (int32_t i = 0; i < call->input_count; i++)
        bytes += bytes_of(&call->inputs[i]);
    for (int32_t i = 0; i < call->output_count; i++)
        bytes += bytes_of(&call->outputs[i]);
    return bytes;
}

double plan_operations(const Plan *plan) {
    double total = 0;
    for (int64_t i = 0; i < plan->steps.count; i++)
        total += call_operations(&plan->steps.items[i].call);
    return total;
}

double plan_traffic(const Plan *plan, const Sharding *sharding, Circle circle) {
    double total = 0;
    for (int64_t i = 0; i < plan->steps.count; i++) {
        const Transfer *transfer = plan->steps.items[i].transfer;
        if (!transfer || plan->steps.items[i].awaits || transfer->circle != circle)
            continue;
        const ThCollective *what = &transfer->collective;
        double ranks = (double)sharding_circle_size(sharding, transfer->circle);
        total += (double)(what->count * th_dtype_size(what->dtype)) * (ranks - 1) *
                 (what->kind == TH_ALL_REDUCE ? 2 / ranks : 1);
    }
    return total;
}

int64_t plan_own_bytes(const Plan *plan) {
    return LIST_BYTES(plan->steps) + LIST_BYTES(plan->buffers) + LIST_BYTES(plan->feeds) +
           pool_bytes(&plan->pool);
}
