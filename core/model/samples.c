#include "model/samples.h"

#include "data/collate.h"

ThStatus samples_open(Samples *samples, Host *host, const char *path, ThError *error) {
    json_t *configured, *known_facts = host->facts;
    *samples = (Samples){.key = th_random_named(host->services.seed, "samples"),
                         .facts = json_copy(known_facts)};
    if (!samples->facts)
        return th_out_of_memory(error);
    TH_TRY(config_set_text(&host->config, "dataset.path", path, error));
    TH_TRY(config_section(&host->config, "dataset", &configured, error));
    /* A copy, so that what the dataset fills in for one input does not bind the next. */
    Section section = {&host->config, json_copy(configured), "dataset"};
    if (!section.json)
        return th_out_of_memory(error);
    host->facts = samples->facts;
    host->services.purpose = TH_FOR_PREDICTION;
    ThStatus status =
        instance_start(&samples->dataset, host, TH_KIND_DATASET, section, NULL, error);
    host->facts = known_facts;
    json_decref(section.json);
    TH_TRY(status);
    const Plugin *plugin = samples->dataset.plugin;
    if (plugin->dataset.whole_batches)
        return th_refuse(error, "the dataset %s holds whole batches; give one with --batch",
                         plugin->name);
    samples->count = plugin->dataset.count(samples->dataset.self);
    return samples->count > 0 ? TH_OK : th_refuse(error, "%s holds no sample", path);
}

void samples_close(Samples *samples) {
    instance_stop(&samples->dataset);
    json_decref(samples->facts);
    *samples = (Samples){0};
}

ThStatus samples_read(const Samples *samples, int64_t first, int64_t count, Batch *batch,
                      ThError *error) {
    if (first < 0 || count < 1 || count > samples->count - first)
        return th_fail(error, "cannot read %lld samples from number %lld on: %lld are open",
                       (long long)count, (long long)first, (long long)samples->count);
    const Instance *dataset = &samples->dataset;
    Batch *each = NEW(Batch, count);
    ThStatus status = each ? TH_OK : th_out_of_memory(error);
    for (int64_t i = 0; status == TH_OK && i < count; i++) {
        ThSampleRequest request = {sizeof request, first + i,
                                   th_random_fork(samples->key, (uint64_t)(first + i)), false};
        each[i] = batch_new();
        status = dataset->plugin->dataset.read(dataset->self, &request, &each[i].handle, error);
    }
    if (status == TH_OK)
        status = collate(dataset, each, count, batch, error);
    for (int64_t i = 0; each && i < count; i++)
        batch_clear(&each[i]);
    memory_free(each);
    return status;
}

int64_t samples_origin(const Samples *samples, int64_t index) {
    ThSampleInfo info = {.size = sizeof info, .origin = index};
    if (index >= 0 && index < samples->count && samples->dataset.plugin->dataset.describe)
        samples->dataset.plugin->dataset.describe(samples->dataset.self, index, &info);
    return info.origin;
}
