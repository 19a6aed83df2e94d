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
    LIST(Mean) epoch; /* of each column */
    Pool pool;
} Journal;

/* Starts the loggers, on rank 0 alone; writes no file. Call journal_close whatever the result; it
 * also takes a zeroed one. */
ThStatus journal_start(Journal *journal, Host *host, const Meters *meters, ThError *error);
/* For figures beyond the host's and the model's. The name is copied. */
ThStatus journal_add_column(Journal *journal, const char *name, ThError *error);
/* -1 if there is none. */
int64_t journal_column(const Journal *journal, const char *name);
/* `saved` is what journal_save gave for a run that is resumed from `earlier_output`; else both are
 * NULL. */
ThStatus journal_open(Journal *journal, const ThProgress *progress, const json_t *saved,
                      const char *earlier_output, ThError *error);
void journal_close(Journal *journal);

/* A step's row: begin it, set any further columns, and send it once `progress` has counted the
 * step. That logs the epoch too, if it ends one. */
void journal_begin_row(Journal *journal, const double values[HOST_COLUMNS], const Meters *meters);
void journal_set(Journal *journal, int64_t column, double value);
void journal_send_row(Journal *journal, const ThProgress *progress);

/* The epoch's sums so far and the loggers' own state. NULL without memory. */
json_t *journal_save(Journal *journal);

#endif
