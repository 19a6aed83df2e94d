#include "scaling.h"

#include <float.h>

enum { BLOCK_SAMPLES = 4096, MOST_MEASURED = 64 * BLOCK_SAMPLES };

/* Sums about the first value, so that a large offset costs no precision. */
typedef struct Sums {
    double count, origin, sum, squares;
} Sums;

static void add_row(Sums *sums, const float *row, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(row[i]))
            continue;
        sums->origin = sums->count == 0 ? row[i] : sums->origin;
        double value = row[i] - sums->origin;
        sums->count++;
        sums->sum += value;
        sums->squares += value * value;
    }
}

static Scale scale_of(Sums sums) {
    double count = fmax(sums.count, 1), shift = sums.sum / count;
    Scale scale = {sums.origin + shift, sqrt(fmax(sums.squares / count - shift * shift, 0))};
    if (scale.spread <= FLT_EPSILON * fabs(scale.mean)) /* nothing but rounding */
        scale.spread = 0;
    return scale;
}

Scale scale_of_row(const float *row, int64_t count) {
    Sums sums = {0};
    add_row(&sums, row, count);
    return scale_of(sums);
}

static ThStatus add_blocks(const Signals *signals, Reader *reader, ThInts crop, float *rows,
                           Sums *sums, ThError *error) {
    int64_t total = 0, passed = 0, measured = 0;
    for (int64_t i = 0; i < signals->recording->segment_count; i++)
        total += signals_span(signals, i, crop).to - signals_span(signals, i, crop).from;
    double share = fmin(1, MOST_MEASURED / (double)total);
    for (int64_t i = 0; i < signals->recording->segment_count; i++) {
        Span whole = signals_span(signals, i, crop);
        for (int64_t from = whole.from; from < whole.to; from += BLOCK_SAMPLES) {
            Span block = {whole.segment, from, th_min_int(from + BLOCK_SAMPLES, whole.to)};
            int64_t count = block.to - from;
            bool is_due = (double)measured <= share * (double)passed;
            passed += count;
            if (!is_due)
                continue;
            TH_TRY(signals_read(signals, reader, block, rows, error));
            for (int64_t row = 0; row < signals->row_count; row++)
                add_row(&sums[row], rows + row * count, count);
            measured += count;
        }
    }
    return TH_OK;
}

ThStatus scales_of_recording(const Signals *signals, Reader *reader, ThInts crop, Scale **scales,
                             ThError *error) {
    size_t count = (size_t)signals->row_count;
    float *rows = malloc(count * BLOCK_SAMPLES * sizeof *rows);
    Sums *sums = calloc(count, sizeof *sums);
    ThStatus status = rows && sums ? add_blocks(signals, reader, crop, rows, sums, error)
                                   : th_out_of_memory(error);
    if (status == TH_OK && !(*scales = malloc(count * sizeof **scales)))
        status = th_out_of_memory(error);
    for (size_t i = 0; status == TH_OK && i < count; i++)
        (*scales)[i] = scale_of(sums[i]);
    free(rows);
    free(sums);
    return status;
}

void scale_row(Scale scale, float *row, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        row[i] = scale.spread > 0 ? (float)((row[i] - scale.mean) / scale.spread) : 0;
}
