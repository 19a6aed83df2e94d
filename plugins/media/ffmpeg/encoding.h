/* RGB frames, through FFmpeg's filters, an encoder and a muxer, to a file. */
#ifndef FFMPEG_ENCODING_H
#define FFMPEG_ENCODING_H

#include <libavcodec/avcodec.h>

#include <trainhost/base.h>

/* Options are written "key=value:key=value". */
typedef struct Encoder {
    const char *name, *options;
} Encoder;

typedef struct Format {
    const char *ending;
    const char *muxer, *muxer_options;
    const char *filters;
    Encoder encoders[3]; /* the first that FFmpeg has is used */
    double most_frames_per_second;
    bool is_still;
    bool is_yuv420; /* needs even sizes, and tags for its colours */
} Format;

/* Gives 0 or a negative code of FFmpeg's. `url` starts with "file:". */
int encode_clip(const Format *format, const char *url, const ThArray *frames, AVRational rate);

#endif
