/* The frames that a video really shows, and when. Headers are often wrong about both. */
#ifndef VIDEO_TIMELINE_H
#define VIDEO_TIMELINE_H

#include <trainhost/plugin.h>

#include "decoder.h"

typedef struct Timeline {
    int64_t *stamps; /* of each frame, ascending */
    int64_t count;
    double seconds_per_stamp;
    /* None if the packets' stamps are missing or out of order. Frames are then found by counting
     * from the start, and the stamps are their numbers. */
    KeyFrame *keys;
    int64_t key_count;
    bool is_cut_short;
} Timeline;

/* Reads every packet, and decodes them only if their stamps are useless or the last may be in
 * half. Free the timeline also after a failure. */
ThStatus timeline_read(Timeline *timeline, const ThLocation *location, ThError *error);
void timeline_free(Timeline *timeline);
int64_t timeline_bytes(const Timeline *timeline);
void timeline_warn_of_cut(const Timeline *timeline, const ThLocation *location, const ThHost *host);

/* The mean; 1 for a single frame. */
double timeline_frame_rate(const Timeline *timeline);
double timeline_seconds(const Timeline *timeline, int64_t frame);
/* The key frame, among `keys`, from which this frame is decoded; 0 if there are none. */
int64_t timeline_key_of(const Timeline *timeline, int64_t frame);

#endif
