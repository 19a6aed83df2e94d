#include "spec_augment.h"

#include <stdlib.h>

#include <trainhost/random.h>

#define CR_CTC_TIME_FACTOR 2.5

typedef struct Matrix {
    float *values;
    int64_t frames, bins;
} Matrix;

/* Keys' kernel with a = -0.75, as PyTorch's bicubic has it. */
static float cubic_weight(double distance) {
    const double a = -0.75, x = fabs(distance);
    return (float)(x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4));
}

static void stretch(const float *from, int64_t from_frames, Matrix to) {
    memset(to.values, 0, (size_t)(to.frames * to.bins) * sizeof(float));
    for (int64_t t = 0; t < to.frames; t++) {
        double centre = ((double)t + 0.5) * (double)from_frames / (double)to.frames - 0.5;
        int64_t before = (int64_t)floor(centre);
        for (int64_t tap = before - 1; tap <= before + 2; tap++) {
            const float *row = from + th_min_int(th_max_int(tap, 0), from_frames - 1) * to.bins;
            float weight = cubic_weight(centre - (double)tap);
            for (int64_t j = 0; j < to.bins; j++)
                to.values[t * to.bins + j] += weight * row[j];
        }
    }
}

/* Moves one frame by up to `reach`; those before and after it follow. */
static ThStatus warp(Matrix real, int64_t reach, uint64_t key, ThError *error) {
    if (reach == 0 || real.frames <= 2 * reach + 1)
        return TH_OK;
    int64_t from = reach + 1 + th_random_below(key, 0, real.frames - 2 * reach - 1);
    int64_t to = from - reach + th_random_below(key, 1, 2 * reach + 1);
    size_t bytes = (size_t)(real.frames * real.bins) * sizeof(float);
    float *old = malloc(bytes);
    if (!old)
        return th_out_of_memory(error);
    memcpy(old, real.values, bytes);
    stretch(old, from, (Matrix){real.values, to, real.bins});
    stretch(old + from * real.bins, real.frames - from,
            (Matrix){real.values + to * real.bins, real.frames - to, real.bins});
    free(old);
    return TH_OK;
}

typedef struct Span {
    int64_t first, end;
} Span;

static Span draw_span(uint64_t key, int64_t size, int64_t width_bound) {
    int64_t width = th_min_int(th_random_below(key, 0, th_max_int(width_bound, 1)), size);
    int64_t first = (int64_t)(th_random_uniform(key, 1) * (double)(size - width));
    return (Span){first, first + width};
}

static void fill(Matrix matrix, Span frames, Span bins, float value) {
    for (int64_t t = frames.first; t < frames.end; t++)
        for (int64_t j = bins.first; j < bins.end; j++)
            matrix.values[t * matrix.bins + j] = value;
}

static void mask(const SpecAugment *settings, Matrix matrix, uint64_t key) {
    if (th_random_uniform(key, 0) >= settings->spec_augment_probability)
        return;
    double sum = 0;
    for (int64_t i = 0; i < matrix.frames * matrix.bins; i++)
        sum += (double)matrix.values[i];
    float mean = (float)(sum / (double)(matrix.frames * matrix.bins));
    uint64_t draws = 0;
    for (int64_t i = 0; i < settings->frequency_masks; i++)
        fill(matrix, (Span){0, matrix.frames},
             draw_span(th_random_fork(key, draws++), matrix.bins, settings->frequency_mask_width),
             mean);
    double factor = settings->spec_augment == SPEC_AUGMENT_CR_CTC ? CR_CTC_TIME_FACTOR : 1;
    double most_frames = factor * settings->time_mask_share * (double)matrix.frames;
    double width = (double)settings->time_mask_width;
    double count = fmin(floor(factor * (double)settings->time_masks), ceil(most_frames / width));
    for (int64_t i = 0; i < (int64_t)count; i++)
        fill(matrix,
             draw_span(th_random_fork(key, draws++), matrix.frames,
                       (int64_t)fmin(width, most_frames / count)),
             (Span){0, matrix.bins}, mean);
}

ThStatus spec_augment(const SpecAugment *settings, uint64_t key, ThBatch *batch, ThError *error) {
    if (settings->spec_augment == SPEC_AUGMENT_NONE)
        return TH_OK;
    ThArray features = *th_batch_find(batch, "features");
    const int64_t *lengths = th_batch_find(batch, "feature_lens")->data;
    int64_t frames = features.shape.dims[1], bins = features.shape.dims[2];
    float *second = NULL;
    if (settings->spec_augment == SPEC_AUGMENT_CR_CTC &&
        !(second = th_batch_add(batch, "second_features", TH_F32, features.shape, error)))
        return TH_FAILED;
    for (int64_t i = 0; i < features.shape.dims[0]; i++) {
        uint64_t own = th_random_fork(key, (uint64_t)i);
        float *values = (float *)features.data + i * frames * bins;
        if (th_random_uniform(own, 0) < settings->spec_augment_probability)
            TH_TRY(warp((Matrix){values, lengths[i], bins}, settings->time_warp,
                        th_random_named(own, "warp"), error));
        if (second) {
            float *copy = second + i * frames * bins;
            memcpy(copy, values, (size_t)(frames * bins) * sizeof *copy);
            mask(settings, (Matrix){copy, frames, bins}, th_random_named(own, "second masks"));
        }
        mask(settings, (Matrix){values, frames, bins}, th_random_named(own, "masks"));
    }
    return TH_OK;
}
