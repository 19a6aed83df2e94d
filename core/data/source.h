/* A dataset as a numbered, endless series of micro-batches. */
#ifndef CORE_DATA_SOURCE_H
#define CORE_DATA_SOURCE_H

#include <pthread.h>

#include "data/batch.h"
#include "data/order.h"

typedef struct SourceSettings {
    OrderSettings order;
    bool training;
    double most_bad_share; /* of the samples; in training, bad ones up to this are replaced */
} SourceSettings;

typedef struct Source {
    Instance dataset;
    SourceSettings settings;
    Order order;
    pthread_mutex_t lock; /* of the bad samples */
    uint8_t *is_bad;      /* a bit for each sample, once there is one */
    int64_t bad_count;
} Source;

/* With the dataset that the section describes. Call source_close whatever the result. */
ThStatus source_open(Source *source, Host *host, Section section, SourceSettings settings,
                     ThError *error);
/* Also takes a zeroed source. */
void source_close(Source *source);

/* Any thread. Fills an empty batch. */
ThStatus source_read(Source *source, int64_t micro_batch, Batch *batch, ThError *error);
/* Whether the dataset has several buckets, or tells the extents of its samples. */
bool source_has_many_sizes(const Source *source);
/* For planning memory: fills an empty batch with one that is as large, along every axis, as any
 * from that bucket. It stays empty if the bucket gives no batch. */
ThStatus source_read_largest(Source *source, int64_t bucket, Batch *batch, ThError *error);

#endif
