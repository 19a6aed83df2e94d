#include "data/source.h"

#include "data/collate.h"

enum { MOST_ATTEMPTS = 32 };

ThStatus source_open(Source *source, Host *host, Section section, SourceSettings settings,
                     ThError *error) {
    *source = (Source){.settings = settings, .bad.lock = PTHREAD_MUTEX_INITIALIZER};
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
    bad_samples_free(&source->bad);
}

/* One micro-batch being read. */
typedef struct Reading {
    Source *source;
    Selection selection;
    bool replaces;     /* bad samples; else they are left out */
    int64_t bad_count; /* of the selection's own samples */
    bool lacks_stand_in;
} Reading;

/* `error` holds the sample's cause. TH_OK if the run may go on without it. */
static ThStatus note_bad_sample(Source *source, int64_t index, ThError *error) {
    if (!source->settings.training)
        return source->settings.most_bad_share > 0
                   ? bad_samples_report(&source->bad, "validation leaves it out", error)
                   : TH_BAD_INPUT;
    int64_t total = source->order.sample_count;
    int64_t count = bad_samples_mark(&source->bad, index, source->order.dataset_count);
    if (count < 0)
        return th_out_of_memory(error);
    if ((double)count > source->settings.most_bad_share * (double)total)
        return th_refuse(error,
                         "%s; %lld of %lld samples are bad, more than train.max_bad_share allows",
                         error->message, (long long)count, (long long)total);
    return bad_samples_report(&source->bad, "another sample takes its place", error);
}

/* Leaves `sample` empty if it is left out or finds no stand-in. That depends on the request's key
 * alone, so it is the same in every run. */
static ThStatus read_sample(Reading *reading, int64_t index, uint64_t key, Batch *sample,
                            ThError *error) {
    Source *source = reading->source;
    const ThDataset *table = &source->dataset.plugin->dataset;
    for (uint64_t attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        ThSampleRequest request = {sizeof request, index, key, source->settings.training};
        ThStatus status = table->read(source->dataset.self, &request, &sample->handle, error);
        if (status != TH_BAD_INPUT || table->whole_batches)
            return status;
        batch_clear(sample);
        reading->bad_count += attempt == 0;
        TH_TRY(note_bad_sample(source, index, error));
        if (!reading->replaces)
            return TH_OK;
        int64_t place = th_random_below(th_random_named(key, "stand-in"), attempt,
                                        reading->selection.bucket->count);
        index = order_sample(&source->order, reading->selection, place);
    }
    reading->lacks_stand_in = true;
    return TH_OK;
}

static ThStatus read_and_stack(Reading *reading, uint64_t key, Batch *batch, ThError *error) {
    const Source *source = reading->source;
    int64_t size = reading->selection.size, count = 0;
    Batch *samples = NEW(Batch, size);
    ThStatus status = samples ? TH_OK : th_out_of_memory(error);
    for (int64_t i = 0; status == TH_OK && i < size && !reading->lacks_stand_in; i++) {
        int64_t bad_before = reading->bad_count;
        samples[count] = batch_new();
        status = read_sample(reading, order_sample(&source->order, reading->selection, i),
                             th_random_fork(key, (uint64_t)i), &samples[count], error);
        count += reading->replaces || reading->bad_count == bad_before;
    }
    if (status == TH_OK && count > 0 && !reading->lacks_stand_in)
        status = collate(&source->dataset, samples, count, batch, error);
    for (int64_t i = 0; samples && i < count; i++)
        batch_clear(&samples[i]);
    memory_free(samples);
    return status;
}

static ThStatus transform(const Source *source, uint64_t key, Batch *batch, ThError *error) {
    const ThDataset *table = &source->dataset.plugin->dataset;
    if (!table->transform || !source->settings.training || batch->fields.count == 0)
        return TH_OK;
    return table->transform(source->dataset.self, th_random_named(key, "transform"), &batch->handle,
                            error);
}

static ThStatus read_selection(Reading *reading, uint64_t key, Batch *batch, ThError *error) {
    const Source *source = reading->source;
    int64_t first = order_sample(&source->order, reading->selection, 0);
    TH_TRY(source->dataset.plugin->dataset.whole_batches
               ? read_sample(reading, first, key, batch, error)
               : read_and_stack(reading, key, batch, error));
    return transform(source, key, batch, error);
}

static uint64_t batch_key(const Source *source, int64_t micro_batch) {
    return th_random_fork(th_random_named(source->settings.order.seed, "samples"),
                          (uint64_t)micro_batch);
}

/* A rank, or a job of an hour, meets too few of a large dataset's samples to count the bad ones. */
static ThStatus judge_by_draws(const Reading *reading, ThError *error) {
    Source *source = reading->source;
    if (!source->order.settings.shuffle)
        return TH_OK;
    double share = bad_samples_estimate(
        &source->bad, (double)reading->bad_count / (double)reading->selection.size,
        source->settings.most_bad_share);
    return share > 0 ? th_refuse(error,
                                 "%.3g%% of the samples drawn so far are bad, more than "
                                 "train.max_bad_share allows; `trainhost data --check` names them",
                                 100 * share)
                     : TH_OK;
}

/* A bucket may be all bad, as one with a single odd clip. Another batch then stands in. */
static ThStatus read_numbered(Source *source, int64_t micro_batch, Batch *batch, ThError *error) {
    uint64_t key = batch_key(source, micro_batch);
    for (uint64_t attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        Reading reading = {source, order_select(&source->order, micro_batch),
                           source->settings.training};
        TH_TRY(read_selection(&reading, key, batch, error));
        if (attempt == 0)
            TH_TRY(judge_by_draws(&reading, error));
        if (!reading.lacks_stand_in)
            return TH_OK;
        micro_batch = th_random_below(th_random_named(key, "other batch"), attempt,
                                      source->order.pass_length);
    }
    return th_refuse(error, "%s; no sound sample was found to replace it", error->message);
}

ThStatus source_read(Source *source, int64_t micro_batch, Batch *batch, ThError *error) {
    return th_within("dataset", read_numbered(source, micro_batch, batch, error), error);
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
    Reading reading = {source, order_select_fullest(&source->order, chosen), .replaces = true};
    uint64_t key = batch_key(source, 0);
    int64_t largest[TH_EXTENTS], count = find_largest(source, chosen, largest);
    if (count == 0)
        return th_within("dataset", read_selection(&reading, key, batch, error), error);
    Batch samples[TH_EXTENTS];
    ThStatus status = TH_OK;
    for (int64_t i = 0; i < count; i++) {
        samples[i] = batch_new();
        if (status == TH_OK)
            status = read_sample(&reading, largest[i], key, &samples[i], error);
    }
    if (status == TH_OK && !reading.lacks_stand_in)
        status =
            collate_in_turn(&source->dataset, samples, count, reading.selection.size, batch, error);
    if (status == TH_OK)
        status = transform(source, key, batch, error);
    for (int64_t i = 0; i < count; i++)
        batch_clear(&samples[i]);
    return th_within("dataset", status, error);
}
