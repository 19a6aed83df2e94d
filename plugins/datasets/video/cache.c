#include "cache.h"

#include <stdlib.h>

Cache *cache_create(int64_t slot_count, int64_t most_bytes) {
    size_t each = sizeof(CacheSlot) + sizeof(atomic_bool);
    Cache *cache = calloc(1, sizeof(Cache) + (size_t)slot_count * each);
    if (cache) {
        cache->most_bytes = most_bytes;
        cache->slot_count = slot_count;
        cache->was_warned_of = (atomic_bool *)(cache->slots + slot_count);
    }
    return cache;
}

void cache_free(Cache *cache) {
    for (int64_t i = 0; cache && i < cache->slot_count; i++) {
        if (!cache->has_videos)
            free(cache->slots[i].still);
        CachedVideo *video = cache->has_videos ? cache->slots[i].video : NULL;
        if (!video)
            continue;
        for (int64_t frame = 0; frame < video->timeline.count; frame++)
            free(video->pictures[frame]);
        timeline_free(&video->timeline);
        free(video);
    }
    free(cache);
}

static bool reserve(Cache *cache, int64_t bytes, int64_t limit) {
    int64_t used = cache->bytes;
    while (used + bytes <= limit)
        if (atomic_compare_exchange_weak(&cache->bytes, &used, used + bytes))
            return true;
    return false;
}

CachedVideo *cache_keep_timeline(Cache *cache, CacheSlot *slot, Timeline *timeline) {
    size_t size = sizeof(CachedVideo) + (size_t)timeline->count * sizeof(CachedPicture);
    int64_t bytes = (int64_t)size + timeline_bytes(timeline);
    if (!reserve(cache, bytes, cache->most_bytes))
        return NULL;
    CachedVideo *video = calloc(1, size), *none = NULL;
    if (video)
        video->timeline = *timeline;
    if (video && atomic_compare_exchange_strong(&slot->video, &none, video)) {
        cache->has_videos = true;
        *timeline = (Timeline){0};
        return video;
    }
    free(video);
    cache->bytes -= bytes;
    return NULL;
}

void cache_offer_picture(Cache *cache, CachedPicture *place, Picture *picture) {
    int64_t bytes = (int64_t)sizeof *picture + rgb_bytes(picture->size);
    /* The last eighth is for timelines, which save far more work for their size. */
    if (place && reserve(cache, bytes, cache->most_bytes - cache->most_bytes / 8)) {
        Picture *none = NULL;
        if (atomic_compare_exchange_strong(place, &none, picture))
            return;
        cache->bytes -= bytes;
    }
    free(picture);
}

bool cache_is_roomy(const Cache *cache) {
    return cache->bytes < cache->most_bytes / 2;
}
