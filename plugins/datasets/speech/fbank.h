/* Log mel filter banks, with lhotse's defaults: 25 ms windows, 10 ms apart. */
#ifndef SPEECH_FBANK_H
#define SPEECH_FBANK_H

#include <trainhost/base.h>

#define FBANK_PADDING (-23.025850929940457) /* ln 1e-10 */

typedef struct MelFilter {
    int64_t first, count; /* of the FFT's bins */
    const float *weights;
} MelFilter;

typedef struct Fbank {
    int64_t rate, bins;
    int64_t window_length, hop, fft_length;
    float *window, *weights;
    MelFilter *filters;
} Fbank;

/* Free it also after a failure. */
ThStatus fbank_make(Fbank *fbank, int64_t rate, int64_t bins, ThError *error);
void fbank_free(Fbank *fbank);

int64_t fbank_frame_count(const Fbank *fbank, int64_t samples);
/* Any thread. Fills `features`, [frames, bins]. */
ThStatus fbank_compute(const Fbank *fbank, const float *samples, int64_t count, float *features,
                       ThError *error);

#endif
