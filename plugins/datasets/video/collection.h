/* All that the video and images datasets have in common. */
#ifndef VIDEO_COLLECTION_H
#define VIDEO_COLLECTION_H

#include "cache.h"
#include "framing.h"
#include "listing/listing.h"

/* The first field of a plugin's struct, so that the offsets in it are also the plugin's. */
typedef struct Collection {
    ListingOptions source;
    Framing framing;
    double cache_mb;

    Listing listing;
    Cache *cache;
} Collection;

/* An option, with its help, in a struct that lies within a plugin's. */
#define WITHIN(Type, part, field, kind, ...)                                                       \
    { #field, TH_OPTION_##kind, offsetof(Type, part.field), .help = __VA_ARGS__ }

/* Lists the files and sets the facts about their classes. */
ThStatus collection_start(Collection *collection, const ThHost *host, const Medium *medium,
                          ThError *error);

/* Adds `video`, with an axis of views if there are several. NULL if there is no memory for it. */
uint8_t *collection_add_pixels(const Collection *collection, int64_t views, int64_t frames,
                               ThBatch *sample, ThError *error);
/* Adds `text` and, if there is one, `label`. */
ThStatus collection_add_notes(const Collection *collection, const Entry *entry, ThBatch *sample,
                              ThError *error);
ThStatus collection_example(const Collection *collection, int64_t frames, ThBatch *sample,
                            ThError *error);

/* Slots of ThDataset. */
void collection_stop(void *self);
int64_t collection_most_bytes(const void *self);

#endif
