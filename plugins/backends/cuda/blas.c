/* cuBLASLt is column-major, so it is asked for the transposed product: out' = b' @ a'. */
#include "blas.h"

#include <cublasLt.h>
#include <trainhost/random.h>

/* clang-format off */
#define LIBRARY_FUNCTIONS(X) \
    X(Create) X(Destroy) X(GetStatusString) X(Matmul) X(MatmulAlgoGetHeuristic) \
    X(MatmulDescCreate) X(MatmulDescDestroy) X(MatmulDescSetAttribute) \
    X(MatrixLayoutCreate) X(MatrixLayoutDestroy) X(MatrixLayoutSetAttribute) \
    X(MatmulPreferenceCreate) X(MatmulPreferenceDestroy) X(MatmulPreferenceSetAttribute)
/* clang-format on */

/* No kernel gains from more alignment. Admitting to more would let addresses choose the kernel, and
 * with it the last bits of the result. */
enum { FULL_ALIGNMENT = 16, CHOICES = 4096, KEY_WORDS = 16, HOPPER = 9 };

/* The heuristic's answer to one question. */
typedef struct Choice {
    int64_t key[KEY_WORDS];
    bool exists;
    cublasLtMatmulAlgo_t algorithm;
} Choice;

typedef struct Blas {
#define POINTER(name) __typeof__ (&cublasLt##name)(name);
    LIBRARY_FUNCTIONS(POINTER)
    cublasLtHandle_t handle;
    char *workspace;
    uint64_t workspace_bytes;
    Choice choices[CHOICES]; /* by the key's hash; a newcomer replaces what is there */
} Blas;

#define BLAS_TRY(call)                                                                             \
    do {                                                                                           \
        cublasStatus_t blas_status = (call);                                                       \
        if (blas_status != CUBLAS_STATUS_SUCCESS)                                                  \
            return blas_status;                                                                    \
    } while (0)

/* The library checks the size of each attribute, so `Type` must be the documented one. */
#define SET(function, descriptor, attribute, Type, value)                                          \
    BLAS_TRY(blas->function(descriptor, attribute, &(Type){value}, sizeof(Type)))

ThStatus blas_start(Gpu *gpu, ThError *error) {
    char file[32];
    Blas *blas = gpu->blas = calloc(1, sizeof *blas);
    if (!blas)
        return th_out_of_memory(error);
#define ENTRY(name) {"cublasLt" #name, &blas->name},
    const LibraryFunction functions[] = {LIBRARY_FUNCTIONS(ENTRY)};
    snprintf(file, sizeof file, "libcublasLt.so.%d", CUBLAS_VER_MAJOR);
    TH_TRY(library_open(file, functions, TH_COUNT(functions), error));
    cublasStatus_t status = blas->Create(&blas->handle);
    if (status != CUBLAS_STATUS_SUCCESS)
        return th_fail(error, "cuBLASLt cannot start: %s", blas->GetStatusString(status));
    blas->workspace_bytes = (uint64_t)(gpu->properties.major >= HOPPER ? 32 : 4) << 20;
    return memory_allocate((int64_t)blas->workspace_bytes, (void **)&blas->workspace, error);
}

void blas_stop(Gpu *gpu) {
    Blas *blas = gpu->blas;
    if (!blas)
        return;
    if (blas->handle)
        blas->Destroy(blas->handle);
    (void)cudaFree(blas->workspace);
    free(blas);
}

/* ---- Describing a product ---- */

typedef struct Description {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t first, second, out;
    cublasLtMatmulPreference_t preference;
} Description;

static uint32_t alignment_of(const void *data) {
    uintptr_t bits = (uintptr_t)data | FULL_ALIGNMENT;
    return data ? (uint32_t)(bits & -bits) : 0;
}

static cublasStatus_t describe_matrices(const Blas *blas, const Matrices *matrices, int64_t batch,
                                        int64_t rows, int64_t columns,
                                        cublasLtMatrixLayout_t *layout) {
    ThDtype dtype = matrices->dtype;
    cudaDataType type = dtype == TH_F32 ? CUDA_R_32F : dtype == TH_F16 ? CUDA_R_16F : CUDA_R_16BF;
    int64_t along = matrices->is_transposed ? rows : columns,
            lines = matrices->is_transposed ? columns : rows;
    BLAS_TRY(
        blas->MatrixLayoutCreate(layout, type, (uint64_t)along, (uint64_t)lines, matrices->stride));
    if (batch > 1) {
        SET(MatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t,
            (int32_t)batch);
        SET(MatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
            matrices->batch_stride);
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set_epilogue(const Blas *blas, const Gemm *gemm,
                                   cublasLtMatmulDesc_t operation) {
    if (!gemm->bias)
        return CUBLAS_STATUS_SUCCESS;
    SET(MatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t,
        gemm->before_gelu ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_BIAS);
    SET(MatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, const void *,
        gemm->bias);
    if (gemm->before_gelu) {
        SET(MatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, void *,
            gemm->before_gelu);
        SET(MatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t,
            gemm->out.stride);
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t describe(const Blas *blas, const Gemm *gemm, Description *d) {
    BLAS_TRY(blas->MatmulDescCreate(
        &d->operation, gemm->may_round_to_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
        CUDA_R_32F));
    SET(MatmulDescSetAttribute, d->operation, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
        gemm->b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    SET(MatmulDescSetAttribute, d->operation, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
        gemm->a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    BLAS_TRY(describe_matrices(blas, &gemm->b, gemm->batch, gemm->k, gemm->n, &d->first));
    BLAS_TRY(describe_matrices(blas, &gemm->a, gemm->batch, gemm->m, gemm->k, &d->second));
    return describe_matrices(blas, &gemm->out, gemm->batch, gemm->m, gemm->n, &d->out);
}

static void free_description(const Blas *blas, const Description *d) {
    const cublasLtMatrixLayout_t layouts[] = {d->first, d->second, d->out};
    for (int i = 0; i < TH_COUNT(layouts); i++)
        if (layouts[i])
            blas->MatrixLayoutDestroy(layouts[i]);
    if (d->operation)
        blas->MatmulDescDestroy(d->operation);
    if (d->preference)
        blas->MatmulPreferenceDestroy(d->preference);
}

/* ---- Choosing a kernel ---- */

static cublasStatus_t state_preferences(const Blas *blas, const Gemm *gemm, Description *d) {
    BLAS_TRY(blas->MatmulPreferenceCreate(&d->preference));
#define PREFER(what, Type, value)                                                                  \
    SET(MatmulPreferenceSetAttribute, d->preference, CUBLASLT_MATMUL_PREF_##what, Type, value)
    PREFER(MAX_WORKSPACE_BYTES, uint64_t, blas->workspace_bytes);
    /* The other ways to split a sum round its parts to the output's type. */
    PREFER(REDUCTION_SCHEME_MASK, uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    PREFER(MIN_ALIGNMENT_A_BYTES, uint32_t, alignment_of(gemm->b.data));
    PREFER(MIN_ALIGNMENT_B_BYTES, uint32_t, alignment_of(gemm->a.data));
    PREFER(MIN_ALIGNMENT_C_BYTES, uint32_t, alignment_of(gemm->out.data));
    PREFER(MIN_ALIGNMENT_D_BYTES, uint32_t, alignment_of(gemm->out.data));
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t ask_heuristic(const Blas *blas, const Gemm *gemm, Description *d,
                                    Choice *choice) {
    /* It judges an epilogue's alignment from its pointers: show it the worst that share the key. */
    Gemm shown = *gemm;
    shown.bias = gemm->bias ? blas->workspace + alignment_of(gemm->bias) : NULL;
    shown.before_gelu =
        gemm->before_gelu ? blas->workspace + alignment_of(gemm->before_gelu) : NULL;
    BLAS_TRY(set_epilogue(blas, &shown, d->operation));
    BLAS_TRY(state_preferences(blas, gemm, d));
    cublasLtMatmulHeuristicResult_t best = {0};
    int count = 0;
    cublasStatus_t status =
        blas->MatmulAlgoGetHeuristic(blas->handle, d->operation, d->first, d->second, d->out,
                                     d->out, d->preference, 1, &best, &count);
    choice->exists =
        status == CUBLAS_STATUS_SUCCESS && count > 0 && best.state == CUBLAS_STATUS_SUCCESS;
    choice->algorithm = best.algo;
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? CUBLAS_STATUS_SUCCESS : status;
}

static Choice question_of(const Gemm *gemm) {
    Choice question = {{gemm->batch, gemm->m, gemm->n, gemm->k,
                        gemm->adds + 2 * gemm->may_round_to_tf32, alignment_of(gemm->bias),
                        alignment_of(gemm->before_gelu)}};
    const Matrices *all[] = {&gemm->out, &gemm->a, &gemm->b};
    int64_t *word = question.key + KEY_WORDS;
    for (int i = 0; i < TH_COUNT(all); i++) {
        *--word = all[i]->stride;
        *--word = all[i]->batch_stride;
        *--word =
            all[i]->dtype << 16 | all[i]->is_transposed << 8 | (int)alignment_of(all[i]->data);
    }
    return question;
}

static cublasStatus_t choose(Blas *blas, const Gemm *gemm, Description *d, const Choice **choice) {
    Choice question = question_of(gemm);
    uint64_t hash = 0;
    for (int i = 0; i < KEY_WORDS; i++)
        hash = th_random_bits(hash, (uint64_t)question.key[i]);
    Choice *known = &blas->choices[hash % CHOICES];
    *choice = known;
    if (memcmp(known->key, question.key, sizeof question.key) != 0) {
        BLAS_TRY(ask_heuristic(blas, gemm, d, &question));
        *known = question;
    }
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t multiply(Gpu *gpu, const Gemm *gemm, Description *d, bool *is_queued) {
    Blas *blas = gpu->blas;
    const Choice *choice;
    float alpha = 1, beta = gemm->adds;
    BLAS_TRY(describe(blas, gemm, d));
    BLAS_TRY(choose(blas, gemm, d, &choice));
    if (!(*is_queued = choice->exists))
        return CUBLAS_STATUS_SUCCESS;
    BLAS_TRY(set_epilogue(blas, gemm, d->operation));
    return blas->Matmul(blas->handle, d->operation, &alpha, gemm->b.data, d->first, gemm->a.data,
                        d->second, &beta, gemm->out.data, d->out, gemm->out.data, d->out,
                        &choice->algorithm, blas->workspace, blas->workspace_bytes, gpu->stream);
}

ThStatus blas_multiply(Gpu *gpu, const Gemm *gemm, bool *is_queued, ThError *error) {
    Description description = {0};
    cublasStatus_t status = multiply(gpu, gemm, &description, is_queued);
    free_description(gpu->blas, &description);
    if (status == CUBLAS_STATUS_SUCCESS)
        return TH_OK;
    return th_fail(error,
                   "cuBLASLt failed on %lld products [%lld,%lld] @ [%lld,%lld] in %s: %s; "
                   "the back end's options bias_epilogue and cublas switch it off",
                   (long long)gemm->batch, (long long)gemm->m, (long long)gemm->k,
                   (long long)gemm->k, (long long)gemm->n, th_dtype_name(gemm->a.dtype),
                   gpu->blas->GetStatusString(status));
}
