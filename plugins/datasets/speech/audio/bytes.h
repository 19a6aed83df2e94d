/* An audio source's bytes, for FFmpeg, which is thus never given a name that it could open. */
#ifndef SPEECH_BYTES_H
#define SPEECH_BYTES_H

#include <libavformat/avio.h>

#include "sound.h"

typedef struct Bytes {
    FILE *file;
    int64_t offset, size, position;
    uint8_t head[12]; /* the first of them; zeros if there are fewer */
    AVIOContext *io;
} Bytes;

/* They must not move. Close them also after a failure. */
ThStatus bytes_open(Bytes *bytes, const AudioSource *source, ThError *error);
void bytes_close(Bytes *bytes);

/* FFmpeg's name for their format, if it is one of the commonest; else NULL. */
const char *bytes_format(const Bytes *bytes);
/* Whether they are a WAV file whose header promises more than there is. */
bool bytes_are_cut_short(const Bytes *bytes);

#endif
