/* The pixels of one sample: from the cache where it has them, and else from the file. */
#ifndef VIDEO_CLIP_H
#define VIDEO_CLIP_H

#include "cache.h"
#include "sampling.h"

typedef struct ClipSource {
    const ThHost *host;
    const Sampling *sampling;
    const Entry *entry;
    Cache *cache;
    CacheSlot *slot;
} ClipSource;

/* Fills `pixels`, uint8 [frames, height, width, 3]. Any thread. */
ThStatus clip_read(const ClipSource *source, const ThSampleRequest *request, uint8_t *pixels,
                   ThError *error);

#endif
