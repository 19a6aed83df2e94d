#include "data/source.h"

#include "data/collate.h"
#include "support/message.h"

enum { MOST_ATTEMPTS = 32 };

ThStatus source_open(Source *source, Host *host, Section section, SourceSettings settings,
                     ThError *error) {
    *source = (Source){.settings = settings, .lock = PTHREAD_MUTEX_INITIALIZER};
    host->services.purpose = settings.training ? TH_FOR_TRAINING : TH_FOR_VALIDATION;
    TH_TRY(instance_start(&source->dataset, host, TH_KIND_DATASET, section, NULL, error));
    return th_within(section.name,
                     order_make(&source->order, &source->dataset, settings.order, error), error);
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
static ThStatus read_sample(Source *source, Selection selection, int64_t place, uint64_t key,
                            Batch *sample, ThError *error) {
    const ThDataset *table = &source->dataset.plugin->dataset;
    for (uint64_t attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        ThSampleRequest request = {sizeof request, order_sample(&source->order, selection, place),
                                   key, source->settings.training};
        ThStatus status = table->read(source->dataset.self, &request, &sample->handle, error);
        if (status != TH_BAD_INPUT || table->whole_batches || !source->settings.training)
            return status;
        batch_clear(sample);
        pthread_mutex_lock(&source->lock);
        status = note_bad_sample(source, request.index, error);
        pthread_mutex_unlock(&source->lock);
        TH_TRY(status);
        place = th_random_below(th_random_named(key, "stand-in"), attempt, selection.bucket->count);
    }
    return th_refuse(error, "%s; no sound sample was found to replace it", error->message);
}

static ThStatus read_and_stack(Source *source, Selection selection, uint64_t key, Batch *batch,
                               ThError *error) {
    Batch *samples = NEW(Batch, selection.size);
    ThStatus status = samples ? TH_OK : th_out_of_memory(error);
    for (int64_t i = 0; status == TH_OK && i < selection.size; i++) {
        samples[i] = batch_new();
        status =
            read_sample(source, selection, i, th_random_fork(key, (uint64_t)i), &samples[i], error);
    }
    if (status == TH_OK)
        status = collate(&source->dataset, samples, selection.size, batch, error);
    for (int64_t i = 0; samples && i < selection.size; i++)
        batch_clear(&samples[i]);
    memory_free(samples);
    return status;
}

ThStatus source_read(Source *source, int64_t micro_batch, Batch *batch, ThError *error) {
    const ThDataset *table = &source->dataset.plugin->dataset;
    Selection selection = order_select(&source->order, micro_batch);
    uint64_t key = th_random_fork(th_random_named(source->settings.order.seed, "samples"),
                                  (uint64_t)micro_batch);
    ThStatus status = table->whole_batches ? read_sample(source, selection, 0, key, batch, error)
                                           : read_and_stack(source, selection, key, batch, error);
    if (status == TH_OK && table->transform && source->settings.training)
        status = table->transform(source->dataset.self, th_random_named(key, "transform"),
                                  &batch->handle, error);
    return th_within("dataset", status, error);
}
