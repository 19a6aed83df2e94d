#include "data/source.h"

#include "data/collate.h"
#include "support/message.h"

enum { MOST_ATTEMPTS = 32 };

ThStatus source_open(Source *source, Host *host, Section section, SourceSettings settings,
                     ThError *error) {
    *source = (Source){.settings = settings, .lock = PTHREAD_MUTEX_INITIALIZER};
    host->services.purpose = settings.training ? TH_FOR_TRAINING : TH_FOR_VALIDATION;
    if (settings.training && settings.order.max_duration > 0)
        TH_TRY(th_set_fact_number(&host->services, "max_duration", settings.order.max_duration,
                                  error));
    TH_TRY(instance_start(&source->dataset, host, TH_KIND_DATASET, section, NULL, error));
    ThStatus status = order_make(&source->order, &source->dataset, settings.order, error);
    memory_return_unused(); /* reading a long list leaves much behind */
    return th_within(section.name, status, error);
}

void source_close(Source *source) {
    order_free(&source->order);
    instance_stop(&source->dataset);
    memory_free(source->is_bad);
    source->is_bad = NULL;
}

/* Reports a bad sample the first time. TH_OK if it may be replaced; `error` holds its cause. */
static ThStatus note_bad_sample(Source *source, int64_t index, ThError *error) {
    int64_t total = source->order.sample_count;
    if (!source->is_bad && !(source->is_bad = NEW(uint8_t, source->order.dataset_count / 8 + 1)))
        return th_out_of_memory(error);
    bool is_new = !(source->is_bad[index / 8] >> index % 8 & 1);
    source->is_bad[index / 8] |= (uint8_t)(1 << index % 8);
    source->bad_count += is_new;
    if ((double)source->bad_count > source->settings.most_bad_share * (double)total)
        return th_refuse(error,
                         "%s; %lld of %lld samples are bad, more than train.max_bad_share allows",
                         error->message, (long long)source->bad_count, (long long)total);
    if (is_new)
        message_of_rank(TH_WARNING, "%s; another sample takes its place", error->message);
    return TH_OK;
}

/* A stand-in depends on the request's key alone, so it is the same in every run. */
static ThStatus read_sample(Source *source, Selection selection, int64_t index, uint64_t key,
                            Batch *sample, ThError *error) {
    const ThDataset *table = &source->dataset.plugin->dataset;
    for (uint64_t attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        ThSampleRequest request = {sizeof request, index, key, source->settings.training};
        ThStatus status = table->read(source->dataset.self, &request, &sample->handle, error);
        if (status != TH_BAD_INPUT || table->whole_batches || !source->settings.training)
            return status;
        batch_clear(sample);
        pthread_mutex_lock(&source->lock);
        status = note_bad_sample(source, request.index, error);
        pthread_mutex_unlock(&source->lock);
        TH_TRY(status);
        int64_t place =
            th_random_below(th_random_named(key, "stand-in"), attempt, selection.bucket->count);
        index = order_sample(&source->order, selection, place);
    }
    return th_refuse(error, "%s; no sound sample was found to replace it", error->message);
}

static ThStatus read_and_stack(Source *source, Selection selection, uint64_t key, Batch *batch,
                               ThError *error) {
    Batch *samples = NEW(Batch, selection.size);
    ThStatus status = samples ? TH_OK : th_out_of_memory(error);
    for (int64_t i = 0; status == TH_OK && i < selection.size; i++) {
        samples[i] = batch_new();
        status = read_sample(source, selection, order_sample(&source->order, selection, i),
                             th_random_fork(key, (uint64_t)i), &samples[i], error);
    }
    if (status == TH_OK)
        status = collate(&source->dataset, samples, selection.size, batch, error);
    for (int64_t i = 0; samples && i < selection.size; i++)
        batch_clear(&samples[i]);
    memory_free(samples);
    return status;
}

static ThStatus transform(const Source *source, uint64_t key, Batch *batch, ThError *error) {
    const ThDataset *table = &source->dataset.plugin->dataset;
    if (!table->transform || !source->settings.training)
        return TH_OK;
    return table->transform(source->dataset.self, th_random_named(key, "transform"), &batch->handle,
                            error);
}

static ThStatus read_selection(Source *source, Selection selection, uint64_t key, Batch *batch,
                               ThError *error) {
    int64_t first = order_sample(&source->order, selection, 0);
    TH_TRY(source->dataset.plugin->dataset.whole_batches
               ? read_sample(source, selection, first, key, batch, error)
               : read_and_stack(source, selection, key, batch, error));
    return transform(source, key, batch, error);
}

static uint64_t batch_key(const Source *source, int64_t micro_batch) {
    return th_random_fork(th_random_named(source->settings.order.seed, "samples"),
                          (uint64_t)micro_batch);
}

ThStatus source_read(Source *source, int64_t micro_batch, Batch *batch, ThError *error) {
    Selection selection = order_select(&source->order, micro_batch);
    return th_within(
        "dataset", read_selection(source, selection, batch_key(source, micro_batch), batch, error),
        error);
}

/* ---- The largest batch of a bucket ---- */

/* The sample that is largest in each of the extents that the dataset tells. Returns how many. */
static int64_t find_largest(const Source *source, const Bucket *bucket, int64_t *samples) {
    bool is_described = source->dataset.plugin->dataset.describe;
    int64_t most[TH_EXTENTS] = {0}, count = 0;
    for (int64_t i = bucket->start; is_described && i < bucket->start + bucket->count; i++) {
        int64_t sample = order_member(&source->order, i);
        ThSampleInfo info = order_describe(&source->dataset, sample);
        for (int64_t j = 0; j < TH_EXTENTS; j++)
            if (info.extents[j] > most[j]) {
                most[j] = info.extents[j];
                samples[j] = sample;
            }
    }
    for (int64_t j = 0; j < TH_EXTENTS; j++)
        if (most[j] > 0)
            samples[count++] = samples[j];
    return count;
}

bool source_has_many_sizes(const Source *source) {
    const Order *order = &source->order;
    int64_t largest[TH_EXTENTS];
    return order->buckets.count > 1 ||
           (order->buckets.count == 1 && find_largest(source, order->buckets.items, largest) > 0);
}

ThStatus source_read_largest(Source *source, int64_t bucket, Batch *batch, ThError *error) {
    const Bucket *chosen = &source->order.buckets.items[bucket];
    if (chosen->batch_count == 0)
        return TH_OK;
    Selection selection = order_select_fullest(&source->order, chosen);
    uint64_t key = batch_key(source, 0);
    int64_t largest[TH_EXTENTS], count = find_largest(source, chosen, largest);
    if (count == 0)
        return th_within("dataset", read_selection(source, selection, key, batch, error), error);
    Batch samples[TH_EXTENTS];
    ThStatus status = TH_OK;
    for (int64_t i = 0; i < count; i++) {
        samples[i] = batch_new();
        if (status == TH_OK)
            status = read_sample(source, selection, largest[i], key, &samples[i], error);
    }
    if (status == TH_OK)
        status = collate_in_turn(&source->dataset, samples, count, selection.size, batch, error);
    if (status == TH_OK)
        status = transform(source, key, batch, error);
    for (int64_t i = 0; i < count; i++)
        batch_clear(&samples[i]);
    return th_within("dataset", status, error);
}
