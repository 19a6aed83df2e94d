#include "resample.h"

#include <math.h>
#include <pthread.h>
#include <soxr.h>
#include <stdlib.h>

enum {
    REACH = 128,      /* of the filter to either side, in samples at the lower rate */
    MOST_LEAD = 1024, /* output samples that may be spent on finding a common start */
};

/* libsoxr sets up its shared tables on first use, without a lock. */
static pthread_mutex_t creation = PTHREAD_MUTEX_INITIALIZER;

/* The nearest output sample from `from` on, in the given direction, that falls on an input sample.
 * With rates that never quite meet, it misses by about a thousandth of one. */
static int64_t meeting_point(double ratio, int64_t from, int64_t direction) {
    int64_t best = from;
    double least = 1;
    for (int64_t at = from; least > 1e-6 && llabs(at - from) < MOST_LEAD; at += direction) {
        double miss = fabs((double)at * ratio - nearbyint((double)at * ratio));
        best = miss < least ? at : best;
        least = fmin(least, miss);
    }
    return best;
}

Resampling resampling_plan(double ratio, int64_t first, int64_t count) {
    int64_t reach = (int64_t)ceil(REACH * fmax(1, 1 / ratio));
    /* libsoxr puts its first output on its first input. */
    int64_t start = meeting_point(ratio, first - reach, -1);
    return (Resampling){ratio, llround((double)start * ratio),
                        (int64_t)ceil((double)(first - start + count + reach) * ratio),
                        first - start, count};
}

/* Setting up a channel costs libsoxr far more than a window's samples do, so the rows pass through
 * as one signal, one after the other. Their margins keep them apart. */
typedef struct Lane {
    int64_t start;     /* in the output */
    float level, peak; /* taken out, so that an offset or a loud neighbour costs no precision */
} Lane;

/* Holes are bridged, as the filter would spread them. `marks` is NaN at each, and otherwise 0. */
static void fill_lane(const Resampling *plan, const float *row, Lane *lane, float *to,
                      float *marks) {
    float last = 0;
    lane->level = NAN;
    memset(marks, 0, (size_t)plan->count * sizeof *marks);
    for (int64_t i = 0; i < plan->input_count; i++) {
        if (isfinite(row[i])) {
            lane->level = isnan(lane->level) ? row[i] : lane->level;
            last = row[i] - lane->level;
            lane->peak = fabsf(last) > lane->peak ? fabsf(last) : lane->peak;
        } else {
            int64_t nearest = llround((double)i / plan->ratio) - plan->skipped;
            if (nearest >= 0 && nearest < plan->count)
                marks[nearest] = NAN;
        }
        to[i] = last;
    }
    for (int64_t i = 0; lane->peak > 0 && i < plan->input_count; i++)
        to[i] = isfinite(lane->peak) ? to[i] / lane->peak : 0;
}

static ThStatus filter(double ratio, const float *input, int64_t input_count, float *output,
                       int64_t output_count, ThError *error) {
    soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    soxr_error_t failure = NULL;
    pthread_mutex_lock(&creation);
    soxr_t soxr = soxr_create(ratio, 1, 1, &failure, NULL, &quality, &one_thread);
    pthread_mutex_unlock(&creation);
    size_t made = 0;
    if (!failure) /* the complement of a length says that the input ends there */
        failure = soxr_process(soxr, input, ~(size_t)input_count, NULL, output,
                               (size_t)output_count, &made);
    if (soxr)
        soxr_delete(soxr);
    if (failure || made != (size_t)output_count)
        return th_fail(error, "resampling failed: %s", failure ? failure : "too little output");
    return TH_OK;
}

ThStatus resample(const Resampling *plan, int64_t channels, const float *inputs,
                  float *const *outputs, ThError *error) {
    Lane *lanes = calloc((size_t)channels, sizeof *lanes);
    if (!lanes)
        return th_out_of_memory(error);
    int64_t width = (int64_t)ceil((double)(plan->input_count + 1) / plan->ratio);
    for (int64_t i = 1; i < channels; i++)
        lanes[i].start = meeting_point(plan->ratio, lanes[i - 1].start + width, 1);
    int64_t last = lanes[channels - 1].start, output_count = last + plan->skipped + plan->count;
    int64_t input_count = llround((double)last * plan->ratio) + plan->input_count;
    float *input = calloc((size_t)(input_count + output_count), sizeof *input);
    for (int64_t i = 0; input && i < channels; i++)
        fill_lane(plan, inputs + i * plan->input_count, &lanes[i],
                  input + llround((double)lanes[i].start * plan->ratio), outputs[i]);
    ThStatus status =
        input ? filter(plan->ratio, input, input_count, input + input_count, output_count, error)
              : th_out_of_memory(error);
    for (int64_t i = 0; status == TH_OK && i < channels; i++) {
        const float *output = input + input_count + lanes[i].start + plan->skipped;
        for (int64_t t = 0; t < plan->count; t++)
            outputs[i][t] += output[t] * lanes[i].peak + lanes[i].level;
    }
    free(input);
    free(lanes);
    return status;
}
