/* Which part of a picture a sample shows. No file is read here. */
#ifndef VIDEO_FRAMING_H
#define VIDEO_FRAMING_H

#include <trainhost/dataset.h>

#include "picture.h"

enum { CROP_CENTRE, CROP_RANDOM, CROP_MULTI_SCALE, CROP_RANDOM_RESIZED };

typedef struct Framing {
    int64_t height, width, short_side;
    int64_t crop;
    ThFloats crop_area, crop_aspect;
    bool antialias, flip;
    int64_t test_crops;
} Framing;

ThStatus framing_check(const Framing *framing, ThError *error);
/* The same for every request, so that cached pictures serve them all. */
Cover framing_cover(const Framing *framing);
Resizer framing_resizer(const Framing *framing);
int64_t framing_crop_count(const Framing *framing, const ThSampleRequest *request);

/* Fills one frame of each crop, `stride` bytes apart. Pictures of one size get the same boxes. */
ThStatus framing_cut(const Framing *framing, const ThSampleRequest *request, Resizer *resizer,
                     const Picture *picture, uint8_t *to, int64_t stride, ThError *error);

#endif
