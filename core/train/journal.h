/* Turns steps into records of the run's history, and keeps each epoch's means. */
#ifndef CORE_TRAIN_JOURNAL_H
#define CORE_TRAIN_JOURNAL_H

#include "history/feeds.h"
#include "model/meters.h"
#include "train/settings.h"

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
    Host *host;
    Feeds *feeds; /* on rank 0 alone */
    bool is_open; /* likewise */
    LIST(ThScalar) row;
    LIST(Mean) epoch; /* of each column */
    LIST(ThScalar) means;
    Bytes attachments; /* of the step under way */
    int64_t last_step, memory_bytes;
    double memory_read_at;
    Pool pool;
} Journal;

/* Starts the loggers, on rank 0 alone; writes no file. Call journal_close whatever the result; it
 * also takes a zeroed one. */
ThStatus journal_start(Journal *journal, Host *host, const Meters *meters, ThError *error);
/* For figures beyond the host's and the model's. The name is copied. */
ThStatus journal_add_column(Journal *journal, const char *name, ThError *error);
/* -1 if there is none. */
int64_t journal_column(const Journal *journal, const char *name);

typedef struct JournalStart {
    const ThProgress *progress;
    /* Of a resumed run, else NULL: what journal_save gave, and the run's folder. That is the host's
     * own text for it if it is the present one. */
    const json_t *saved;
    const char *earlier_output;
    int64_t planned_bytes;
    const char *device;
} JournalStart;

/* Rank 0, once it has the run's folder. */
ThStatus journal_open(Journal *journal, const LogSettings *settings, JournalStart start,
                      ThError *error);
/* Ends the history, waits for the loggers, and writes the report. It only warns. */
void journal_finish(Journal *journal, const TrainSettings *settings, ThOutcome outcome);
void journal_close(Journal *journal);

/* A step's row: begin it, set any further columns, and send it once `progress` has counted the
 * step. That logs the epoch too, if it ends one. */
void journal_begin_row(Journal *journal, const double values[HOST_COLUMNS], const Meters *meters);
void journal_set(Journal *journal, int64_t column, double value);
/* Goes with the next row that is sent. It is copied. */
void journal_attach(Journal *journal, const ThAttachment *attachment);
void journal_send_row(Journal *journal, const ThProgress *progress);

/* Makes the history durable, and gives the epoch's sums so far. NULL without memory. */
json_t *journal_save(Journal *journal);

#endif
