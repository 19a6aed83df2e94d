/* A part of a signal at another rate, equal to that part of the whole signal resampled. */
#ifndef EEG_RESAMPLE_H
#define EEG_RESAMPLE_H

#include <trainhost/base.h>

typedef struct Resampling {
    double ratio;                     /* input samples for each output sample */
    int64_t input_first, input_count; /* what the filter needs; it may pass the signal's ends */
    int64_t skipped, count;           /* output samples before those wanted, and those */
} Resampling;

/* For `count` output samples from `first` on. Output 0 falls on input 0. */
Resampling resampling_plan(double ratio, int64_t first, int64_t count);

/* Takes a row of `input_count` for each channel. An input that is not finite makes
 * the output nearest to it NaN, and no others. */
ThStatus resample(const Resampling *plan, int64_t channels, const float *inputs,
                  float *const *outputs, ThError *error);

#endif
