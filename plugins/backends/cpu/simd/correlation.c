/* The inner loops of depthwise convolution and of its gradients. */
#include "kernels.h"
#include "vector.h"

enum { SUMS_AT_ONCE = 8, FACTORS_AT_ONCE = 4 };

/* Some sums from `first` on, for one vector of columns. The loops over them unroll. */
typedef struct Patch {
    int64_t first, count, column, lanes;
    bool slides; /* the sums and the factors both stand for neighbouring rows of the source */
} Patch;

/* Each row of the source is read once, for all the sums that it reaches with these factors. */
INLINE void add_factors(Floats *sums, const Correlation *c, Patch patch, int64_t k, int64_t count) {
    static const float padding[LANES];
    Floats factors[FACTORS_AT_ONCE];
    UNROLLED
    for (int64_t j = 0; j < count; j++)
        factors[j] =
            load(c->factors.rows.data + (k + j) * c->factors.rows.row_stride + patch.column,
                 patch.lanes);
    int64_t step = patch.slides ? 1 : c->sums.step, stride = c->source.row_stride;
    int64_t row = c->offset + patch.first * step + k * c->factors.step;
    int64_t at = row * stride + patch.column;
    UNROLLED
    for (int64_t i = 0; i < patch.count + count - 1; i++, row += step, at += step * stride) {
        bool is_inside = (uint64_t)row < (uint64_t)c->sources;
        Floats x = load(is_inside ? c->source.data + at : padding, patch.lanes);
        UNROLLED
        for (int64_t j = 0; j < count; j++)
            if (i >= j && i - j < patch.count)
                sums[i - j] += factors[j] * x;
    }
}

INLINE void correlate_patch(const Correlation *c, Patch patch) {
    Floats sums[SUMS_AT_ONCE];
    UNROLLED
    for (int64_t i = 0; i < patch.count; i++)
        sums[i] = ZEROS;
    int64_t k = 0, count = c->factors.count;
    for (; patch.slides && k + FACTORS_AT_ONCE <= count; k += FACTORS_AT_ONCE)
        add_factors(sums, c, patch, k, FACTORS_AT_ONCE);
    if (patch.slides && count - k == 3) /* as kernels of 3, 7, 15 and 31 taps leave */
        add_factors(sums, c, patch, k, 3);
    else
        for (; k < count; k++)
            add_factors(sums, c, patch, k, 1);
    UNROLLED
    for (int64_t i = 0; i < patch.count; i++)
        if (patch.first + i < c->sums.count)
            accumulate(c->sums.rows.data + (patch.first + i) * c->sums.rows.row_stride +
                           patch.column,
                       sums[i], patch.lanes);
}

INLINE void correlate_columns(const Correlation *c, int64_t first, int64_t count, bool slides) {
    int64_t column = 0, rest = c->columns & (LANES - 1);
    for (; column + LANES <= c->columns; column += LANES)
        correlate_patch(c, (Patch){first, count, column, LANES, slides});
    if (rest)
        correlate_patch(c, (Patch){first, count, column, rest, slides});
}

void OWN(correlate)(const Correlation *given) {
    Correlation c = *given;
    if (c.factors.step < 0) { /* so that they run the way the source does */
        c.offset += (c.factors.count - 1) * c.factors.step;
        c.factors.rows = matrix_from(c.factors.rows, c.factors.count - 1, 0);
        c.factors.rows.row_stride *= -1;
        c.factors.step *= -1;
    }
    for (int64_t first = 0; first < c.sums.count; first += SUMS_AT_ONCE)
        if (c.sums.step != 1 || c.factors.step != 1)
            correlate_columns(&c, first, SUMS_AT_ONCE, false);
        else if (c.sums.count - first > SUMS_AT_ONCE / 2)
            correlate_columns(&c, first, SUMS_AT_ONCE, true);
        else
            correlate_columns(&c, first, SUMS_AT_ONCE / 2, true);
}
