/* In place of this folder's other files, where the build found no cuDNN. */
#include "../gpu.h"
#include "../views.h"

static ThStatus refuse_if(bool is_wanted, const ThCall *call, const char *key, ThError *error) {
    if (!is_wanted || !is_narrow(call->outputs[0].dtype))
        return TH_OK;
    return th_refuse(error,
                     "cuda.so was built without cuDNN; install cuDNN 9 and build again, or set "
                     "backend.%s to false, for a slower kernel",
                     key);
}

ThStatus cudnn_offer_attention(Gpu *gpu, const ThCall *call, ThPrepared *prepared, ThError *error) {
    (void)prepared;
    return refuse_if(gpu->cudnn_attention, call, "cudnn_attention", error);
}

ThStatus cudnn_offer_convolution(Gpu *gpu, const ThCall *call, ThPrepared *prepared,
                                 ThError *error) {
    (void)prepared;
    return refuse_if(gpu->cudnn_convolution, call, "cudnn_convolution", error);
}

void cudnn_stop(Gpu *gpu) {
    (void)gpu;
}
