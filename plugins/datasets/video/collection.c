#include "collection.h"

ThStatus collection_start(Collection *collection, const ThHost *host, const Medium *medium,
                          ThError *error) {
    av_log_set_level(AV_LOG_QUIET);
    TH_TRY(framing_check(&collection->framing, error));
    if (collection->framing.heights.count && host->purpose != TH_FOR_PREDICTION)
        return th_refuse(error, "heights and widths are for prepare: a batch needs one size");
    collection->listing = (Listing){host, medium, &collection->source};
    TH_TRY(listing_read(&collection->listing, collection->source.path, error));
    collection->cache = cache_create(collection->listing.count, collection_most_bytes(collection));
    return collection->cache ? classes_set_facts(&collection->listing, error)
                             : th_out_of_memory(error);
}

void collection_stop(void *self) {
    Collection *collection = self;
    cache_free(collection->cache);
    listing_free(&collection->listing);
}

/* An IDX file is in memory from the start, and needs no cache. */
int64_t collection_most_bytes(const void *self) {
    const Collection *collection = self;
    return collection->listing.idx_path ? 0 : (int64_t)(collection->cache_mb * (1 << 20));
}

uint8_t *collection_add_pixels(const Collection *collection, int64_t views, int64_t frames,
                               ThBatch *sample, ThError *error) {
    int64_t height = collection->framing.height, width = collection->framing.width;
    ThShape shape =
        views > 1 ? TH_SHAPE(views, frames, height, width, 3) : TH_SHAPE(frames, height, width, 3);
    return th_batch_add(sample, "video", TH_U8, shape, error);
}

ThStatus collection_add_notes(const Collection *collection, const Entry *entry, ThBatch *sample,
                              ThError *error) {
    TH_TRY(listing_add_caption(&collection->listing, entry, sample, error));
    int64_t label = entry->label.number;
    return label == NO_LABEL ? TH_OK : th_batch_add_int(sample, "label", label, error);
}

ThStatus collection_example(const Collection *collection, int64_t frames, ThBatch *sample,
                            ThError *error) {
    if (!collection_add_pixels(collection, 1, frames, sample, error))
        return TH_FAILED;
    return collection_add_notes(collection, &(Entry){0}, sample, error);
}
