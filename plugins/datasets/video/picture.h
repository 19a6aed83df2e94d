/* From a decoded frame to upright RGB with square pixels. */
#ifndef VIDEO_PICTURE_H
#define VIDEO_PICTURE_H

#include "decoder.h"

typedef struct Picture {
    int64_t height, width;
    uint8_t pixels[]; /* [height, width, 3] */
} Picture;

/* What a scaling context was made for. */
typedef struct Conversion {
    int from_height, from_width, to_height, to_width;
    int format, matrix, range;
} Conversion;

/* Starts as {.height = ..., .width = ...}: the size that pictures are to cover. */
typedef struct Scaler {
    int64_t height, width;
    Conversion conversion;
    struct SwsContext *context;
    AVFrame *scaled;
} Scaler;

/* The decoder's frame, at the smallest size of its own shape that covers the scaler's. The caller
 * frees the picture. */
ThStatus scaler_convert(Scaler *scaler, const Decoder *decoder, Picture **picture, ThError *error);
void scaler_free(Scaler *scaler);

static inline int64_t picture_bytes(int64_t height, int64_t width) {
    return (int64_t)sizeof(Picture) + height * width * 3;
}

#endif
