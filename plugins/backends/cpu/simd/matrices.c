/* Copies, transposes and reductions of matrices. */
#include "kernels.h"
#include "vector.h"

INLINE void copy_or_clear(Matrix to, Matrix from, int64_t rows, int64_t columns, bool clears) {
    for (int64_t row = 0; row < rows; row++) {
        float *target = matrix_from(to, row, 0).data;
        const float *source = clears ? NULL : matrix_from(from, row, 0).data;
        for (int64_t i = 0; i < columns; i += LANES)
            store(target + i, clears ? ZEROS : load(source + i, columns - i), columns - i);
    }
}

static void copy(Matrix to, Matrix from, int64_t rows, int64_t columns) {
    if (from.data)
        copy_or_clear(to, from, rows, columns, false);
    else
        copy_or_clear(to, from, rows, columns, true);
}

/* ---- Transposes ---- */

/* Zipping the two halves rotates the bits of each element's position by one. */
INLINE void zip_halves(Floats *square) {
    Floats zipped[LANES];
    UNROLLED
    for (int64_t i = 0; i < LANES / 2; i++) {
        zipped[2 * i] = SHUFFLE(square[i], square[i + LANES / 2], ZIP_LOW);
        zipped[2 * i + 1] = SHUFFLE(square[i], square[i + LANES / 2], ZIP_HIGH);
    }
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = zipped[i];
}

INLINE void transpose_square(Matrix to, Matrix from, int64_t rows, int64_t columns) {
    Floats square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        square[i] = i < rows ? load(from.data + i * from.row_stride, columns) : ZEROS;
        __builtin_prefetch(from.data + (i + LANES) * from.row_stride, 0, 2);
    }
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++)
        zip_halves(square);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < columns)
            store(to.data + i * to.row_stride, square[i], rows);
}

static void transpose(Matrix to, Matrix from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row += LANES)
        for (int64_t column = 0; column < columns; column += LANES) {
            Matrix target = {to.data + column * to.row_stride + row, to.row_stride, 1};
            Matrix source = matrix_from(from, row, column);
            if (row + LANES <= rows && column + LANES <= columns)
                transpose_square(target, source, LANES, LANES);
            else
                transpose_square(target, source, rows - row, columns - column);
        }
}

/* ---- Reductions ---- */

/* Sums go to double precision after this many additions. */
enum { SUM_BLOCK = 16 };

INLINE Floats load_or(const float *x, int64_t stride, int64_t count, float filler) {
    Floats values = load_strided(x, stride, count);
    return count >= LANES ? values : choose(first_lanes(count), values, splat(filler));
}

static double sum_row(const float *x, int64_t stride, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count;) {
        Floats sum = ZEROS;
        for (int step = 0; step < SUM_BLOCK && i < count; step++, i += LANES)
            sum += load_or(x + i * stride, stride, count - i, 0);
        total += sum_lanes(sum);
    }
    return total;
}

/* Wholly in double precision, where no square overflows or vanishes. */
static double sum_row_squares(const float *x, int64_t stride, int64_t count) {
    double sums[LANES] = {0}, total = 0;
    int64_t i = 0;
    for (; stride == 1 && i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += (double)x[i + lane] * x[i + lane];
    for (; i < count; i++)
        total += (double)x[i * stride] * x[i * stride];
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

static double max_row(const float *x, int64_t stride, int64_t count) {
    Floats largest = splat(-INFINITY);
    for (int64_t i = 0; i < count; i += LANES)
        largest = maximum(largest, load_or(x + i * stride, stride, count - i, -INFINITY));
    return max_lanes(largest);
}

static void fold_rows(Fold fold, double *out, Matrix x, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        const float *values = x.data + row * x.row_stride;
        out[row] = fold == FOLD_SUM   ? sum_row(values, x.column_stride, columns)
                   : fold == FOLD_MAX ? max_row(values, x.column_stride, columns)
                                      : sum_row_squares(values, x.column_stride, columns);
    }
}

/* Folds a few rows of one vector's columns into `out`. */
INLINE void fold_patch(Fold fold, double *out, Matrix x, int64_t rows, int64_t count) {
    Floats folded = load_strided(x.data, x.column_stride, count);
    for (int64_t row = 1; row < rows; row++) {
        Floats values = load_strided(x.data + row * x.row_stride, x.column_stride, count);
        folded = fold == FOLD_SUM ? folded + values : maximum(folded, values);
    }
    float lanes[LANES];
    store(lanes, folded, LANES);
    for (int lane = 0; lane < count; lane++)
        if (fold == FOLD_SUM)
            out[lane] += lanes[lane];
        else if (lanes[lane] > out[lane] || isnan(lanes[lane]))
            out[lane] = lanes[lane];
}

static void fold_columns(Fold fold, double *out, Matrix x, int64_t rows, int64_t columns) {
    for (int64_t column = 0; column < columns; column++)
        out[column] = fold == FOLD_SUM ? 0 : -INFINITY;
    for (int64_t row = 0; row < rows; row += SUM_BLOCK)
        for (int64_t column = 0; column < columns; column += LANES) {
            Matrix patch = matrix_from(x, row, column);
            int64_t height = th_min_int(SUM_BLOCK, rows - row), left = columns - column;
            if (fold == FOLD_SUM && left >= LANES) /* the common case, with constants */
                fold_patch(FOLD_SUM, out + column, patch, height, LANES);
            else
                fold_patch(fold, out + column, patch, height, th_min_int(left, LANES));
        }
}

const MatrixKernels OWN(matrices) = {copy, transpose, fold_rows, fold_columns};
