/* The config's "train" and "parallel" sections. */
#ifndef CORE_TRAIN_SETTINGS_H
#define CORE_TRAIN_SETTINGS_H

#include "data/source.h"

typedef struct TrainSettings {
    int64_t steps, epochs, steps_per_epoch; /* each may be TH_UNSET_INT */
    int64_t batch_size, accumulate;
    double clip_grad, grad_norm_type, skip_loss_above;
    int64_t precision;
    const char *init;
    bool shuffle;
    int64_t last_batch, loader_threads, prefetch;
    double max_bad_share;
    int64_t strategy;
} TrainSettings;

extern const ThOptionTable train_options, parallel_options;

ThStatus settings_read(Host *host, TrainSettings *settings, ThError *error);

/* The config's "dataset", as training reads it. Call source_close whatever the result. */
ThStatus settings_open_source(Host *host, const TrainSettings *settings, Source *source,
                              ThError *error);
/* The length of the run and of its epochs, with no step done. */
ThProgress settings_progress(const TrainSettings *settings, const Source *source);

#endif
