#include "fbank.h"

#include <float.h>
#include <libavutil/mem.h>
#include <libavutil/tx.h>
#include <stdlib.h>

#include <trainhost/random.h>

#define PREEMPHASIS 0.97f
#define LOWEST_HZ 20.0
#define NYQUIST_MARGIN_HZ 400.0

static double mel(double hertz) {
    return 1127 * log1p(hertz / 700);
}

/* Each bin lies under at most two triangles. */
static void make_filters(Fbank *fbank) {
    double low = mel(LOWEST_HZ), high = mel((double)fbank->rate / 2 - NYQUIST_MARGIN_HZ);
    double spacing = (high - low) / (double)(fbank->bins + 1);
    float *weight = fbank->weights;
    for (int64_t j = 0; j < fbank->bins; j++) {
        MelFilter *filter = &fbank->filters[j];
        filter->weights = weight;
        for (int64_t bin = 0; bin < fbank->fft_length / 2; bin++) {
            double place =
                (mel((double)(bin * fbank->rate) / (double)fbank->fft_length) - low) / spacing;
            double height = 1 - fabs(place - (double)(j + 1));
            if (height <= 0)
                continue;
            filter->first = bin - filter->count++;
            *weight++ = (float)height;
        }
    }
}

ThStatus fbank_make(Fbank *fbank, int64_t rate, int64_t bins, ThError *error) {
    *fbank = (Fbank){rate, bins, rate * 25 / 1000, rate / 100, 1};
    while (fbank->fft_length < fbank->window_length)
        fbank->fft_length *= 2;
    fbank->window = calloc((size_t)fbank->window_length, sizeof(float));
    fbank->weights = calloc((size_t)(fbank->fft_length + bins), sizeof(float));
    fbank->filters = calloc((size_t)bins, sizeof(MelFilter));
    if (!fbank->window || !fbank->weights || !fbank->filters)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < fbank->window_length; i++) /* Povey's window */
        fbank->window[i] = (float)pow(
            0.5 - 0.5 * cos(2 * TH_PI * (double)i / (double)(fbank->window_length - 1)), 0.85);
    make_filters(fbank);
    return TH_OK;
}

void fbank_free(Fbank *fbank) {
    free(fbank->window);
    free(fbank->weights);
    free(fbank->filters);
    *fbank = (Fbank){0};
}

int64_t fbank_frame_count(const Fbank *fbank, int64_t samples) {
    return (samples + fbank->hop / 2) / fbank->hop;
}

/* Beyond its ends the signal is mirrored, with the edge repeated. */
static const float *cut_frame(const float *samples, int64_t count, int64_t start, int64_t length,
                              float *room) {
    if (start >= 0 && start + length <= count)
        return samples + start;
    for (int64_t i = 0; i < length; i++) {
        int64_t at = ((start + i) % (2 * count) + 2 * count) % (2 * count);
        room[i] = samples[at < count ? at : 2 * count - 1 - at];
    }
    return room;
}

static float mean_of(const float *values, int64_t count) {
    enum { LANES = 8 }; /* independent sums, which the compiler can vectorise */
    float sums[LANES] = {0}, sum = 0;
    int64_t whole = count - count % LANES;
    for (int64_t i = 0; i < whole; i += LANES)
        for (int64_t lane = 0; lane < LANES; lane++)
            sums[lane] += values[i + lane];
    for (int64_t i = whole; i < count; i++)
        sum += values[i];
    for (int64_t lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return sum / (float)count;
}

static void shape_frame(const Fbank *fbank, const float *frame, float *restrict shaped) {
    int64_t length = fbank->window_length;
    float mean = mean_of(frame, length);
    shaped[0] = 0; /* as the window is */
    for (int64_t i = 1; i < length; i++)
        shaped[i] = (frame[i] - mean - PREEMPHASIS * (frame[i - 1] - mean)) * fbank->window[i];
    memset(shaped + length, 0, (size_t)(fbank->fft_length - length) * sizeof *shaped);
}

static void apply_filters(const Fbank *fbank, const float *spectrum, float *restrict power,
                          float *features) {
    for (int64_t bin = 0; bin < fbank->fft_length / 2; bin++)
        power[bin] =
            spectrum[2 * bin] * spectrum[2 * bin] + spectrum[2 * bin + 1] * spectrum[2 * bin + 1];
    for (int64_t j = 0; j < fbank->bins; j++) {
        const MelFilter *filter = &fbank->filters[j];
        float sum = 0;
        for (int64_t i = 0; i < filter->count; i++)
            sum += filter->weights[i] * power[filter->first + i];
        features[j] = logf(sum > FLT_EPSILON ? sum : FLT_EPSILON);
    }
}

ThStatus fbank_compute(const Fbank *fbank, const float *samples, int64_t count, float *features,
                       ThError *error) {
    int64_t n = fbank->fft_length, lead = (fbank->window_length - fbank->hop) / 2;
    AVTXContext *fft = NULL; /* it has scratch space, so threads cannot share one */
    av_tx_fn transform;
    float *shaped = av_malloc_array((size_t)(3 * n), sizeof(float));
    if (!shaped || av_tx_init(&fft, &transform, AV_TX_FLOAT_RDFT, 0, (int)n, &(float){1}, 0) < 0) {
        av_free(shaped);
        return th_out_of_memory(error);
    }
    float *spectrum = shaped + n;
    for (int64_t t = 0; t < fbank_frame_count(fbank, count); t++) {
        const float *frame =
            cut_frame(samples, count, t * fbank->hop - lead, fbank->window_length, spectrum);
        shape_frame(fbank, frame, shaped);
        transform(fft, spectrum, shaped, sizeof(AVComplexFloat));
        apply_filters(fbank, spectrum, shaped, features + t * fbank->bins);
    }
    av_tx_uninit(&fft);
    av_free(shaped);
    return TH_OK;
}
