/* A stand-in for cuBLASLt: column-major products on the emulated GPU. It refuses whatever the
 * library's documentation forbids, and each kernel that it offers needs all the alignment and
 * workspace that the heuristic was promised.
 *
 *   EMULATED_CUBLASLT_KERNELS   1 has none with an epilogue, 0 none at all; 2 */
#include <cublasLt.h>
#include <math.h>
#include <stdlib.h>

#include "emulator/emulator.h"
#include "formats/convert.h"

#define REQUIRE(rule)                                                                              \
    do {                                                                                           \
        if (!(rule)) {                                                                             \
            fprintf(stderr, "emulated cuBLASLt: it is not so that %s\n", #rule);                   \
            return CUBLAS_STATUS_INVALID_VALUE;                                                    \
        }                                                                                          \
    } while (0)

#define REQUIRE_SUCCESS(call)                                                                      \
    do {                                                                                           \
        cublasStatus_t status = (call);                                                            \
        if (status != CUBLAS_STATUS_SUCCESS)                                                       \
            return status;                                                                         \
    } while (0)

/* Within a switch over attributes. */
#define ATTRIBUTE(name, field)                                                                     \
    case name:                                                                                     \
        REQUIRE(size == sizeof(field));                                                            \
        memcpy(&(field), value, size);                                                             \
        return CUBLAS_STATUS_SUCCESS

enum { A, B, C, D, BIAS, AUX, OPERANDS, MOST_ALIGNMENT = 256, MOST_BATCHES = 65535 };

typedef struct Layout {
    ThDtype dtype;
    int64_t rows, columns, leading, batch_stride;
    int32_t batch;
} Layout;

typedef struct Operation {
    bool is_tf32;
    int32_t transposes[2];
    uint32_t epilogue;
    char *bias, *aux;
    int64_t aux_leading;
} Operation;

typedef struct Preference {
    uint64_t workspace_bytes;
    uint32_t reductions, alignments[OPERANDS];
} Preference;

/* What a cublasLtMatmulAlgo_t holds. */
typedef struct Algorithm {
    Preference needs;
    uint32_t epilogue;
    ThDtype input, output;
} Algorithm;

_Static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t), "it must fit");

/* ---- Handles and descriptors ---- */

static cublasStatus_t create(void *made, const void *initial, size_t size) {
    void *copy = malloc(size);
    if (!copy)
        return CUBLAS_STATUS_ALLOC_FAILED;
    memcpy(copy, initial, size);
    memcpy(made, &copy, sizeof copy);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t destroy(void *descriptor) {
    REQUIRE(descriptor);
    free(descriptor);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    return create(handle, "", 1);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    return destroy(handle);
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_INVALID_VALUE ? "an unsupported value or parameter was passed"
                                                 : "the function failed";
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
    REQUIRE(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF);
    ThDtype dtype = type == CUDA_R_32F ? TH_F32 : type == CUDA_R_16F ? TH_F16 : TH_BF16;
    return create(layout, &(Layout){dtype, (int64_t)rows, (int64_t)columns, leading, 0, 1},
                  sizeof(Layout));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t size) {
    Layout *layout = (Layout *)descriptor;
    switch (attribute) {
        ATTRIBUTE(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, layout->batch);
        ATTRIBUTE(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout->batch_stride);
    default: return CUBLAS_STATUS_INVALID_VALUE;
    }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
    REQUIRE(compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    REQUIRE(scale == CUDA_R_32F);
    return create(
        operation,
        &(Operation){compute != CUBLAS_COMPUTE_32F, .epilogue = CUBLASLT_EPILOGUE_DEFAULT},
        sizeof(Operation));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    return destroy(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t size) {
    Operation *operation = (Operation *)descriptor;
    switch (attribute) {
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_TRANSA, operation->transposes[A]);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_TRANSB, operation->transposes[B]);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_EPILOGUE, operation->epilogue);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operation->bias);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, operation->aux);
        ATTRIBUTE(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, operation->aux_leading);
    default: return CUBLAS_STATUS_INVALID_VALUE;
    }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    Preference initial = {0,
                          CUBLASLT_REDUCTION_SCHEME_MASK,
                          {MOST_ALIGNMENT, MOST_ALIGNMENT, MOST_ALIGNMENT, MOST_ALIGNMENT}};
    return create(preference, &initial, sizeof initial);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t size) {
    Preference *preference = (Preference *)descriptor;
    switch (attribute) {
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, preference->workspace_bytes);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, preference->reductions);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, preference->alignments[A]);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, preference->alignments[B]);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, preference->alignments[C]);
        ATTRIBUTE(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, preference->alignments[D]);
    default: return CUBLAS_STATUS_INVALID_VALUE;
    }
}

/* ---- The rules ---- */

typedef struct Problem {
    Operation operation;
    Layout layouts[OPERANDS]; /* the types of absent ones are 0 */
    char *data[OPERANDS], *workspace;
    int64_t m, n, k, workspace_bytes;
    float alpha, beta;
} Problem;

static cublasStatus_t read_problem(Problem *p, cublasLtMatmulDesc_t operation,
                                   const cublasLtMatrixLayout_t *layouts) {
    REQUIRE(operation && layouts[A] && layouts[B] && layouts[C] && layouts[D]);
    *p = (Problem){*(const Operation *)operation};
    for (int i = A; i <= D; i++) {
        const Layout *layout = memcpy(&p->layouts[i], layouts[i], sizeof(Layout));
        REQUIRE(layout->rows > 0 && layout->columns > 0 && layout->columns <= INT32_MAX);
        REQUIRE(layout->leading >= layout->rows && layout->leading <= INT32_MAX);
        REQUIRE(layout->batch == p->layouts[A].batch && layout->batch_stride >= 0);
    }
    const Layout *a = &p->layouts[A], *b = &p->layouts[B], *c = &p->layouts[C], *d = &p->layouts[D];
    const Operation *op = &p->operation;
    bool turns_a = op->transposes[A] == CUBLAS_OP_T, turns_b = op->transposes[B] == CUBLAS_OP_T;
    p->m = d->rows, p->n = d->columns, p->k = turns_a ? a->rows : a->columns;
    REQUIRE((turns_a ? a->columns : a->rows) == p->m && c->rows == p->m && c->columns == p->n);
    REQUIRE((turns_b ? b->columns : b->rows) == p->k && (turns_b ? b->rows : b->columns) == p->n);
    REQUIRE(d->batch >= 1 && d->batch <= MOST_BATCHES && (d->batch == 1 || d->batch_stride > 0));
    REQUIRE(a->dtype == b->dtype && c->dtype == d->dtype &&
            (d->dtype == a->dtype || d->dtype == TH_F32));
    REQUIRE(!op->is_tf32 || a->dtype == TH_F32);
    if (op->epilogue == CUBLASLT_EPILOGUE_DEFAULT)
        return CUBLAS_STATUS_SUCCESS;
    REQUIRE(op->bias);
    p->layouts[BIAS] = (Layout){d->dtype, p->m, 1, p->m, 0, d->batch};
    p->data[BIAS] = op->bias;
    if (op->epilogue == CUBLASLT_EPILOGUE_BIAS)
        return CUBLAS_STATUS_SUCCESS;
    REQUIRE(op->epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS && op->aux && d->batch == 1);
    REQUIRE(op->aux_leading % 8 == 0 && op->aux_leading >= p->m);
    p->layouts[AUX] = (Layout){d->dtype, p->m, p->n, op->aux_leading, 0, 1};
    p->data[AUX] = op->aux;
    return CUBLAS_STATUS_SUCCESS;
}

static uint32_t alignment_of(const void *data) {
    uintptr_t bits = (uintptr_t)data | MOST_ALIGNMENT;
    return (uint32_t)(bits & -bits);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t *results,
                                              int *count) {
    Problem p;
    REQUIRE(handle && preference && wanted > 0);
    REQUIRE_SUCCESS(read_problem(&p, operation, (cublasLtMatrixLayout_t[]){a, b, c, d}));
    emulator_trace("heuristic");
    long kernels = emulator_setting("EMULATED_CUBLASLT_KERNELS", 2);
    *count = kernels > (p.data[BIAS] != NULL);
    if (!*count) /* it has both ways to say so */
        return kernels ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
    Algorithm algorithm = {*(const Preference *)preference, p.operation.epilogue,
                           p.layouts[A].dtype, p.layouts[D].dtype};
    for (int i = BIAS; i <= AUX; i++)
        algorithm.needs.alignments[i] = alignment_of(p.data[i]);
    *results = (cublasLtMatmulHeuristicResult_t){.workspaceSize = algorithm.needs.workspace_bytes};
    memcpy(&results->algo, &algorithm, sizeof algorithm);
    return CUBLAS_STATUS_SUCCESS;
}

static size_t extent(const Layout *layout) {
    int64_t count = (layout->batch - 1) * layout->batch_stride +
                    (layout->columns - 1) * layout->leading + layout->rows;
    return (size_t)(count * th_dtype_size(layout->dtype));
}

static bool overlap(const Problem *p, int one, int other) {
    uintptr_t a = (uintptr_t)p->data[one], b = (uintptr_t)p->data[other];
    return a && b && a < b + extent(&p->layouts[other]) && b < a + extent(&p->layouts[one]);
}

static cublasStatus_t check_memory(const Problem *p, const Algorithm *algorithm) {
    REQUIRE(algorithm->epilogue == p->operation.epilogue);
    REQUIRE(algorithm->input == p->layouts[A].dtype && algorithm->output == p->layouts[D].dtype);
    REQUIRE((uint64_t)p->workspace_bytes >= algorithm->needs.workspace_bytes);
    REQUIRE(alignment_of(p->workspace) == MOST_ALIGNMENT);
    REQUIRE(!p->workspace_bytes ||
            emulator_is_device_memory(p->workspace, (size_t)p->workspace_bytes));
    for (int i = 0; i < OPERANDS; i++) {
        if (!p->layouts[i].dtype)
            continue;
        REQUIRE(emulator_is_device_memory(p->data[i], extent(&p->layouts[i])));
        REQUIRE(alignment_of(p->data[i]) >= algorithm->needs.alignments[i]);
        REQUIRE(i == D || (i == C && p->data[C] == p->data[D]) || !overlap(p, i, D));
        REQUIRE(i == AUX || !overlap(p, i, AUX));
    }
    return CUBLAS_STATUS_SUCCESS;
}

/* ---- The arithmetic ---- */

static char *column_of(const Problem *p, int operand, int64_t batch, int64_t column) {
    const Layout *layout = &p->layouts[operand];
    return p->data[operand] +
           (batch * layout->batch_stride + column * layout->leading) * th_dtype_size(layout->dtype);
}

static void read_column(const Problem *p, int operand, int64_t batch, int64_t column, float *to) {
    const Layout *layout = &p->layouts[operand];
    elements_convert(to, TH_F32, column_of(p, operand, batch, column), layout->dtype, layout->rows);
}

/* op(A) or op(B), column-major and dense. `line` has room for one stored column. */
static void read_operand(const Problem *p, int operand, int64_t batch, float *to, float *line) {
    const Layout *layout = &p->layouts[operand];
    bool turns = p->operation.transposes[operand] == CUBLAS_OP_T;
    for (int64_t j = 0; j < layout->columns; j++) {
        read_column(p, operand, batch, j, line);
        for (int64_t i = 0; i < layout->rows; i++) {
            int exponent = 0; /* TF32 has 11 significant bits */
            float value =
                p->operation.is_tf32 ? roundf(frexpf(line[i], &exponent) * 2048) / 2048 : line[i];
            to[turns ? i * layout->columns + j : j * layout->rows + i] =
                exponent ? ldexpf(value, exponent) : value;
        }
    }
}

static void add_column(const Problem *p, int operand, int64_t batch, int64_t column, float weight,
                       float *sum, float *line) {
    read_column(p, operand, batch, column, line);
    for (int64_t i = 0; i < p->m; i++)
        sum[i] += weight * line[i];
}

static void finish_column(const Problem *p, int64_t batch, int64_t column, float *sum,
                          float *line) {
    ThDtype dtype = p->layouts[D].dtype;
    if (p->beta != 0)
        add_column(p, C, batch, column, p->beta, sum, line);
    if (p->data[BIAS])
        add_column(p, BIAS, 0, 0, 1, sum, line);
    if (p->data[AUX])
        elements_convert(column_of(p, AUX, 0, column), dtype, sum, TH_F32, p->m);
    for (int64_t i = 0; p->data[AUX] && i < p->m; i++)
        sum[i] *= 0.5F * (1 + tanhf(0.79788456F * sum[i] * (1 + 0.044715F * sum[i] * sum[i])));
    elements_convert(column_of(p, D, batch, column), dtype, sum, TH_F32, p->m);
}

static bool run_product(void *context) {
    const Problem *p = context;
    int64_t m = p->m, n = p->n, k = p->k;
    float *a = malloc((size_t)(m * k + k * n + m + (m + n + k)) * sizeof *a);
    if (!a) {
        emulator_fault("cuBLASLt's stand-in is out of memory");
        return true;
    }
    float *b = a + m * k, *sum = b + k * n, *line = sum + m;
    for (int64_t batch = 0; batch < p->layouts[D].batch; batch++) {
        read_operand(p, A, batch, a, line);
        read_operand(p, B, batch, b, line);
        for (int64_t j = 0; j < n; j++) {
            memset(sum, 0, (size_t)m * sizeof *sum);
            for (int64_t l = 0; l < k; l++) {
                float weight = p->alpha * b[j * k + l];
                for (int64_t i = 0; i < m; i++)
                    sum[i] += a[l * m + i] * weight;
            }
            finish_column(p, batch, j, sum, line);
        }
    }
    free(a);
    return true;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *chosen,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream) {
    Problem p;
    Algorithm algorithm;
    REQUIRE(handle && alpha && beta && chosen);
    REQUIRE_SUCCESS(read_problem(
        &p, operation, (cublasLtMatrixLayout_t[]){a_layout, b_layout, c_layout, d_layout}));
    p.data[A] = (char *)a, p.data[B] = (char *)b, p.data[C] = (char *)c, p.data[D] = d;
    p.alpha = *(const float *)alpha, p.beta = *(const float *)beta;
    p.workspace = workspace, p.workspace_bytes = (int64_t)workspace_bytes;
    memcpy(&algorithm, chosen, sizeof algorithm);
    REQUIRE_SUCCESS(check_memory(&p, &algorithm));
    emulator_trace("product in %s%s%s",
                   p.operation.is_tf32 ? "tf32" : th_dtype_name(p.layouts[A].dtype),
                   p.data[BIAS] ? " with bias" : "", p.data[AUX] ? " and gelu" : "");
    return emulator_enqueue(stream, run_product, &p, sizeof p) == cudaSuccess
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_EXECUTION_FAILED;
}
