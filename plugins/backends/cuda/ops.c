/* Which kernel runs which op, and when collected launches must start. */
#include "gpu.h"

static const Op *find_op(ThOpCode code) {
    switch (code) {
    case TH_OP_SUM:
    case TH_OP_MAX:
    case TH_OP_ARGMAX: return &reduce_op;
    case TH_OP_MATMUL:
    case TH_OP_LINEAR: return &product_op;
    case TH_OP_CONVOLUTION:
    case TH_OP_CONVOLUTION_INPUT_GRAD:
    case TH_OP_CONVOLUTION_WEIGHT_GRAD: return &convolution_op;
    case TH_OP_CONCAT: return &concat_op;
    case TH_OP_GATHER: return &gather_op;
    case TH_OP_SCATTER_ADD: return &scatter_add_op;
    case TH_OP_ARGSORT: return &argsort_op;
    case TH_OP_RANDOM: return &random_op;
    case TH_OP_ACTIVATION:
    case TH_OP_ACTIVATION_GRAD: return &elementwise_op;
    case TH_OP_SOFTMAX: return &softmax_op;
    case TH_OP_NORM:
    case TH_OP_NORM_GRAD:
    case TH_OP_GATED:
    case TH_OP_GATED_GRAD: return &grouped_op;
    case TH_OP_ROPE: return &rope_op;
    case TH_OP_RELATIVE_SCORES:
    case TH_OP_RELATIVE_SCORES_GRAD: return &relative_op;
    case TH_OP_ATTENTION:
    case TH_OP_ATTENTION_GRAD: return &attention_op;
    case TH_OP_TRELLIS: return &trellis_op;
    case TH_OP_SUM_SQUARES: return &sum_squares_op;
    case TH_OP_LERP: return &lerp_op;
    case TH_OP_ADAMW: return &adamw_op;
    default: return th_op_is_elementwise(code) ? &elementwise_op : NULL;
    }
}

/* int32 occurs in segments and masks. */
static bool is_float32(const ThCall *call) {
    for (int i = 1; i < call->input_count; i++) {
        ThDtype dtype = call->inputs[i].dtype;
        if (dtype && dtype != TH_F32 && dtype != TH_I32)
            return false;
    }
    return call->inputs[0].dtype == TH_F32;
}

bool ops_accept(const void *self, const ThCall *call) {
    const Op *op = find_op(call->op);
    return op && (op->accepts ? op->accepts(self, call) : is_float32(call));
}

ThStatus ops_prepare(void *self, const ThCall *call, ThPrepared *prepared, ThError *error) {
    const Op *op = find_op(call->op);
    if (!op)
        return th_fail(error, "the cuda back end has no kernel for op %d", call->op);
    prepared->kernel = op;
    return op->prepare ? op->prepare(self, call, prepared, error) : TH_OK;
}

static ThStatus check_start(ThError *error) {
    cudaError_t result = cudaGetLastError();
    if (result == cudaErrorNoKernelImageForDevice)
        return th_refuse(error, "cuda.so has no code for this GPU; add its compute capability to "
                                "TRAINHOST_CUDA_ARCHITECTURES and build again");
    return gpu_check(result, "starting a kernel", error);
}

ThStatus ops_flush(Gpu *gpu, ThError *error) {
    const Op *op = gpu->collecting;
    if (!op)
        return TH_OK;
    gpu->collecting = NULL;
    TH_TRY(op->flush(gpu, error));
    return check_start(error);
}

ThStatus ops_launch(Gpu *gpu, const Op *op, const ThCall *call, ThError *error) {
    const Op *waiting = gpu->collecting;
    if (waiting && waiting->joins && waiting->joins(gpu, call))
        op = waiting;
    else if (waiting && waiting != op)
        TH_TRY(ops_flush(gpu, error));
    gpu->collecting = op->flush ? op : NULL;
    TH_TRY(op->launch(gpu, call, error));
    return check_start(error);
}
