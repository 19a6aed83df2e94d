/* Which frames of a video make a clip, and which part of them. No file is read here. */
#ifndef VIDEO_SAMPLING_H
#define VIDEO_SAMPLING_H

#include <trainhost/dataset.h>

#include "listing.h"
#include "timeline.h"

enum { START_RANDOM, START_CENTRE, START_FIRST };
enum { CROP_CENTRE, CROP_RANDOM };
enum { SHORT_SKIP, SHORT_HOLD, SHORT_LOOP };

typedef struct Sampling {
    int64_t frames, height, width;
    int64_t stride;
    double fps; /* NaN to go by `stride` */
    int64_t clips_per_video;
    int64_t clip_start, crop, short_videos;
    bool flip;
} Sampling;

/* The same for every frame of a clip. */
typedef struct Framing {
    double top, left; /* shares, in [0, 1), of the room that the crop has to move in */
    bool is_flipped;
} Framing;

/* Fills `numbers` with `frames` frame numbers. */
ThStatus sampling_choose_frames(const Sampling *sampling, const ThSampleRequest *request,
                                const Entry *entry, const Timeline *timeline, int64_t *numbers,
                                ThError *error);
Framing sampling_choose_framing(const Sampling *sampling, const ThSampleRequest *request);

#endif
