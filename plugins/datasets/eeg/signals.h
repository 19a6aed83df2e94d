/* A recording as training sees it: the chosen channels, all at one rate. */
#ifndef EEG_SIGNALS_H
#define EEG_SIGNALS_H

#include "samples.h"

enum { ABSENT = -1 };

typedef struct Signals {
    const Recording *recording;
    int16_t *picks; /* for each row, one of the recording's channels; ABSENT gives zeros */
    int64_t row_count;
    double rate; /* 0 if the recording's is not known; its samples are then taken as they are */
} Signals;

/* Samples from .. to - 1 of a segment, at the common rate. */
typedef struct Span {
    const Segment *segment;
    int64_t from, to;
} Span;

/* The whole of a segment, or what `crop` leaves of it. */
Span signals_span(const Signals *signals, int64_t segment, ThInts crop);

/* Fills [rows, to - from]. */
ThStatus signals_read(const Signals *signals, Reader *reader, Span span, float *rows,
                      ThError *error);

#endif
