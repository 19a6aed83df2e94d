/* Which frames of a video make a clip. No file is read here. */
#ifndef VIDEO_SAMPLING_H
#define VIDEO_SAMPLING_H

#include "decoding/timeline.h"
#include "listing/listing.h"

enum { SAMPLING_REGULAR, SAMPLING_PRETRAIN, SAMPLING_FINETUNE, SAMPLING_SEGMENTS, SAMPLING_CWM };
enum { START_RANDOM, START_CENTRE, START_FIRST };
enum { SHORT_SKIP, SHORT_HOLD, SHORT_LOOP, SHORT_CUT };

typedef struct Sampling {
    int64_t frames;
    int64_t sampling;
    int64_t stride;
    double stride_ms, fps; /* NaN unless it takes the place of `stride` */
    int64_t target_frames;
    ThFloats gap_ms;
    int64_t clips_per_video;
    int64_t clip_start, short_videos;
    int64_t test_segments;
} Sampling;

ThStatus sampling_check(const Sampling *sampling, ThError *error);
int64_t sampling_segment_count(const Sampling *sampling, const ThSampleRequest *request);

/* Fills `numbers`, [segments, frames], with frame numbers. `kept` is how many frames a clip has
 * once it is cut short. */
ThStatus sampling_choose_frames(const Sampling *sampling, const ThSampleRequest *request,
                                const Entry *entry, const Timeline *timeline, int64_t *numbers,
                                int64_t *kept, ThError *error);

#endif
