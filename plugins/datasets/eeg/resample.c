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

Resampling resampling_plan(double ratio, int64_t first, int64_t count) {
    int64_t reach = (int64_t)ceil(REACH * fmax(1, 1 / ratio)), start = first - reach;
    /* libsoxr puts its first output on its first input, so start where the two grids meet. */
    double least = 1;
    for (int64_t at = start; least > 1e-6 && at > first - reach - MOST_LEAD; at--) {
        double miss = fabs(remainder((double)at * ratio, 1));
        if (miss < least) {
            least = miss;
            start = at;
        }
    }
    return (Resampling){ratio, llround((double)start * ratio),
                        (int64_t)ceil((double)(first - start + count + reach) * ratio),
                        first - start, count};
}

/* Takes out the level, since an electrode's offset would use up the filter's precision, and
 * bridges holes, which the filter would spread. Marks the outputs at holes, and zeroes the rest. */
static float prepare_row(const Resampling *plan, float *row, float *output) {
    float level = NAN, last = 0;
    memset(output, 0, (size_t)plan->count * sizeof *output);
    for (int64_t i = 0; i < plan->input_count; i++) {
        if (isfinite(row[i])) {
            level = isnan(level) ? row[i] : level;
            last = row[i] - level;
        } else {
            int64_t nearest = llround((double)i / plan->ratio) - plan->skipped;
            if (nearest >= 0 && nearest < plan->count)
                output[nearest] = NAN;
        }
        row[i] = last;
    }
    return level;
}

static ThStatus filter(const Resampling *plan, int64_t channels, float **inputs, float **outputs,
                       ThError *error) {
    soxr_io_spec_t layout = soxr_io_spec(SOXR_FLOAT32_S, SOXR_FLOAT32_S);
    soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    soxr_error_t failure = NULL;
    pthread_mutex_lock(&creation);
    soxr_t soxr =
        soxr_create(plan->ratio, 1, (unsigned)channels, &failure, &layout, &quality, &one_thread);
    pthread_mutex_unlock(&creation);
    size_t wanted = (size_t)(plan->skipped + plan->count), made = 0;
    if (!failure) /* the complement of a length says that the input ends there */
        failure = soxr_process(soxr, (void *)inputs, ~(size_t)plan->input_count, NULL,
                               (void *)outputs, wanted, &made);
    if (soxr)
        soxr_delete(soxr);
    if (failure || made != wanted)
        return th_fail(error, "resampling failed: %s", failure ? failure : "too little output");
    return TH_OK;
}

ThStatus resample(const Resampling *plan, int64_t channels, float *inputs, float *const *outputs,
                  ThError *error) {
    int64_t width = plan->skipped + plan->count;
    float **rows = (float **)malloc(2 * (size_t)channels * sizeof *rows);
    float *levels = malloc((size_t)(channels * (1 + width)) * sizeof *levels);
    ThStatus status = rows && levels ? TH_OK : th_out_of_memory(error);
    for (int64_t i = 0; status == TH_OK && i < channels; i++) {
        rows[i] = inputs + i * plan->input_count;
        rows[channels + i] = levels + channels + i * width;
        levels[i] = prepare_row(plan, rows[i], outputs[i]);
    }
    if (status == TH_OK)
        status = filter(plan, channels, rows, rows + channels, error);
    for (int64_t i = 0; status == TH_OK && i < channels; i++)
        for (int64_t t = 0; t < plan->count; t++)
            outputs[i][t] += rows[channels + i][plan->skipped + t] + levels[i];
    free((void *)rows);
    free(levels);
    return status;
}
