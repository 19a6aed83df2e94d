#include "data/order.h"

#include "data/durations.h"

/* Position `index` of a random permutation of 0 .. count - 1, with no table: a Feistel network over
 * the next power of four, applied until its result is in range. */
static int64_t permuted(uint64_t key, int64_t count, int64_t index) {
    int half_bits = 2;
    while (((int64_t)1 << 2 * half_bits) < count)
        half_bits++;
    uint64_t mask = ((uint64_t)1 << half_bits) - 1, value = (uint64_t)index;
    do {
        for (uint64_t round = 0; round < 8; round++) {
            uint64_t low = value & mask, high = value >> half_bits;
            value = low << half_bits | ((high + th_random_bits(key, low << 3 | round)) & mask);
        }
    } while (value >= (uint64_t)count);
    return (int64_t)value;
}

static int compare_members(const void *left, const void *right) {
    const Member *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->sample > b->sample) - (a->sample < b->sample);
}

/* Most datasets list their samples by origin, and have one bucket. */
static void sort_members(Member *members, int64_t count) {
    int64_t sorted = 1;
    while (sorted < count && compare_members(&members[sorted - 1], &members[sorted]) < 0)
        sorted++;
    if (sorted < count)
        qsort(members, (size_t)count, sizeof *members, compare_members);
}

ThSampleInfo order_describe(const Instance *dataset, int64_t index) {
    ThSampleInfo info = {.size = sizeof info, .origin = index};
    if (dataset->plugin->dataset.describe)
        dataset->plugin->dataset.describe(dataset->self, index, &info);
    return info;
}

void order_sort_by_origin(const Instance *dataset, Member *members, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        members[i] = (Member){order_describe(dataset, i).origin, i};
    sort_members(members, count);
}

/* Leaves in `members` one side of the split. It does not depend on the seed, so runs compare. */
static ThStatus split_by_origin(Order *order, const Instance *dataset, Member *members,
                                ThError *error) {
    int64_t count = order->dataset_count, origins = 0;
    order_sort_by_origin(dataset, members, count);
    for (int64_t i = 0; i < count; i++)
        origins += i == 0 || members[i].key != members[i - 1].key;
    if (origins < 2)
        return th_refuse(error, "validation.fraction holds out whole files, but there is only one");
    int64_t held = th_min_int(th_max_int(llround(order->settings.held_share * (double)origins), 1),
                              origins - 1);
    order->origin_count = origins;
    order->sample_count = 0;
    for (int64_t i = 0, origin = -1, key = 0; i < count; i++) {
        origin += i == 0 || members[i].key != key;
        key = members[i].key;
        if ((permuted(0, origins, origin) < held) == order->settings.takes_held)
            members[order->sample_count++] = members[i];
    }
    return TH_OK;
}

static ThStatus sort_into_buckets(Order *order, const Instance *dataset, Member *members,
                                  ThError *error) {
    for (int64_t i = 0; i < order->dataset_count; i++)
        members[i].sample = i;
    if (order->settings.held_share > 0)
        TH_TRY(split_by_origin(order, dataset, members, error));
    int64_t count = order->sample_count;
    if (!(order->members = NEW(int64_t, count)))
        return th_out_of_memory(error);
    for (int64_t i = 0; i < count; i++)
        members[i].key = order_describe(dataset, members[i].sample).bucket;
    sort_members(members, count);
    for (int64_t i = 0; i < count; i++) {
        order->members[i] = members[i].sample;
        if (i > 0 && members[i].key == members[i - 1].key)
            order->buckets.items[order->buckets.count - 1].count++;
        else if (!LIST_PUSH(order->buckets, (Bucket){i, 1, 0}))
            return th_out_of_memory(error);
    }
    return TH_OK;
}

static bool has_one_bucket(const Instance *dataset, int64_t count) {
    int64_t first = order_describe(dataset, 0).bucket;
    for (int64_t i = 1; dataset->plugin->dataset.describe && i < count; i++)
        if (order_describe(dataset, i).bucket != first)
            return false;
    return true;
}

static ThStatus make_buckets(Order *order, const Instance *dataset, ThError *error) {
    if (order->settings.held_share == 0 && has_one_bucket(dataset, order->dataset_count))
        return LIST_PUSH(order->buckets, (Bucket){0, order->sample_count, 0})
                   ? TH_OK
                   : th_out_of_memory(error);
    Member *members = NEW(Member, order->dataset_count);
    ThStatus status =
        members ? sort_into_buckets(order, dataset, members, error) : th_out_of_memory(error);
    memory_free(members);
    return status;
}

ThStatus order_make(Order *order, const Instance *dataset, OrderSettings settings, ThError *error) {
    const ThDataset *table = &dataset->plugin->dataset;
    if (table->whole_batches) {
        settings.batch_size = 1;
        settings.shuffle = false;
    }
    *order = (Order){.settings = settings};
    order->sample_count = order->dataset_count = table->count(dataset->self);
    if (order->sample_count <= 0)
        return th_refuse(error, "the dataset is empty: %s finds no samples", dataset->plugin->name);
    TH_TRY(make_buckets(order, dataset, error));
    if (settings.max_duration > 0)
        TH_TRY(durations_split_buckets(order, dataset, error));
    for (int64_t i = 0; i < order->buckets.count; i++) {
        Bucket *bucket = &order->buckets.items[i];
        if (settings.max_duration == 0)
            bucket->batch_count = settings.last_batch == LAST_BATCH_DROP
                                      ? bucket->count / settings.batch_size
                                      : th_ceil_div(bucket->count, settings.batch_size);
        bucket->first_batch = order->batch_count;
        order->batch_count += bucket->batch_count;
    }
    if (order->batch_count == 0)
        return th_refuse(error,
                         "%lld samples fill no batch of %lld; lower train.batch_size, or set "
                         "train.last_batch to \"fill\"",
                         (long long)order->sample_count, (long long)settings.batch_size);
    order->pass_length = order->batch_count < settings.group
                             ? order->batch_count
                             : order->batch_count - order->batch_count % settings.group;
    return TH_OK;
}

void order_free(Order *order) {
    memory_free(order->members);
    LIST_FREE(order->buckets);
    *order = (Order){0};
}

/* The last one that starts at or before the batch, which passes over those that have none. */
static const Bucket *bucket_of(const Order *order, int64_t batch) {
    int64_t low = 0, high = order->buckets.count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(order->buckets.items[middle].first_batch <= batch ? &low : &high) = middle;
    }
    return &order->buckets.items[low];
}

/* By duration, a bucket's samples are spread evenly over its batches, the fuller ones first. */
static Selection select_within(const Order *order, const Bucket *bucket, int64_t batch,
                               uint64_t key) {
    const OrderSettings *settings = &order->settings;
    int64_t size = settings->batch_size, first = batch * size;
    if (settings->max_duration > 0) {
        int64_t fewest = bucket->count / bucket->batch_count,
                fuller = bucket->count % bucket->batch_count;
        first = batch * fewest + th_min_int(batch, fuller);
        size = fewest + (batch < fuller);
    } else if (settings->last_batch == LAST_BATCH_KEEP) {
        size = th_min_int(size, bucket->count - first);
    }
    return (Selection){bucket, first, size, th_random_fork(key, (uint64_t)bucket->start)};
}

Selection order_select(const Order *order, int64_t micro_batch) {
    const OrderSettings *settings = &order->settings;
    uint64_t key = th_random_fork(th_random_named(settings->seed, "order"),
                                  (uint64_t)(micro_batch / order->pass_length));
    int64_t batch = micro_batch % order->pass_length;
    if (settings->shuffle && order->buckets.count > 1)
        batch = permuted(key, order->batch_count, batch);
    else if (settings->max_duration > 0) /* so that the first few are not all of the longest */
        batch = permuted(0, order->batch_count, batch);
    const Bucket *bucket = bucket_of(order, batch);
    return select_within(order, bucket, batch - bucket->first_batch, key);
}

Selection order_select_fullest(const Order *order, const Bucket *bucket) {
    return select_within(order, bucket, 0, 0);
}

int64_t order_sample(const Order *order, Selection selection, int64_t place) {
    const Bucket *bucket = selection.bucket;
    place = (selection.first + place) % bucket->count;
    if (order->settings.shuffle)
        place = permuted(selection.key, bucket->count, place);
    return order_member(order, bucket->start + place);
}
