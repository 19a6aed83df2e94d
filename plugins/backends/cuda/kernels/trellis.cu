/* Sums over the paths of a trellis: a block for each sequence, whose threads share the states. */
#include <trainhost/trellis.h>

#include "common.cuh"

#define EACH_STATE(x) for (int64_t state = threadIdx.x; state < (x).states; state += BLOCK)

KERNEL trellis(IN_PLACE ThTrellis first) {
    ThTrellis x = th_trellis_at(first, blockIdx.x);
    int64_t length = th_trellis_length(&x);
    EACH_STATE (x)
        th_trellis_begin(&x, state);
    for (int64_t step = length - 1; step >= 0; step--) {
        __syncthreads();
        EACH_STATE (x)
            th_trellis_split(&x, step, state);
    }
    if (threadIdx.x == 0)
        *x.total = (float)th_trellis_row(&x, 0)[0];
    for (int64_t step = 0; step < length; step++) {
        __syncthreads();
        EACH_STATE (x)
            th_trellis_visit(&x, step, state);
    }
}

static ThStatus prepare_trellis(Gpu *, const ThCall *call, ThPrepared *prepared, ThError *) {
    for (int i = 0; i < call->input_count; i++)
        require_dense_unless(th_view_is_dense(&call->inputs[i]), i, prepared);
    prepared->wide_inputs = call->inputs[0].dtype != TH_F32;
    prepared->workspace_bytes = th_trellis_workspace_bytes(call);
    return TH_OK;
}

static ThStatus launch_trellis(Gpu *gpu, const ThCall *call, ThError *) {
    LAUNCH(gpu, trellis, call->inputs[0].shape.dims[0], th_trellis_first(call));
    return TH_OK;
}

const Op trellis_op = {launch_trellis, prepare_trellis};
