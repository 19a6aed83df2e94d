#include "data/borrowed.h"

#include "plugins/instance.h"

/* The dataset is started with a host of its own, so that its facts stay out of the run's. */
static ThStatus read_first(Host *own, Instance *dataset, ThBatch *sample, ThError *error) {
    const ThDataset *table = &dataset->plugin->dataset;
    dataset->is_started = true;
    if (table->start)
        TH_TRY(table->start(dataset->self, &own->services, error));
    if (table->count(dataset->self) < 1)
        return th_refuse(error, "the dataset %s finds no sample", dataset->plugin->name);
    return table->read(dataset->self, &(ThSampleRequest){sizeof(ThSampleRequest)}, sample, error);
}

ThStatus borrowed_read_sample(const ThHost *services, const char *dataset, const char *path,
                              const char *options, ThBatch *sample, ThError *error) {
    Host own = {.services = *services, .facts = json_object()};
    own.services.purpose = TH_FOR_PREDICTION;
    Section section = {&own.config, json_loads(options ? options : "{}", 0, NULL), dataset};
    Instance instance = {0};
    json_t *absolute = json_string_nocheck(path_absolute(NULL, path).text);
    ThStatus status = json_object_set_new(section.json, "path", absolute) != 0 || !own.facts
                          ? th_fail(error, "the options of %s are not a JSON object", dataset)
                          : instance_configure(&instance, (Host *)services, TH_KIND_DATASET,
                                               section, dataset, error);
    if (status == TH_OK)
        status = read_first(&own, &instance, sample, error);
    instance_stop(&instance);
    json_decref(section.json);
    host_close(&own);
    return status;
}
