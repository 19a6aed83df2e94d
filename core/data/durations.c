/* Every batch of a bucket has at most as many samples as would fit if all were its longest. So no
 * draw can exceed the limit, and finding a batch takes no state. */
#include "data/durations.h"

/* Of a bucket, so that a sample's companions change from one pass to the next. */
enum { FEWEST_BATCHES = 2 };

typedef struct Timed {
    double seconds;
    int64_t sample;
} Timed;

static int longest_first(const void *left, const void *right) {
    const Timed *a = left, *b = right;
    if (a->seconds != b->seconds)
        return a->seconds > b->seconds ? -1 : 1;
    return a->sample < b->sample ? -1 : 1;
}

ThStatus durations_batch_size(double max_duration, double seconds, int64_t *size, ThError *error) {
    if (!(seconds > 0))
        return th_refuse(error, "train.max_duration is set, but the dataset does not say how long "
                                "its samples last; use train.batch_size");
    if (seconds > max_duration)
        return th_refuse(error,
                         "a sample lasts %g s, more than a train.max_duration of %g; raise that, "
                         "or have the dataset leave out long samples",
                         seconds, max_duration);
    *size = (int64_t)fmin(max_duration / seconds, MOST_BATCH_SIZE);
    return TH_OK;
}

/* From the longest down. A bucket ends with a whole batch, once it has its share of the time. */
static ThStatus cut(Order *order, const Timed *timed, Bucket whole, double share, ThError *error) {
    for (int64_t at = whole.start, end = whole.start + whole.count; at < end;) {
        Bucket bucket = {at};
        int64_t size;
        TH_TRY(durations_batch_size(order->settings.max_duration, timed[at].seconds, &size, error));
        for (double seconds = 0;
             at < end && (seconds < share || bucket.batch_count < FEWEST_BATCHES);
             bucket.batch_count++)
            for (int64_t i = 0; i < size && at < end; i++)
                seconds += timed[at++].seconds;
        bucket.count = at - bucket.start;
        if (!LIST_PUSH(order->buckets, bucket))
            return th_out_of_memory(error);
    }
    return TH_OK;
}

/* Makes some batches smaller until they make whole steps, so that a pass need drop none. */
static void complete_last_step(Order *order) {
    int64_t total = 0;
    for (int64_t i = 0; i < order->buckets.count; i++)
        total += order->buckets.items[i].batch_count;
    for (; total % order->settings.group != 0 && total < order->sample_count; total++) {
        Bucket *chosen = NULL; /* the one whose batches shrink least */
        for (int64_t i = 0; i < order->buckets.count; i++) {
            Bucket *bucket = &order->buckets.items[i];
            if (bucket->batch_count < bucket->count &&
                (!chosen || bucket->batch_count > chosen->batch_count))
                chosen = bucket;
        }
        if (chosen)
            chosen->batch_count++;
    }
}

static ThStatus split(Order *order, const Instance *dataset, const Bucket *wholes, int64_t count,
                      Timed *timed, ThError *error) {
    double total = 0;
    for (int64_t i = 0; i < order->sample_count; i++) {
        int64_t sample = order_member(order, i);
        timed[i] = (Timed){order_describe(dataset, sample).seconds, sample};
        total += timed[i].seconds;
    }
    for (const Bucket *whole = wholes; whole < wholes + count; whole++) {
        qsort(timed + whole->start, (size_t)whole->count, sizeof *timed, longest_first);
        TH_TRY(cut(order, timed, *whole, total / (double)order->settings.duration_buckets, error));
    }
    if (!order->members && !(order->members = NEW(int64_t, order->sample_count)))
        return th_out_of_memory(error);
    for (int64_t i = 0; i < order->sample_count; i++)
        order->members[i] = timed[i].sample;
    complete_last_step(order);
    return TH_OK;
}

ThStatus durations_split_buckets(Order *order, const Instance *dataset, ThError *error) {
    Bucket *wholes = order->buckets.items;
    int64_t count = order->buckets.count;
    memset(&order->buckets, 0, sizeof order->buckets);
    Timed *timed = NEW(Timed, order->sample_count);
    ThStatus status =
        timed ? split(order, dataset, wholes, count, timed, error) : th_out_of_memory(error);
    memory_free(timed);
    memory_free(wholes);
    return status;
}
