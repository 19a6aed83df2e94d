/* Held-out data, and its figures during training. */
#ifndef CORE_TRAIN_VALIDATION_H
#define CORE_TRAIN_VALIDATION_H

#include "model/evaluation.h"
#include "train/averages.h"
#include "train/journal.h"
#include "train/settings.h"

static inline bool has_validation(const TrainSettings *settings) {
    return settings->validation.has_dataset || settings->validation.fraction > 0;
}

/* "dataset" with the changes of "validation.dataset", in order and with each sample once. The facts
 * that the host has keep their values. Call source_close whatever the result. */
ThStatus validation_open_source(Host *host, const TrainSettings *settings, Source *source,
                                ThError *error);
/* The micro-batches of one validation. */
LoaderSettings validation_reading(const TrainSettings *settings, const Source *source);

typedef struct Validation {
    const TrainSettings *settings;
    Source source;
    Averages *averages; /* and through them the model */
    Journal *journal;
    int64_t left_out; /* bad samples, the last time */
} Validation;

/* Opens the source, checks its first batch against the model, and adds the journal's columns. Set
 * the other fields first. It raises `arena_bytes` to what a pass needs. */
ThStatus validation_open(Validation *validation, int64_t *arena_bytes, ThError *error);
bool validation_is_due(const TrainSettings *settings, const ThProgress *progress);
/* With the weights and each average of them; the figures go into the journal's row. */
ThStatus validation_run(Validation *validation, int64_t steps_done, ThError *error);

#endif
