/* The float32 kernels: single-threaded loops over a piece of an op. Most sources in this folder are
 * compiled once for each instruction set, with ISA defined as its name. */
#ifndef CPU_SIMD_KERNELS_H
#define CPU_SIMD_KERNELS_H

#include <trainhost/opcodes.h>

/* ---- maps.c: elementwise work ---- */

enum { MAX_OPERANDS = 7 };

typedef struct Operand {
    char *data;
    int64_t row_bytes; /* from one row to the next */
    int64_t stride;    /* elements from one column to the next; 1 for an output */
} Operand;

/* A rectangle of elements. The outputs come first, then the inputs. */
typedef struct Block {
    int64_t rows, columns;
    Operand operands[MAX_OPERANDS];
} Block;

static inline void *block_row(const Block *block, int operand, int64_t row) {
    return block->operands[operand].data + row * block->operands[operand].row_bytes;
}

typedef void Map(const Block *block, const void *context);

typedef struct MapKernels {
    Map *primitives[TH_OP_SELECT + 1]; /* by opcode; a condition is one byte */
    Map *from_bytes, *from_int32, *from_bfloat16;
    Map *activations[TH_LAST_ACTIVATION + 1], *activation_grads[TH_LAST_ACTIVATION + 1];
    Map *lerp;
    Map *adamw; /* its context is the settings */
    /* Draws first .. first + count - 1 of the key. */
    void (*draw)(float *out, uint64_t key, int64_t first, int64_t count, bool normal);
} MapKernels;

/* ---- matrices.c: copies, transposes and reductions ---- */

typedef struct Matrix {
    float *data;
    int64_t row_stride, column_stride;
} Matrix;

static inline Matrix matrix_from(Matrix matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

static inline Matrix matrix_transposed(Matrix matrix) {
    return (Matrix){matrix.data, matrix.column_stride, matrix.row_stride};
}

typedef enum Fold { FOLD_SUM, FOLD_MAX, FOLD_SQUARES } Fold;

typedef struct MatrixKernels {
    /* Both matrices have a column stride of 1. Without data, `from` is zeros. */
    void (*copy)(Matrix to, Matrix from, int64_t rows, int64_t columns);
    /* to [columns, rows] = from [rows, columns], with such strides. */
    void (*transpose)(Matrix to, Matrix from, int64_t rows, int64_t columns);
    /* One result for each row, or each column, of x. Squares are folded by rows only. */
    void (*fold_rows)(Fold fold, double *out, Matrix x, int64_t rows, int64_t columns);
    void (*fold_columns)(Fold fold, double *out, Matrix x, int64_t rows, int64_t columns);
} MatrixKernels;

/* ---- products.c ---- */

/* out [rows, columns] = a [rows, depth] b [depth, columns] + addend, which may be `out` or have no
 * data. Those two have a column stride of 1. */
typedef struct Product {
    int64_t rows, columns, depth;
    Matrix out, a, b, addend;
} Product;

/* A large product is made of blocks that are at most this large. */
enum { BLOCK_ROWS = 48, BLOCK_COLUMNS = 384, BLOCK_DEPTH = 384 };

typedef struct ProductKernels {
    /* Packs nothing, so it suits operands that are in the cache. `b` has a column stride of 1. */
    void (*multiply)(const Product *product);
    int64_t strip; /* the columns of a block are best a multiple of it */
    /* Lays out a block of `b`, of which either stride is 1, as strips [depth, strip]. */
    void (*pack)(float *packed, Matrix b, int64_t depth, int64_t columns);
    /* For a block whose `b` has such data. Either stride of `a` is 1, and the scratch holds it. */
    void (*multiply_packed)(const Product *block, float *scratch);
} ProductKernels;

/* ---- correlation.c: one line of a depthwise convolution ---- */

/* Rows that stand for positions `step` apart. */
typedef struct Comb {
    Matrix rows;
    int64_t count, step;
} Comb;

/* In each column, sums[i] += factors[k] * source[offset + i * sums.step + k * factors.step] for all
 * k. The source is zero outside its rows. */
typedef struct Correlation {
    Comb sums, factors;
    Matrix source;
    int64_t sources, offset, columns;
} Correlation;

typedef void Correlate(const Correlation *correlation);

/* ---- rows.c: ops on whole rows ---- */

/* A position among rows that are evenly spaced within runs, as the heads of each token are. */
typedef struct RowCursor {
    const float *data; /* NULL for an absent tensor */
    int64_t offset, stride;
    int64_t left, run; /* rows to the end of this run, and in a whole one */
    int64_t gap;       /* added to the stride at the end of a run */
} RowCursor;

static inline const float *next_row(RowCursor *cursor) {
    const float *row = cursor->data + cursor->offset;
    cursor->offset += cursor->stride;
    if (--cursor->left == 0) {
        cursor->offset += cursor->gap;
        cursor->left = cursor->run;
    }
    return row;
}

/* Rows that share one row of each table. A pointer is NULL for what is absent. */
typedef struct RowGroup {
    int64_t rows, width;
    RowCursor x, other;     /* `other` is dy or a residual */
    float *out;             /* dense */
    const float *tables[2]; /* scale and shift, or the gate */
    float *table_grads[2];  /* added to */
    float epsilon;
    uint32_t flags;
} RowGroup;

typedef void RowKernel(const RowGroup *group);

/* The heads of `tokens` neighbouring tokens. */
typedef struct Rotation {
    int64_t tokens, heads, width;
    RowCursor x;
    Matrix cos, sin;
    float *out;
    bool inverse;
} Rotation;

typedef struct RowKernels {
    RowKernel *softmax, *norm, *norm_grad, *gated, *gated_grad;
    void (*rope)(const Rotation *rotation);
} RowKernels;

/* ---- attention.c ---- */

enum { QUERY_TILE = 64, KEY_TILE = 96 };

/* One head of one sequence. Its matrices have a row for each token and a column stride of 1. */
typedef struct Head {
    int64_t queries, keys, key_width, value_width;
    float scale;
    Matrix q, k, v, out;
    float *log_sums;
    Matrix bias;            /* [queries, keys] with any strides, or without data */
    const int32_t *visible; /* or NULL */
    int64_t visible_stride;
    int64_t first_key; /* the position of key 0, as `visible` counts */
    Matrix dy, dq, dk, dv;
} Head;

/* A copied row fills whole vectors of any instruction set. */
static inline int64_t attention_row_floats(int64_t width) {
    return th_ceil_div(width, 16) * 16;
}

static inline int64_t attention_scratch_floats(int64_t key_width, int64_t value_width) {
    return QUERY_TILE * (2 * key_width + value_width + (int64_t)2 * KEY_TILE) +
           (QUERY_TILE + KEY_TILE) *
               (attention_row_floats(key_width) + attention_row_floats(value_width));
}

/* Both handle the tile of queries from `first` on. `backward` adds to dk and dv. */
typedef struct AttentionKernels {
    void (*forward)(const Head *head, int64_t first, float *scratch);
    void (*backward)(const Head *head, int64_t first, float *scratch);
} AttentionKernels;

/* ---- relative.c ---- */

/* One matrix of th_add_relative_scores. `scores` and `table` have a column stride of 1. */
typedef struct Band {
    int64_t rows, keys, depth;
    Matrix scores, queries, table;
    float *out, *table_grad; /* dense */
} Band;

/* For `backward`, `scores` is their gradient, and `out` that of the queries. */
typedef struct RelativeKernels {
    void (*forward)(const Band *band);
    void (*backward)(const Band *band);
} RelativeKernels;

/* ---- The tables of each instruction set ---- */

#define DECLARE_KERNELS(isa)                                                                       \
    extern const MapKernels isa##_maps;                                                            \
    extern const MatrixKernels isa##_matrices;                                                     \
    extern const ProductKernels isa##_products;                                                    \
    Correlate isa##_correlate;                                                                     \
    extern const RowKernels isa##_rows;                                                            \
    extern const RelativeKernels isa##_relative;                                                   \
    extern const AttentionKernels isa##_attention

DECLARE_KERNELS(portable);
DECLARE_KERNELS(avx2);
DECLARE_KERNELS(avx512);
/* bfloat16.c: they round both factors to that type, and have no `multiply`. */
extern const ProductKernels bfloat16_products;

#define PASTE_NAMES(isa, table) isa##_##table
#define TABLE_OF(isa, table) PASTE_NAMES(isa, table)
#define OWN(table) TABLE_OF(ISA, table)

#endif
