/* Turns steps into records for the logger plugins, and keeps each epoch's means. */
#ifndef CORE_TRAIN_JOURNAL_H
#define CORE_TRAIN_JOURNAL_H

#include "model/meters.h"

/* The host's own columns, in order. The model's figures follow. */
typedef enum Column {
    COLUMN_LOSS,
    COLUMN_LR,
    COLUMN_GRAD_NORM,
    COLUMN_SKIPPED,
    COLUMN_EPOCH,
    COLUMN_MIN_LR,
    COLUMN_WEIGHT_DECAY,
    COLUMN_ELAPSED,
    COLUMN_SAMPLES_PER_SECOND,
    COLUMN_DATA_WAIT,
    HOST_COLUMNS
} Column;

typedef struct Mean {
    double sum, count;
} Mean;

typedef struct Journal {
    Instances loggers;
    int64_t open_count;
    bool *has_failed; /* a logger that fails is reported once, and left out from then on */
    LIST(ThScalar) row;
    Mean *epoch; /* of each column */
} Journal;

/* Starts the loggers; writes no file. Call journal_close whatever the result; it also takes a
 * zeroed one. */
ThStatus journal_start(Journal *journal, Host *host, const Meters *meters, ThError *error);
ThStatus journal_open(Journal *journal, const ThProgress *progress, ThError *error);
void journal_close(Journal *journal);

/* Logs the step that `progress` has just counted, and the epoch if this ends one. */
void journal_step(Journal *journal, const ThProgress *progress, const double values[HOST_COLUMNS],
                  const Meters *meters);

#endif
