/* The `cpu` back end: float32 on a pool of threads, with kernels chosen for the processor. */
#include "cpu.h"

#include <sys/mman.h>

#include "blocks.h"

enum { ISA_AUTO, ISA_AVX512, ISA_AVX2, ISA_PORTABLE };

static const char *const isa_names[] = {"auto", "avx512", "avx2", "portable"};

static const ThOption options[] = {
    TH_CHOICE(Cpu, isa, "auto", "Instruction set of the kernels; auto takes the widest at hand",
              .range = "auto|avx512|avx2|portable"),
};

/* ---- Memory ---- */

enum { ALIGNMENT = 64, PAGE = 4096, HUGE_PAGE = 2 << 20 };

typedef struct Pages {
    volatile char *memory;
    int64_t bytes;
} Pages;

/* Linux hands pages out when they are first written: find out now whether they are there. */
static void touch_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    const Pages *pages = job;
    int64_t end = th_min_int(pages->bytes, (task + 1) * HUGE_PAGE);
    for (int64_t at = task * HUGE_PAGE; at < end; at += PAGE)
        pages->memory[at] = 0;
}

static ThStatus allocate(void *self, int64_t bytes, void **memory, ThError *error) {
    const Cpu *cpu = self;
    bool large = bytes >= HUGE_PAGE;
    if (posix_memalign(memory, large ? HUGE_PAGE : ALIGNMENT, (size_t)th_max_int(bytes, 1)))
        return th_fail(error, "out of memory: cannot allocate %lld bytes", (long long)bytes);
#ifdef MADV_HUGEPAGE
    if (large) /* only advice: the memory works without it */
        (void)madvise(*memory, (size_t)(bytes - bytes % HUGE_PAGE), MADV_HUGEPAGE);
#endif
    pool_run(cpu->pool, th_ceil_div(bytes, HUGE_PAGE), touch_task, &(Pages){*memory, bytes});
    return TH_OK;
}

static void release(void *self, void *memory) {
    (void)self;
    free(memory);
}

static ThStatus transfer(void *self, void *to, const void *from, int64_t bytes, ThError *error) {
    (void)self, (void)error;
    if (bytes)
        memcpy(to, from, (size_t)bytes);
    return TH_OK;
}

/* ---- Starting ---- */

#define KERNELS_OF(isa)                                                                            \
    ((Kernels){&isa##_maps, &isa##_matrices, &isa##_products, &isa##_rows, &isa##_attention,       \
               isa##_correlate, &isa##_relative})

/* Without tables if this processor cannot run them. */
static Kernels find_kernels(int64_t isa) {
#ifdef HAVE_X86_KERNELS
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (isa == ISA_AVX512 && avx2 && avx512)
        return KERNELS_OF(avx512);
    if (isa == ISA_AVX2 && avx2)
        return KERNELS_OF(avx2);
#endif
    return isa == ISA_PORTABLE ? KERNELS_OF(portable) : (Kernels){0};
}

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Cpu *cpu = self;
    int64_t isa = cpu->isa;
    while (cpu->isa == ISA_AUTO && !find_kernels(isa).maps)
        isa++;
    cpu->kernels = find_kernels(isa);
    if (!cpu->kernels.maps)
        return th_refuse(error, "isa: this processor has no %s; use \"auto\"", isa_names[isa]);
#ifdef HAVE_BFLOAT16_KERNELS
    if (isa == ISA_AVX512 && __builtin_cpu_supports("avx512bf16"))
        cpu->bfloat16_products = &bfloat16_products;
#endif
    cpu->threads = th_max_int(host->threads, 1);
    snprintf(cpu->description, sizeof cpu->description, "%lld thread%s, %s",
             (long long)cpu->threads, cpu->threads == 1 ? "" : "s", isa_names[isa]);
    TH_TRY(allocate(self, cpu->threads * (int64_t)sizeof(Packs), (void **)&cpu->packs, error));
    return pool_start(&cpu->pool, cpu->threads, error);
}

static void stop(void *self) {
    Cpu *cpu = self;
    pool_stop(cpu->pool);
    release(self, cpu->packs);
}

static const char *describe(const void *self) {
    return ((const Cpu *)self)->description;
}

static bool rounds_factors(const void *self, ThDtype dtype) {
    return dtype == TH_BF16 && ((const Cpu *)self)->bfloat16_products;
}

/* ---- Ops ---- */

static const Op *find_op(ThOpCode code) {
    switch (code) {
    case TH_OP_SUM:
    case TH_OP_MAX:
    case TH_OP_ARGMAX:
    case TH_OP_SUM_SQUARES: return &reduce_op;
    case TH_OP_MATMUL:
    case TH_OP_LINEAR: return &matmul_op;
    case TH_OP_CONVOLUTION:
    case TH_OP_CONVOLUTION_INPUT_GRAD:
    case TH_OP_CONVOLUTION_WEIGHT_GRAD: return &convolution_op;
    case TH_OP_CONCAT: return &concat_op;
    case TH_OP_GATHER: return &gather_op;
    case TH_OP_SCATTER_ADD: return &scatter_add_op;
    case TH_OP_ARGSORT: return &argsort_op;
    case TH_OP_RANDOM: return &random_op;
    case TH_OP_ACTIVATION:
    case TH_OP_ACTIVATION_GRAD:
    case TH_OP_LERP: return &elementwise_op;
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
    case TH_OP_ADAMW: return &adamw_op;
    default:
        return th_op_is_elementwise(code) && portable_maps.primitives[code] ? &elementwise_op
                                                                            : NULL;
    }
}

/* The fused kernels are for float32; int32 occurs in segments and masks. */
static bool accepts(const void *self, const ThCall *call) {
    (void)self;
    for (int i = 1; i < call->input_count; i++) {
        ThDtype dtype = call->inputs[i].dtype;
        if (dtype && dtype != TH_F32 && dtype != TH_I32)
            return false;
    }
    return call->inputs[0].dtype == TH_F32 && find_op(call->op);
}

static ThStatus prepare(void *self, const ThCall *call, ThPrepared *prepared, ThError *error) {
    const Op *op = find_op(call->op);
    if (!op)
        return th_fail(error, "the cpu back end has no kernel for op %d", call->op);
    prepared->kernel = op;
    if (op->prepare)
        op->prepare(self, call, prepared);
    return TH_OK;
}

static ThStatus launch(void *self, const void *kernel, const ThCall *call, ThError *error) {
    return ((const Op *)kernel)->launch(self, call, error);
}

TH_BACKEND_PLUGIN("cpu", Cpu, options, .summary = "Threaded, vectorised float32 kernels",
                  .start = start, .stop = stop, .real = TH_F32, .allocate = allocate,
                  .release = release, .upload = transfer, .download = transfer, .prepare = prepare,
                  .launch = launch, .accepts = accepts, .describe = describe,
                  .widens_bfloat16 = true, .rounds_factors = rounds_factors)
