/* Frames by their number. Each is decoded from its own key frame, or one before it that the frame
 * needs, whatever was read before. So its pixels, and whether it fails, depend on the number alone.
 * The cache relies on that. */
#ifndef VIDEO_READER_H
#define VIDEO_READER_H

#include "timeline.h"

/* Starts as {.decoder.location = ..., .timeline = ...}; ends with decoder_close. */
typedef struct Reader {
    Decoder decoder;
    const Timeline *timeline;
    int64_t key;     /* from which the decoder started */
    int64_t decoded; /* how many frames it has given since */
    int64_t number;  /* of the last frame asked for */
} Reader;

/* Leaves the frame in `decoder.frame`. After a failure the reader can only be closed. */
ThStatus reader_decode(Reader *reader, int64_t number, ThError *error);

#endif
