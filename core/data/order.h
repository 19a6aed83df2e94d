/* Which samples each micro-batch holds: a function of the seed and its number alone. */
#ifndef CORE_DATA_ORDER_H
#define CORE_DATA_ORDER_H

#include "plugins/instance.h"

#define MOST_BATCH_SIZE 1e7

typedef enum LastBatch { LAST_BATCH_FILL, LAST_BATCH_KEEP, LAST_BATCH_DROP } LastBatch;

typedef struct OrderSettings {
    uint64_t seed;
    int64_t batch_size;
    int64_t group; /* a pass is cut to a multiple of this many micro-batches, if it has so many */
    LastBatch last_batch;
    bool shuffle;
    double held_share; /* of the files, kept for validation */
    bool takes_held;   /* that share, instead of the rest */
    /* If above 0, the seconds that a micro-batch may hold, in place of `batch_size` and
     * `last_batch`; and into about how many buckets the durations are sorted. */
    double max_duration;
    int64_t duration_buckets;
} OrderSettings;

typedef struct Bucket {
    int64_t start, count; /* among `members` */
    int64_t first_batch, batch_count;
} Bucket;

typedef struct Order {
    OrderSettings settings;
    int64_t dataset_count, sample_count; /* all that the dataset has, and those taken */
    int64_t origin_count;                /* of both sides, if a share is held */
    int64_t *members;                    /* samples, bucket by bucket; NULL if all are in one */
    LIST(Bucket) buckets;
    int64_t batch_count; /* that the samples make */
    int64_t pass_length; /* of those, how many one pass over the data takes */
} Order;

/* A micro-batch: `size` neighbouring places in one pass's arrangement of a bucket. */
typedef struct Selection {
    const Bucket *bucket;
    int64_t first, size;
    uint64_t key;
} Selection;

/* Call order_free whatever the result. */
ThStatus order_make(Order *order, const Instance *dataset, OrderSettings settings, ThError *error);
void order_free(Order *order);

ThSampleInfo order_describe(const Instance *dataset, int64_t index);

static inline int64_t order_member(const Order *order, int64_t place) {
    return order->members ? order->members[place] : place;
}

typedef struct Member {
    int64_t key, sample;
} Member;

/* Fills `members` with the dataset's samples, in the order of their origins, which are the keys. */
void order_sort_by_origin(const Instance *dataset, Member *members, int64_t count);

Selection order_select(const Order *order, int64_t micro_batch);
/* One of the bucket's batches with the most samples. */
Selection order_select_fullest(const Order *order, const Bucket *bucket);
/* The sample at a place of the selection. Places past the bucket's end wrap around. */
int64_t order_sample(const Order *order, Selection selection, int64_t place);

#endif
