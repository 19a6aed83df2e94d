/* The pixels of one sample: from the cache where it has them, and else from the file. */
#ifndef VIDEO_CLIP_H
#define VIDEO_CLIP_H

#include "collection.h"
#include "sampling.h"

/* Fills `pixels`, uint8 [segments, crops, frames, height, width, 3], from the video with the
 * number `file`. `kept` is as for sampling_choose_frames. Any thread. */
ThStatus clip_read(const Collection *videos, const Sampling *sampling, int64_t file,
                   const ThSampleRequest *request, uint8_t *pixels, int64_t *kept, ThError *error);

#endif
