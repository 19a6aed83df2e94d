/* Timelines and scaled frames, shared by all threads without a lock.
 *
 * It fills up and then stays as it is. Under shuffling every frame is as likely to be wanted next,
 * so evicting would gain nothing, and a pointer that it gives stays good until it is freed. */
#ifndef VIDEO_CACHE_H
#define VIDEO_CACHE_H

#include <stdatomic.h>

#include "decoding/timeline.h"
#include "picture.h"

typedef _Atomic(Picture *) CachedPicture; /* NULL until it is kept */

typedef struct CachedVideo {
    Timeline timeline;
    CachedPicture pictures[]; /* one for each frame */
} CachedVideo;

typedef union CacheSlot {
    _Atomic(CachedVideo *) video;
    CachedPicture still;
} CacheSlot;

typedef struct Cache {
    int64_t most_bytes;
    _Atomic int64_t bytes;
    atomic_bool has_videos; /* and not stills */
    int64_t slot_count;
    atomic_bool *was_warned_of; /* for each slot */
    CacheSlot slots[];          /* one for each entry of the listing */
} Cache;

/* NULL if there is no memory for it. */
Cache *cache_create(int64_t slot_count, int64_t most_bytes);
void cache_free(Cache *cache);

/* Takes the timeline over and empties it. Gives NULL, and leaves it, if it is not kept. */
CachedVideo *cache_keep_timeline(Cache *cache, CacheSlot *slot, Timeline *timeline);
/* Takes the picture over, or frees it. `place` may be NULL. */
void cache_offer_picture(Cache *cache, CachedPicture *place, Picture *picture);
/* Whether frames that nobody has asked for yet are worth keeping. */
bool cache_is_roomy(const Cache *cache);

#endif
