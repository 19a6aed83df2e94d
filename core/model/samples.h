/* One INPUT of `predict`, read in order by the config's dataset, as validation reads. */
#ifndef CORE_MODEL_SAMPLES_H
#define CORE_MODEL_SAMPLES_H

#include "data/batch.h"
#include "plugins/instance.h"

/* Zero is closed. */
typedef struct Samples {
    Instance dataset;
    int64_t count;
    uint64_t key;
    json_t *facts; /* apart from the host's, which stay those of the weights */
} Samples;

/* With `path` for the dataset's own. Call samples_close whatever the result. */
ThStatus samples_open(Samples *samples, Host *host, const char *path, ThError *error);
void samples_close(Samples *samples);

/* Fills an empty batch. */
ThStatus samples_read(const Samples *samples, int64_t first, int64_t count, Batch *batch,
                      ThError *error);
int64_t samples_origin(const Samples *samples, int64_t index);

#endif
