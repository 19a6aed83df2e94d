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
bool bytes_are_big_endian_wav(const Bytes *bytes);
/* How a WAV file's header differs from its length; NULL if it does not, or for another file. */
const char *bytes_wav_flaw(const Bytes *bytes);

#endif
