/* cuBLASLt, for row-major matrices. */
#ifndef CUDA_BLAS_H
#define CUDA_BLAS_H

#include "gpu.h"

typedef struct Matrices {
    void *data;
    ThDtype dtype;
    bool is_transposed; /* dense down its columns */
    int64_t stride, batch_stride;
} Matrices;

/* out [batch, m, n] = a [batch, m, k] @ b [batch, k, n]. Every size fits an int32. */
typedef struct Gemm {
    int64_t batch, m, n, k;
    Matrices out, a, b;
    bool adds, may_round_to_tf32;
    const void *bias;  /* optional: [n], of the output's type */
    void *before_gelu; /* optional, with a bias: gets the product, and `out` its tanh GELU */
} Gemm;

ThStatus blas_start(Gpu *gpu, ThError *error);
void blas_stop(Gpu *gpu);
/* Queues nothing if the library has no kernel for it, and says so in `is_queued`. */
ThStatus blas_multiply(Gpu *gpu, const Gemm *gemm, bool *is_queued, ThError *error);

#endif
