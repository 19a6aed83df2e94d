/* A logger receives the run's figures as records of named scalars. */
#ifndef TRAINHOST_LOGGER_H
#define TRAINHOST_LOGGER_H

#include "plugin.h"

typedef struct ThRunInfo {
    size_t size;
    int64_t steps_done; /* above 0 when a run is resumed: what was logged after it is void */
    int64_t total_steps;
    int64_t steps_per_epoch;
    /* Of a resumed run, else NULL: the folder that it was logged to, which need not be the present
     * one, and what `save` gave, if it did. Both are borrowed for the call. */
    const char *earlier_output;
    const char *saved;
} ThRunInfo;

typedef struct ThScalar {
    const char *name;
    double value;
    bool present; /* false if this record has no value for it */
} ThScalar;

typedef int32_t ThRecordKind;
enum {
    /* loss, lr, grad_norm, skipped, epoch, min_lr, weight_decay, elapsed, samples_per_second,
     * data_wait, the model's own figures, and those of validation as val_loss, val_ema_loss, ... */
    TH_RECORD_STEP = 1,
    /* the same names: means over the epoch, but epoch and elapsed as at its end */
    TH_RECORD_EPOCH = 2,
};

/* All records of one kind in a run have the same names in the same order. A logger passes over
 * kinds that it does not know. */
typedef struct ThRecord {
    size_t size;
    ThRecordKind kind;
    int64_t step; /* from 1 */
    int64_t count;
    const ThScalar *scalars;
} ThRecord;

/* NaN if the record has no such value. */
static inline double th_record_value(const ThRecord *record, const char *name) {
    for (int64_t i = 0; i < record->count; i++)
        if (record->scalars[i].present && !strcmp(record->scalars[i].name, name))
            return record->scalars[i].value;
    return NAN;
}

typedef struct ThLogger {
    TH_TABLE_HEAD;

    ThStatus (*log)(void *self, const ThRecord *record, ThError *error);
    /* Optional. Called once all checks have passed and the run's folder exists. */
    ThStatus (*open)(void *self, const ThRunInfo *run, ThError *error);
    /* Optional. Called after the last record, also of a run that failed. */
    ThStatus (*close)(void *self, ThError *error);
    /* Optional. Called for each checkpoint: makes what was logged durable, and may point `state` at
     * UTF-8 text, valid until the next call, that a resumed run gets back. */
    ThStatus (*save)(void *self, const char **state, ThError *error);
} ThLogger;

#define TH_LOGGER_PLUGIN(name, Type, options, ...)                                                 \
    TH_PLUGIN(TH_KIND_LOGGER, ThLogger, name, Type, options, __VA_ARGS__)

#endif
