/* Kernels that need a whole row at once, or a table that rows share. */
#include "functions.h"
#include "kernels.h"

/* Runs a statement for each vector of a row, at column `i` with `n` columns left. The whole vectors
 * get a loop of their own, which has no test for the row's end in its loads and stores. */
#define ALONG(width, ...)                                                                          \
    do {                                                                                           \
        int64_t i = 0;                                                                             \
        for (const int64_t n = LANES; i + n <= (width); i += n) {                                  \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        const int64_t n = (width)-i;                                                               \
        if (n > 0) {                                                                               \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

INLINE Floats keep(Floats x, int64_t count, float filler) {
    return count >= LANES ? x : choose(first_lanes(count), x, splat(filler));
}

INLINE Floats load_table(const float *table, int64_t i, int64_t count, float absent) {
    return table ? load(table + i, count) : splat(absent);
}

/* ---- Softmax ---- */

/* Stores e^(x - largest) and gives its sum. */
static double store_exponentials(float *out, const float *x, int64_t width, float largest) {
    enum { BLOCK = 32 * LANES }; /* a vocabulary is too long for one float32 sum */
    double total = 0;
    for (int64_t first = 0; first < width; first += BLOCK) {
        Floats sum = ZEROS;
        ALONG(th_min_int(BLOCK, width - first), {
            Floats weights = exp_or_zero(keep(load(x + first + i, n) - largest, n, -INFINITY));
            store(out + first + i, weights, n);
            sum += weights;
        });
        total += sum_lanes(sum);
    }
    return total;
}

static void softmax(const RowGroup *group) {
    RowCursor cursor = group->x;
    int64_t width = group->width;
    for (int64_t row = 0; row < group->rows; row++) {
        const float *x = next_row(&cursor);
        float *out = group->out + row * width;
        Floats peaks = splat(-INFINITY);
        ALONG(width, peaks = at_least(peaks, keep(load(x + i, n), n, -INFINITY)));
        float largest = max_lanes(peaks);
        float total = (float)store_exponentials(out, x, width, largest);
        if (group->flags & TH_SOFTMAX_LOG) {
            float log_total = logf(total);
            ALONG(width, store(out + i, load(x + i, n) - largest - log_total, n));
        } else {
            ALONG(width, store(out + i, load(out + i, n) * (1 / total), n));
        }
    }
}

/* ---- Norms ---- */

/* A row is normalized by (x - mean) * factor. */
typedef struct Moments {
    float mean, factor;
} Moments;

/* A row's moments are a long chain of dependent steps, so several are found before any is used. */
enum { ROW_BATCH = 8 };

INLINE void find_moments(const RowGroup *g, RowCursor *cursor, int64_t rows, const float **xs,
                         Moments *moments) {
    float share = 1 / (float)g->width;
    for (int64_t row = 0; row < rows; row++) {
        const float *x = xs[row] = next_row(cursor);
        Floats sum = ZEROS;
        if (!(g->flags & TH_NORM_RMS))
            ALONG(g->width, sum += load(x + i, n));
        moments[row].mean = g->flags & TH_NORM_RMS ? 0 : sum_lanes(sum) * share;
    }
    for (int64_t row = 0; row < rows; row++) {
        Floats squares = ZEROS;
        ALONG(g->width, {
            Floats centred = keep(load(xs[row] + i, n) - moments[row].mean, n, 0);
            squares += centred * centred;
        });
        moments[row].factor = 1 / sqrtf(sum_lanes(squares) * share + g->epsilon);
    }
}

INLINE Floats normalized(const float *x, int64_t count, Moments moments) {
    return (load(x, count) - moments.mean) * moments.factor;
}

INLINE void norm_row(const RowGroup *g, float *out, const float *x, Moments moments) {
    ALONG(g->width, {
        Floats scale = load_table(g->tables[0], i, n, 1), shift = load_table(g->tables[1], i, n, 0);
        store(out + i, normalized(x + i, n, moments) * scale + shift, n);
    });
}

INLINE void norm_grad_row(const RowGroup *g, float *dx, const float *x, const float *dy,
                          Moments moments) {
    Floats sum = ZEROS, aligned = ZEROS;
    ALONG(g->width, {
        Floats unit = normalized(x + i, n, moments), upstream = load(dy + i, n);
        Floats scaled = upstream * load_table(g->tables[0], i, n, 1);
        sum += scaled;
        aligned += scaled * unit;
        if (g->table_grads[0])
            accumulate(g->table_grads[0] + i, upstream * unit, n);
        if (g->table_grads[1])
            accumulate(g->table_grads[1] + i, upstream, n);
    });
    float share = 1 / (float)g->width, along = sum_lanes(aligned) * share;
    float mean = g->flags & TH_NORM_RMS ? 0 : sum_lanes(sum) * share;
    ALONG(g->width, {
        Floats scaled = load(dy + i, n) * load_table(g->tables[0], i, n, 1);
        store(dx + i, (scaled - mean - normalized(x + i, n, moments) * along) * moments.factor, n);
    });
}

INLINE void norm_rows(RowGroup g, bool backward) {
    for (int64_t first = 0; first < g.rows; first += ROW_BATCH) {
        const float *xs[ROW_BATCH];
        Moments moments[ROW_BATCH];
        int64_t rows = th_min_int(ROW_BATCH, g.rows - first);
        find_moments(&g, &g.x, rows, xs, moments);
        for (int64_t row = 0; row < rows; row++, g.out += g.width)
            if (backward)
                norm_grad_row(&g, g.out, xs[row], next_row(&g.other), moments[row]);
            else
                norm_row(&g, g.out, xs[row], moments[row]);
    }
}

static void norm(const RowGroup *group) {
    norm_rows(*group, false);
}

static void norm_grad(const RowGroup *group) {
    norm_rows(*group, true);
}

/* ---- Gates ---- */

static void gated(const RowGroup *group) {
    RowGroup g = *group;
    for (int64_t row = 0; row < g.rows; row++, g.out += g.width) {
        const float *x = next_row(&g.x), *residual = g.other.data ? next_row(&g.other) : NULL;
        ALONG(g.width, {
            Floats gate = load(g.tables[0] + i, n);
            store(g.out + i, load_table(residual, i, n, 0) + gate * load(x + i, n), n);
        });
    }
}

static void gated_grad(const RowGroup *group) {
    RowGroup g = *group;
    for (int64_t row = 0; row < g.rows; row++, g.out += g.width) {
        const float *x = next_row(&g.x), *dy = next_row(&g.other);
        ALONG(g.width, {
            Floats upstream = load(dy + i, n);
            store(g.out + i, upstream * load(g.tables[0] + i, n), n);
            if (g.table_grads[0])
                accumulate(g.table_grads[0] + i, upstream * load(x + i, n), n);
        });
    }
}

/* ---- Rotary embedding ---- */

/* Each angle's value twice, for the `count` columns that it turns. */
INLINE Floats load_doubled(const float *angles, int64_t count) {
    Floats values = load(angles, count / 2);
    return SHUFFLE(values, values, ZIP_LOW);
}

static void rope(const Rotation *rotation) {
    Rotation r = *rotation;
    Ints negated = ((Ints){LANE_NUMBERS} & 1) == (int32_t)r.inverse;
    for (int64_t token = 0; token < r.tokens; token++) {
        const float *cosines = matrix_from(r.cos, token, 0).data;
        const float *sines = matrix_from(r.sin, token, 0).data;
        for (int64_t head = 0; head < r.heads; head++, r.out += r.width) {
            const float *x = next_row(&r.x);
            ALONG(r.width, {
                Floats pairs = load(x + i, n), swapped = SHUFFLE(pairs, pairs, SWAP_PAIRS);
                Floats sine = flip_sign(load_doubled(sines + i / 2, n), (Floats)negated);
                store(r.out + i, pairs * load_doubled(cosines + i / 2, n) + swapped * sine, n);
            });
        }
    }
}

const RowKernels OWN(rows) = {softmax, norm, norm_grad, gated, gated_grad, rope};
