/* From a decoded frame to upright RGB with square pixels. */
#ifndef VIDEO_SCALER_H
#define VIDEO_SCALER_H

#include "../picture.h"
#include "decoder.h"
#include "yuv420.h"

/* Starts as {cover, is_bilinear}. */
typedef struct Scaler {
    Cover cover;
    bool is_bilinear; /* or else bicubic */
    Conversion conversion;
    Yuv420 *own; /* or else `context` */
    struct SwsContext *context;
    AVFrame *scaled;
} Scaler;

/* The decoder's frame, at the size that the scaler's cover asks for. The caller frees it. */
ThStatus scaler_convert(Scaler *scaler, const Decoder *decoder, Picture **picture, ThError *error);
/* Likewise for a frame with square pixels. `display_matrix` is nine numbers, or NULL. */
ThStatus scaler_convert_still(Scaler *scaler, const AVFrame *frame, const int32_t *display_matrix,
                              Picture **picture, ThError *error);
void scaler_free(Scaler *scaler);

#endif
