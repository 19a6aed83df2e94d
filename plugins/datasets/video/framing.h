/* Which part of a picture a sample shows, and how training changes it. No file is read here. */
#ifndef VIDEO_FRAMING_H
#define VIDEO_FRAMING_H

#include <trainhost/dataset.h>

#include "augmentation.h"

enum { CROP_CENTRE, CROP_RANDOM, CROP_MULTI_SCALE, CROP_RANDOM_RESIZED };

typedef struct Framing {
    int64_t height, width, short_side;
    ThInts heights, widths; /* sizes to choose from, in place of the one above */
    int64_t crop;
    ThFloats crop_area, crop_aspect;
    bool round_size, antialias, flip;
    int64_t test_crops;
    Augmentation augmentation;
} Framing;

/* Frames the pictures of one sample. Those of one size get the same boxes. */
typedef struct Framer {
    const Framing *framing;
    const ThSampleRequest *request;
    int64_t frames;
    Resizer resizer;
} Framer;

ThStatus framing_check(const Framing *framing, ThError *error);
/* With the one of its `heights` and `widths` that is nearest to the picture in shape. */
Framing framing_fit(Framing framing, Size picture);
/* The same for every request, so that cached pictures serve them all. */
Cover framing_cover(const Framing *framing);
int64_t framing_crop_count(const Framing *framing, const ThSampleRequest *request);

Framer framer_start(const Framing *framing, const ThSampleRequest *request, int64_t frames);
/* Fills that frame of each crop in `pixels`, [crops, frames, height, width, 3]. */
ThStatus framer_cut(Framer *framer, const Picture *picture, int64_t frame, uint8_t *pixels,
                    ThError *error);
void framer_free(Framer *framer);

#endif
