/* The inner loops of depthwise convolution and of its gradients. */
#include "kernels.h"
#include "vector.h"

enum { SUMS_AT_ONCE = 8 };

/* `count` sums from `first` on, for one vector of columns. */
INLINE void correlate_patch(const Correlation *c, int64_t first, int64_t count, int64_t column,
                            int64_t lanes) {
    Floats sums[SUMS_AT_ONCE] = {0};
    Matrix factors = matrix_from(c->factors.rows, 0, column);
    const float *source = c->source.data + column;
    int64_t stride = c->source.row_stride, step = c->sums.step, size = c->sources;
    int64_t at = c->offset + first * step;
    for (int64_t k = 0; k < c->factors.count; k++, at += c->factors.step) {
        Floats factor = load(factors.data + k * factors.row_stride, lanes);
        int64_t last = at + (SUMS_AT_ONCE - 1) * step;
        /* Sums past `count` are computed too, if that saves the checks. */
        if (at >= 0 && last < size) {
            const float *values = source + at * stride;
            UNROLLED
            for (int64_t i = 0; i < SUMS_AT_ONCE; i++)
                sums[i] += factor * load(values + i * step * stride, lanes);
            continue;
        }
        UNROLLED
        for (int64_t i = 0; i < SUMS_AT_ONCE; i++) {
            int64_t row = at + i * step;
            sums[i] +=
                factor * (row >= 0 && row < size ? load(source + row * stride, lanes) : ZEROS);
        }
    }
    UNROLLED
    for (int64_t i = 0; i < SUMS_AT_ONCE; i++)
        if (i < count)
            accumulate(matrix_from(c->sums.rows, first + i, column).data, sums[i], lanes);
}

void OWN(correlate)(const Correlation *c) {
    for (int64_t first = 0; first < c->sums.count; first += SUMS_AT_ONCE) {
        int64_t column = 0;
        for (; column + LANES <= c->columns; column += LANES)
            correlate_patch(c, first, c->sums.count - first, column, LANES);
        if (column < c->columns)
            correlate_patch(c, first, c->sums.count - first, column,
                            (c->columns - column) & (LANES - 1));
    }
}
