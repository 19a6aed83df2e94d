/* Fetches a recording's samples, in microvolts and at each channel's own rate. */
#ifndef EEG_SAMPLES_H
#define EEG_SAMPLES_H

#include "recording.h"

/* For one thread. It keeps what it fetched last, which the next channel usually shares. */
typedef struct Reader {
    const Recording *recording;
    File file;
    void *held;
    int64_t held_from, held_to, capacity; /* bytes of the file, or rows of a table */
} Reader;

/* Call reader_close whatever the result. Messages do not name the file. */
ThStatus reader_open(Reader *reader, const Recording *recording, ThError *error);
void reader_close(Reader *reader);

/* The samples must lie within the segment. */
ThStatus reader_read(Reader *reader, const Segment *segment, const Channel *channel, int64_t first,
                     int64_t count, float *to, ThError *error);

#endif
