/* Matrix products on the bfloat16 instructions of AVX-512. Packing rounds the factors, and joins
 * each two that are neighbours in depth into a pair, which takes the place of one float. */
#include "kernels.h"
#include "vector.h"

enum { PATCH_ROWS = 6, PATCH_VECTORS = 4, STRIP = PATCH_VECTORS * LANES };

static int64_t pairs_in(int64_t depth) {
    return (depth + 1) / 2;
}

/* ---- Packing ---- */

/* Pairs up the values within each row. Rows of `to` are filled up to whole vectors. */
static void pair_along(Matrix to, Matrix from, int64_t rows, int64_t depth) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = 0; k < depth; k += 2 * (int64_t)LANES) {
            const float *x = matrix_from(from, row, k).data;
            Floats high = depth - k > LANES ? load(x + LANES, depth - k - LANES) : ZEROS;
            __builtin_prefetch(x + 4 * from.row_stride, 0, 2);
            __builtin_prefetch(x + 4 * from.row_stride + LANES, 0, 2);
            store(matrix_from(to, row, k / 2).data,
                  (Floats)_mm512_cvtne2ps_pbh(high, load(x, depth - k)), LANES);
        }
}

/* Pairs up some values of row k with those below them. */
INLINE Floats pair_across(Matrix from, int64_t k, int64_t depth, int64_t column, int64_t count) {
    typedef uint16_t Halves __attribute__((vector_size(sizeof(Floats))));
    const Halves zip = {ZIP_LOW, ZIP_HIGH};
    const float *x = matrix_from(from, k, column).data;
    __builtin_prefetch(x + 4 * from.row_stride, 0, 2);
    __builtin_prefetch(x + 5 * from.row_stride, 0, 2);
    Floats below = k + 1 < depth ? load(x + from.row_stride, count) : ZEROS;
    return (Floats)_mm512_permutexvar_epi16((__m512i)zip,
                                            (__m512i)_mm512_cvtne2ps_pbh(below, load(x, count)));
}

static void pack(float *packed, Matrix b, int64_t depth, int64_t columns) {
    int64_t pairs = pairs_in(depth);
    for (int64_t k = 0; b.column_stride == 1 && k < depth; k += 2)
        for (int64_t i = 0; i < columns; i += LANES)
            store(packed + (i & -STRIP) * pairs + k / 2 * STRIP + (i & (STRIP - 1)),
                  pair_across(b, k, depth, i, columns - i), LANES);
    for (int64_t i = 0; b.column_stride != 1 && i < columns; i += LANES) {
        _Alignas(Floats) float floats[LANES * BLOCK_DEPTH / 2];
        Matrix paired = {floats, BLOCK_DEPTH / 2, 1};
        int64_t count = th_min_int(LANES, columns - i);
        pair_along(paired, matrix_transposed(matrix_from(b, 0, i)), count, depth);
        avx512_matrices.transpose(
            (Matrix){packed + (i & -STRIP) * pairs + (i & (STRIP - 1)), STRIP, 1}, paired, count,
            pairs);
    }
}

/* ---- Multiplying ---- */

/* Sums past the block's last row and column are computed too, of whatever the packs hold there. */
INLINE void multiply_patch(const Product *p, Matrix a, int64_t row, int64_t column,
                           int64_t vectors) {
    int64_t pairs = pairs_in(p->depth), rows = p->rows - row, columns = p->columns - column;
    const Floats *b = (const Floats *)(p->b.data + column * pairs);
    Floats sums[PATCH_ROWS][PATCH_VECTORS] = {0};
    a = matrix_from(a, row, 0);
    for (int64_t r = 0; r < PATCH_ROWS; r++)
        for (int64_t v = 0; v < vectors; v++)
            __builtin_prefetch(matrix_from(p->out, row + r, column + v * LANES).data, 0, 2);
    for (; pairs > 0; pairs--, a.data += a.column_stride, b += PATCH_VECTORS) {
        UNROLLED
        for (int64_t r = 0; r < PATCH_ROWS; r++) {
            __m512bh pair = (__m512bh)_mm512_set1_ps(a.data[r * a.row_stride]);
            UNROLLED
            for (int64_t v = 0; v < vectors; v++)
                sums[r][v] = _mm512_dpbf16_ps(sums[r][v], pair, (__m512bh)b[v]);
        }
    }
    UNROLLED
    for (int64_t r = 0; r < PATCH_ROWS; r++) {
        UNROLLED
        for (int64_t v = 0; v < vectors; v++) {
            int64_t at = column + v * LANES, count = columns - v * LANES;
            if (r < rows && p->addend.data)
                sums[r][v] += load(p->addend.data + (row + r) * p->addend.row_stride + at, count);
            if (r < rows)
                store(p->out.data + (row + r) * p->out.row_stride + at, sums[r][v], count);
        }
    }
}

INLINE void multiply_patches(const Product *p, Matrix a) {
    for (int64_t row = 0; row < p->rows; row += PATCH_ROWS)
        for (int64_t column = 0; column < p->columns; column += STRIP)
            switch (th_ceil_div(p->columns - column, LANES)) {
            case 1: multiply_patch(p, a, row, column, 1); break;
            case 2: multiply_patch(p, a, row, column, 2); break;
            case 3: multiply_patch(p, a, row, column, 3); break;
            default: multiply_patch(p, a, row, column, PATCH_VECTORS); break;
            }
}

static void multiply_packed(const Product *p, float *scratch) {
    if (p->a.column_stride == 1) {
        Matrix a = {scratch, BLOCK_DEPTH / 2, 1};
        pair_along(a, p->a, p->rows, p->depth);
        multiply_patches(p, a);
        return;
    }
    for (int64_t k = 0; k < p->depth; k += 2)
        for (int64_t i = 0; i < p->rows; i += LANES)
            store(scratch + k / 2 * BLOCK_ROWS + i,
                  pair_across(matrix_transposed(p->a), k, p->depth, i, p->rows - i), LANES);
    multiply_patches(p, (Matrix){scratch, 1, BLOCK_ROWS});
}

const ProductKernels bfloat16_products = {NULL, STRIP, pack, multiply_packed};
