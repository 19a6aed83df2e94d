/* The back end's state, and its ops. All work goes to one stream. */
#ifndef CUDA_GPU_H
#define CUDA_GPU_H

#include <cuda_runtime_api.h>
#include <trainhost/backend.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Bad data that a kernel met. The first is kept on the device, and the next download reports it. */
typedef struct Fault {
    int32_t kind;
    int64_t value, limit;
} Fault;

enum { FAULT_INDEX = 1, FAULT_FIRST_SEGMENT, FAULT_SEGMENT_ORDER, FAULT_LAST_SEGMENT };

enum { STAGING_SLOTS = 8 };

/* Pinned memory that uploads pass through: a ring of slots, each filled from its start. */
typedef struct Staging {
    char *memory;
    int64_t slot_bytes, slot, used;
    cudaEvent_t emptied[STAGING_SLOTS];
} Staging;

typedef struct Gpu {
    bool tf32, cublas, bias_epilogue, gelu_epilogue, multi_tensor;
    bool cudnn_attention, cudnn_convolution, deterministic_attention;
    double workspace_mib;
    int64_t staging_mib;

    const ThHost *host;
    int index;
    struct cudaDeviceProp properties;
    cudaStream_t stream;
    Staging staging;
    Fault *fault;                /* on the device */
    Fault *seen_fault;           /* pinned */
    const struct Op *collecting; /* the op that has launches yet to start, or NULL */
    struct Blas *blas;
    struct Cudnn *cudnn;
    struct Updates *updates;
    struct Products *products;
    /* Of collected launches that were started by a call which cannot report it. */
    ThStatus late_status;
    ThError late_error;
    char description[320];
} Gpu;

/* To add an op, define one of these and list it in ops.c. */
typedef struct Op {
    /* Queues the work. The caller checks that kernels did start. */
    ThStatus (*launch)(Gpu *gpu, const ThCall *call, ThError *error);
    /* Optional: asks for dense inputs and a workspace. It may also change `prepared->kernel` to
     * another Op, which then gets the launches. */
    ThStatus (*prepare)(Gpu *gpu, const ThCall *call, ThPrepared *prepared, ThError *error);
    /* Optional: declines some calls of a fused op. Without it, all in float32 are taken. */
    bool (*accepts)(const Gpu *gpu, const ThCall *call);
    /* Set by ops whose launches may be collected: starts them. Called before any other work. */
    ThStatus (*flush)(Gpu *gpu, ThError *error);
    /* Optional, beside `flush`: takes over the launch of another op that comes next. */
    bool (*joins)(const Gpu *gpu, const ThCall *next);
} Op;

extern const Op elementwise_op, random_op;             /* kernels/elementwise.cu */
extern const Op concat_op;                             /* kernels/concat.cu */
extern const Op reduce_op;                             /* kernels/reduce.cu */
extern const Op gather_op, scatter_add_op, argsort_op; /* kernels/indexing.cu */
extern const Op softmax_op, rope_op;                   /* kernels/rows.cu */
extern const Op grouped_op;                            /* kernels/norms.cu */
extern const Op attention_op;                          /* kernels/attention.cu */
extern const Op convolution_op;                        /* convolution.c */
extern const Op relative_op;                           /* kernels/relative.cu */
extern const Op trellis_op;                            /* kernels/trellis.cu */
extern const Op product_op;                            /* products.c */
extern const Op sum_squares_op, lerp_op, adamw_op;     /* updates.c */

/* ---- cuda.c ---- */

/* TH_OK, or a failure that says what was being done. */
ThStatus gpu_check(cudaError_t result, const char *doing, ThError *error);

/* ---- library.c ---- */

typedef struct LibraryFunction {
    const char *name;
    void *pointer; /* to the function pointer that is to be set */
} LibraryFunction;

/* Opens one of NVIDIA's libraries, such as "libcublasLt.so.13", for the rest of the process. */
ThStatus library_open(const char *file, const LibraryFunction *functions, int64_t count,
                      ThError *error);

/* ---- memory.c ---- */

ThStatus memory_start(Gpu *gpu, ThError *error);
void memory_stop(Gpu *gpu);
ThStatus memory_allocate(int64_t bytes, void **memory, ThError *error);
/* Done with `from` when it returns, but waits for the GPU only if all staging is in use. */
ThStatus memory_upload(Gpu *gpu, void *to, const void *from, int64_t bytes, ThError *error);
ThStatus memory_download(Gpu *gpu, void *to, const void *from, int64_t bytes, ThError *error);

/* ---- ops.c ---- */

bool ops_accept(const void *self, const ThCall *call);
ThStatus ops_prepare(void *self, const ThCall *call, ThPrepared *prepared, ThError *error);
ThStatus ops_launch(Gpu *gpu, const Op *op, const ThCall *call, ThError *error);
/* Starts the launches that have been collected. */
ThStatus ops_flush(Gpu *gpu, ThError *error);

/* ---- products.c ---- */

ThStatus products_start(Gpu *gpu, ThError *error);
void products_stop(Gpu *gpu);
/* Queues out [..., m, n] = a [..., m, k] @ b [..., k, n], with any strides. It is fast where each
 * matrix is dense along one axis, and `out` along its last. It may add to `out`. */
ThStatus product_start(Gpu *gpu, const ThView *out, const ThView *a, const ThView *b, bool adds,
                       ThError *error);

/* ---- cudnn/ ---- */

/* Each ends an op's `prepare`, and takes the call over if cuDNN has a plan for it. */
ThStatus cudnn_offer_attention(Gpu *gpu, const ThCall *call, ThPrepared *prepared, ThError *error);
ThStatus cudnn_offer_convolution(Gpu *gpu, const ThCall *call, ThPrepared *prepared,
                                 ThError *error);
void cudnn_stop(Gpu *gpu);

/* ---- updates.c ---- */

ThStatus updates_start(Gpu *gpu, ThError *error);
void updates_stop(Gpu *gpu);

/* ---- kernels/reduce.cu ---- */

/* Queues the sum over `count` axes from `axis` on. They must have one stride, as must those before
 * and those after. Without a workspace, a long sum is not shared among blocks. */
void sum_start(Gpu *gpu, const ThView *out, const ThView *x, int64_t axis, int64_t count,
               void *workspace);
int64_t sum_workspace_bytes(const ThView *x, int64_t axis, int64_t count);

/* The same as product_start for any types, slowly. */
void plain_product_start(Gpu *gpu, const ThView *out, const ThView *a, const ThView *b, bool adds);

/* ---- kernels/elementwise.cu ---- */

/* Queues a copy between views of one shape, with any strides and types. */
void copy_view(Gpu *gpu, const ThView *to, const ThView *from);

#ifdef __cplusplus
}
#endif

#endif
