/* Matrix products. A patch of sums stays in registers while a few rows of `a` meet a narrow strip
 * of `b`. */
#include "kernels.h"
#include "vector.h"

/* The largest patch of sums that leaves registers for the operands. */
enum { PATCH_ROWS = 6, PATCH_VECTORS = LANES == 16 ? 4 : 2, STRIP = PATCH_VECTORS * LANES };
enum { LINE = 16 }; /* floats in a line of the cache */

/* The loops over a patch's `rows` and `vectors` have constant bounds, and unroll into registers. */
typedef struct Patch {
    int64_t rows, vectors;
    int64_t lanes; /* in use, of each vector */
} Patch;

INLINE void clear_sums(Floats *sums, Patch size) {
    UNROLLED
    for (int64_t r = 0; r < size.rows; r++) {
        UNROLLED
        for (int64_t v = 0; v < size.vectors; v++)
            sums[r * size.vectors + v] = ZEROS;
    }
}

INLINE void add_outer_product(Floats *sums, Patch size, const float *a, int64_t a_stride,
                              const float *b) {
    UNROLLED
    for (int64_t r = 0; r < size.rows; r++) {
        UNROLLED
        for (int64_t v = 0; v < size.vectors; v++)
            sums[r * size.vectors + v] += a[r * a_stride] * load(b + v * LANES, size.lanes);
    }
}

INLINE void store_sums(const Floats *sums, Patch size, const Product *p, int64_t row,
                       int64_t column) {
    Matrix out = p->out, addend = p->addend;
    UNROLLED
    for (int64_t r = 0; r < size.rows; r++) {
        UNROLLED
        for (int64_t v = 0; v < size.vectors; v++) {
            Floats sum = sums[r * size.vectors + v];
            int64_t at = column + v * LANES;
            if (addend.data)
                sum += load(addend.data + (row + r) * addend.row_stride + at, size.lanes);
            store(out.data + (row + r) * out.row_stride + at, sum, size.lanes);
        }
    }
}

/* ---- Operands as they lie ---- */

INLINE void multiply_patch(const Product *p, int64_t row, int64_t column, Patch size) {
    Matrix a = matrix_from(p->a, row, 0), b = matrix_from(p->b, 0, column);
    Floats sums[PATCH_ROWS * PATCH_VECTORS];
    clear_sums(sums, size);
    for (int64_t k = p->depth; k > 0; k--, a.data += a.column_stride, b.data += b.row_stride)
        add_outer_product(sums, size, a.data, a.row_stride, b.data);
    store_sums(sums, size, p, row, column);
}

INLINE void multiply_strip(const Product *p, int64_t column, int64_t vectors, int64_t lanes) {
    int64_t row = 0;
    for (; row + PATCH_ROWS <= p->rows; row += PATCH_ROWS)
        multiply_patch(p, row, column, (Patch){PATCH_ROWS, vectors, lanes});
    for (; row + 4 <= p->rows; row += 4)
        multiply_patch(p, row, column, (Patch){4, vectors, lanes});
    for (; row + 2 <= p->rows; row += 2)
        multiply_patch(p, row, column, (Patch){2, vectors, lanes});
    if (row < p->rows)
        multiply_patch(p, row, column, (Patch){1, vectors, lanes});
}

static void multiply(const Product *p) {
    int64_t column = 0;
    for (; column + STRIP <= p->columns; column += STRIP)
        multiply_strip(p, column, PATCH_VECTORS, LANES);
    int64_t vectors = (p->columns - column) / LANES, lanes = p->columns & (LANES - 1);
    if (PATCH_VECTORS > 3 && vectors == 3)
        multiply_strip(p, column, th_min_int(3, PATCH_VECTORS), LANES);
    else if (PATCH_VECTORS > 2 && vectors == 2)
        multiply_strip(p, column, 2, LANES);
    else if (vectors == 1)
        multiply_strip(p, column, 1, LANES);
    if (lanes)
        multiply_strip(p, p->columns - lanes, 1, lanes);
}

/* ---- Packing ---- */

static void pack_columns(float *packed, Matrix b, int64_t depth, int64_t columns) {
    for (int64_t column = 0; column < columns; column += STRIP)
        OWN(matrices).transpose((Matrix){packed + column * depth, STRIP, 1},
                                matrix_transposed(matrix_from(b, 0, column)),
                                th_min_int(STRIP, columns - column), depth);
}

static void pack(float *packed, Matrix b, int64_t depth, int64_t columns) {
    enum { ROWS_AHEAD = 4 };
    if (b.column_stride != 1) {
        pack_columns(packed, b, depth, columns);
        return;
    }
    for (int64_t k = 0; k < depth; k++, b.data += b.row_stride)
        for (int64_t i = 0; i < columns; i += LANES) {
            __builtin_prefetch(b.data + ROWS_AHEAD * b.row_stride + i, 0, 2);
            store(packed + (i & -STRIP) * depth + k * STRIP + (i & (STRIP - 1)),
                  load(b.data + i, columns - i), LANES);
        }
}

/* Where the rows of `a` are neighbours, a patch would use a few floats of each line that it reads.
 * This gives each patch its own [depth, PATCH_ROWS]. */
static void pack_patches(float *packed, Matrix a, int64_t rows, int64_t depth) {
    enum { COLUMNS_AHEAD = 8 };
    for (int64_t k = 0; k < depth; k++, a.data += a.column_stride) {
        for (int64_t row = 0; row < rows; row += LINE)
            __builtin_prefetch(a.data + COLUMNS_AHEAD * a.column_stride + row);
        for (int64_t row = 0; row < rows; row += PATCH_ROWS)
            memcpy(packed + row * depth + k * PATCH_ROWS, a.data + row, PATCH_ROWS * sizeof(float));
    }
}

/* ---- A packed `b` ---- */

INLINE void fetch_strip_row(const float *row) {
    UNROLLED
    for (int64_t i = 0; i < STRIP; i += LINE)
        __builtin_prefetch(row + i);
}

/* Strips come from the second-level cache and results from further away, so both are asked for
 * ahead of their use. */
INLINE void multiply_whole_patch(const Product *p, int64_t row, int64_t column, Matrix a) {
    enum { TURN = 4, FLOATS_AHEAD = 512, RESULTS_AHEAD = 48 };
    const Patch size = {PATCH_ROWS, PATCH_VECTORS, LANES};
    const float *b = p->b.data + column * p->depth;
    Floats sums[PATCH_ROWS * PATCH_VECTORS];
    clear_sums(sums, size);
    int64_t left = p->depth;
    for (int64_t fetched = 0; left >= TURN; left -= TURN) {
        if (left <= RESULTS_AHEAD && fetched < PATCH_ROWS)
            fetch_strip_row(p->out.data + (row + fetched++) * p->out.row_stride + column);
        UNROLLED
        for (int k = 0; k < TURN; k++, a.data += a.column_stride, b += STRIP) {
            fetch_strip_row(b + FLOATS_AHEAD);
            add_outer_product(sums, size, a.data, a.row_stride, b);
        }
    }
    for (; left > 0; left--, a.data += a.column_stride, b += STRIP)
        add_outer_product(sums, size, a.data, a.row_stride, b);
    store_sums(sums, size, p, row, column);
}

/* What whole patches leave over: some rows, whose part of `a` is given, from a column on. */
static void multiply_edge(const Product *p, int64_t row, int64_t rows, int64_t column, Matrix a) {
    for (; column < p->columns; column += STRIP)
        multiply(&(Product){rows,
                            th_min_int(STRIP, p->columns - column),
                            p->depth,
                            matrix_from(p->out, row, column),
                            a,
                            {p->b.data + column * p->depth, STRIP, 1},
                            p->addend.data ? matrix_from(p->addend, row, column) : p->addend});
}

INLINE void multiply_patches(const Product *p, int64_t row, Matrix a) {
    int64_t column = 0;
    for (; column + STRIP <= p->columns; column += STRIP)
        multiply_whole_patch(p, row, column, a);
    multiply_edge(p, row, PATCH_ROWS, column, a);
}

static void multiply_packed(const Product *p, float *scratch) {
    int64_t rows = p->rows - p->rows % PATCH_ROWS;
    if (p->a.column_stride == 1) {
        for (int64_t row = 0; row < rows; row += PATCH_ROWS)
            multiply_patches(p, row, (Matrix){matrix_from(p->a, row, 0).data, p->a.row_stride, 1});
    } else {
        pack_patches(scratch, p->a, rows, p->depth);
        for (int64_t row = 0; row < rows; row += PATCH_ROWS)
            multiply_patches(p, row, (Matrix){scratch + row * p->depth, 1, PATCH_ROWS});
    }
    if (rows < p->rows)
        multiply_edge(p, rows, p->rows - rows, 0, matrix_from(p->a, rows, 0));
}

const ProductKernels OWN(products) = {multiply, STRIP, pack, multiply_packed};
