/* A dataset as a numbered, endless series of micro-batches. */
#ifndef CORE_DATA_SOURCE_H
#define CORE_DATA_SOURCE_H

#include "data/bad_samples.h"
#include "data/batch.h"
#include "data/order.h"

typedef struct SourceSettings {
    OrderSettings order;
    bool training;
    /* Of the samples. Up to this, bad ones are replaced in training. Otherwise any share above 0
     * leaves them out, and the caller judges how many are missing. */
    double most_bad_share;
} SourceSettings;

typedef struct Source {
    Instance dataset;
    SourceSettings settings;
    Order order;
    BadSamples bad;
} Source;

/* With the dataset that the section describes. Call source_close whatever the result. */
ThStatus source_open(Source *source, Host *host, Section section, SourceSettings settings,
                     ThError *error);
/* Also takes a zeroed source. */
void source_close(Source *source);

/* Any thread. Fills an empty batch; it stays empty if all its samples are left out. */
ThStatus source_read(Source *source, int64_t micro_batch, Batch *batch, ThError *error);
/* Whether the dataset has several buckets, or tells the extents of its samples. */
bool source_has_many_sizes(const Source *source);
/* For planning memory: fills an empty batch with one that is as large, along every axis, as any
 * from that bucket. It stays empty if the bucket gives no batch, or has no sound sample. */
ThStatus source_read_largest(Source *source, int64_t bucket, Batch *batch, ThError *error);

#endif
