/* The back end's state, and its ops. An op cuts a call into tasks, by shapes alone, and gives them
 * to the pool; the tasks call the kernels of simd/. */
#ifndef CPU_CPU_H
#define CPU_CPU_H

#include <trainhost/backend.h>

#include "pool.h"
#include "simd/kernels.h"

/* Enough elements of light work to be worth handing to another thread. */
enum { TASK_ELEMENTS = 8192 };
/* Likewise, multiplications. */
enum { TASK_PRODUCTS = 1 << 18 };

typedef struct Kernels {
    const MapKernels *maps;
    const MatrixKernels *matrices;
    const ProductKernels *products;
    const RowKernels *rows;
    const AttentionKernels *attention;
    Correlate *correlate;
    const RelativeKernels *relative;
} Kernels;

typedef struct Cpu {
    int64_t isa;

    int64_t threads;
    Kernels kernels;
    const ProductKernels *bfloat16_products; /* NULL without such instructions */
    Pool *pool;
    struct Packs *packs; /* of each thread: see blocks.h */
    char description[64];
} Cpu;

typedef struct Op {
    ThStatus (*launch)(const Cpu *cpu, const ThCall *call, ThError *error);
    /* Optional: asks for dense inputs and a workspace. */
    void (*prepare)(const Cpu *cpu, const ThCall *call, ThPrepared *prepared);
} Op;

extern const Op elementwise_op, adamw_op, concat_op, random_op; /* elementwise.c */
extern const Op reduce_op;                                      /* reduce.c */
extern const Op matmul_op;                                      /* matmul.c */
extern const Op convolution_op;                                 /* convolution.c */
extern const Op gather_op, scatter_add_op, argsort_op;          /* indexing.c */
extern const Op softmax_op, grouped_op, rope_op;                /* rowwise.c */
extern const Op attention_op;                                   /* attention.c */
extern const Op relative_op;                                    /* relative.c */
extern const Op trellis_op;                                     /* trellis.c */

#endif
