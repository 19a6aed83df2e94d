/* Bicubic scaling of 8-bit 4:2:0, which nearly all video is, to RGB, with AVX2. It gives the bytes
 * of libswscale's exact mode, whose plain C takes nearly as long as decoding does. */
#ifndef VIDEO_YUV420_H
#define VIDEO_YUV420_H

#include <libavutil/frame.h>

#include <trainhost/base.h>

/* What a scaling context is made for. */
typedef struct Conversion {
    int from_height, from_width, to_height, to_width;
    int format, matrix, range;
} Conversion;

typedef struct Yuv420 Yuv420;

/* Whether it can do this, on this processor. */
bool yuv420_suits(const Conversion *conversion);
/* NULL if there is no memory for it. */
Yuv420 *yuv420_create(const Conversion *conversion);
void yuv420_convert(Yuv420 *self, const AVFrame *frame, uint8_t *rgb, int64_t row_bytes);
void yuv420_free(Yuv420 *self);

#endif
