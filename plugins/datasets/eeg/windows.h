/* Numbers the windows of all recordings, in the order of time, and reads any one of them. */
#ifndef EEG_WINDOWS_H
#define EEG_WINDOWS_H

#include <stdatomic.h>
#include <trainhost/dataset.h>

#include "corpus.h"
#include "scaling.h"

typedef struct Source {
    Signals signals;
    _Atomic(Scale *) scales; /* over the recording; NULL until a window has needed them */
} Source;

/* The windows of one segment. */
typedef struct Run {
    int64_t source, first_window, window_count;
    Span span;
} Run;

typedef struct Windows {
    const Settings *settings;
    Source *sources; /* one for each recording of the corpus */
    int64_t source_count;
    Run *runs;
    int64_t run_count, run_capacity;
    int64_t count, channels;
} Windows;

/* Call windows_free whatever the result. */
ThStatus windows_make(Windows *windows, const Settings *settings, Corpus *corpus, ThError *error);
void windows_free(Windows *windows);

const Run *windows_run(const Windows *windows, int64_t index);
/* Many threads at once. Fills [channels, length]. `onset` is in seconds, or without a known rate in
 * samples. */
ThStatus windows_read(const Windows *windows, const ThSampleRequest *request, float *values,
                      double *onset, ThError *error);
/* Many threads at once. Reads all of a recording, and refuses it if it has a hole. */
ThStatus windows_check(const Windows *windows, int64_t source, ThError *error);

#endif
