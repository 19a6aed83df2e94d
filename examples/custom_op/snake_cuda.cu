#include <cuda_runtime_api.h>

#include "snake.h"

#ifdef __CUDACC__ /* trainhost's GPU emulator brings its own */
#define START_KERNEL(kernel, blocks, threads, stream, ...)                                         \
    kernel<<<blocks, threads, 0, stream>>>(__VA_ARGS__)
#endif

enum { THREADS = 256 };

static __global__ void snake(const float *x, const float *a, float *y, int64_t count,
                             int64_t channels) {
    int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (i < count)
        y[i] = snake_of(x[i], a[i % channels]);
}

/* It only queues the work, on the back end's stream. */
ThStatus snake_on_cuda(const ThCall *call, ThError *error) {
    const ThView *x = &call->inputs[0], *a = &call->inputs[1];
    int64_t count = th_shape_count(&x->shape);
    START_KERNEL(snake, (unsigned)th_ceil_div(count, THREADS), THREADS, (cudaStream_t)call->stream,
                 (const float *)x->data, (const float *)a->data, (float *)call->outputs[0].data,
                 count, a->shape.dims[0]);
    cudaError_t failure = cudaGetLastError();
    return failure == cudaSuccess ? (ThStatus)TH_OK
                                  : th_fail(error, "%s", cudaGetErrorString(failure));
}
