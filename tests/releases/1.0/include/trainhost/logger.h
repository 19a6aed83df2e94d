/* A logger shows a run somewhere: on a terminal, in files, on a server.
 *
 * The host keeps the run's whole history on disk, and feeds each logger from it on a thread of the
 * logger's own, on rank 0. So a logger may block or fall behind without holding up training, and
 * needs no queue: whatever it has not stored, it asks for again in `open`. */
#ifndef TRAINHOST_LOGGER_H
#define TRAINHOST_LOGGER_H

#include "plugin.h"

/* ---- Records. All text is valid UTF-8, but may hold any character ---- */

typedef struct ThScalar {
    const char *name;
    double value;
    bool present; /* false if this record has no value for it */
} ThScalar;

typedef int32_t ThAttachmentKind;
enum {
    TH_IMAGE = 1, /* a PNG file */
    TH_CLIP = 2,  /* a GIF file */
    TH_HISTOGRAM = 3,
    TH_TEXT = 4,
};

/* Equal bins from `min` to `max`, of the finite values; a single one if those two are equal. */
typedef struct ThHistogram {
    double min, max, count, sum, sum_of_squares;
    int64_t bin_count;
    const double *bins;
} ThHistogram;

/* What a step has beside its scalars. A logger passes over kinds that it does not know. */
typedef struct ThAttachment {
    size_t size;
    ThAttachmentKind kind;
    const char *name; /* "samples/0", "gradients/head.weight"; no two alike in a step */
    const char *text; /* the text itself, a picture's caption, or "" */
    /* Of an image or a clip: the file's name within the run's folder, and its contents. */
    const char *file;
    const void *data;
    int64_t bytes, width, height;
    const ThHistogram *histogram;
} ThAttachment;

/* All of one step. A resumed run may have other scalars than before. */
typedef struct ThRecord {
    size_t size;
    int64_t step;         /* from 1, rising; a run that took over from PyTorch starts later */
    double wall_time;     /* Unix seconds at the step's end */
    int64_t memory_bytes; /* that rank 0 held of the machine's, within the last second; or 0 */
    /* The first `host_count` are the host's: loss, lr, grad_norm, skipped, epoch, min_lr,
     * weight_decay, elapsed, samples_per_second, data_wait. The model's figures follow, and
     * those of validation as val_loss, val_ema_loss, ... */
    const ThScalar *scalars;
    int64_t count, host_count;
    /* NULL unless the step ends an epoch. The same names: means over the epoch, but epoch and
     * elapsed as at its end. */
    const ThScalar *epoch_means;
    const ThAttachment *const *attachments;
    int64_t attachment_count;
} ThRecord;

/* NaN if the record has no such value. */
static inline double th_record_value(const ThRecord *record, const char *name) {
    for (int64_t i = 0; i < record->count; i++)
        if (record->scalars[i].present && !strcmp(record->scalars[i].name, name))
            return record->scalars[i].value;
    return NAN;
}

/* The step's epoch as a record of its own; without scalars unless the step ends one. */
static inline ThRecord th_record_epoch(const ThRecord *record) {
    ThRecord epoch = *record;
    epoch.scalars = record->epoch_means;
    epoch.count = epoch.scalars ? record->count : 0;
    epoch.epoch_means = NULL;
    epoch.attachment_count = 0;
    return epoch;
}

typedef struct ThTag {
    char text[512];
} ThTag;

/* For tools that group by prefix: "train/loss", and "val/loss" for val_loss. */
static inline ThTag th_scalar_tag(const char *name) {
    ThTag tag;
    bool is_validation = !strncmp(name, "val_", 4);
    snprintf(tag.text, sizeof tag.text, is_validation ? "val/%s" : "train/%s",
             is_validation ? name + 4 : name);
    return tag;
}

/* ---- The run ---- */

/* A leaf of the config. */
typedef struct ThSetting {
    const char *name; /* "optimizer.lr", "averaging.0.decay" */
    const char *text; /* a string as it is, anything else as JSON */
    bool is_number;
} ThSetting;

/* Valid, with all that it points to, until `close` returns. */
typedef struct ThRunInfo ThRunInfo;
struct ThRunInfo {
    size_t size;
    /* Eight small letters and digits. It stays through resumes and moves of the folder; a run that
     * starts afresh, or branches off into another folder, has a new one. */
    const char *id;
    const char *name;   /* of the run's folder */
    const char *config; /* a JSON object */
    const ThSetting *settings;
    int64_t setting_count;
    double began_at;    /* Unix seconds at the run's first start */
    int64_t steps_done; /* the last step that the history had at this start */
    /* What the logger stored for later steps than this is void: a kill undid them, or they belong
     * to a run that was overwritten. At most `steps_done`. */
    int64_t valid_steps;
    int64_t total_steps;
    bool is_replay; /* `trainhost sync`: nothing is being trained */
    /* Sleeps, as between two attempts. Returns false, at once, if the host will wait for the logger
     * no longer; the call under way should then fail. With 0 seconds it only asks that. */
    bool (*pause)(const ThRunInfo *run, double seconds);
    /* Tells the user why the logger waits, in place of the host's own warning that it is behind.
     * Only the first such warning is shown. */
    void (*explain_delay)(const ThRunInfo *run, const char *cause);
    bool is_trial; /* `trainhost check-plugin`: the run is made up, and must reach no server */
};

typedef int32_t ThOutcome;
enum {
    TH_RUN_FINISHED = 1,
    TH_RUN_INTERRUPTED = 2, /* by a signal, a time limit or a kill; it may go on */
    TH_RUN_FAILED = 3,
};

/* For an option that names a file or a folder of the logger's own, in the run's folder. */
static inline ThStatus th_check_log_file(const char *option, const char *name, ThError *error) {
    static const char *const taken[] = {"history.bin", "config.json", "report.html", "log",
                                        "media"};
    if (!name[0] || name[0] == '.' || strchr(name, '/'))
        return th_refuse(error, "%s must be a plain name, without a folder, not \"%s\"", option,
                         name);
    bool is_taken = !strncmp(name, "checkpoint-", 11) || strstr(name, ".safetensors");
    for (int64_t i = 0; i < TH_COUNT(taken); i++)
        is_taken |= !strcmp(name, taken[i]);
    return is_taken
               ? th_refuse(error, "%s: the host uses the name %s; choose another", option, name)
               : TH_OK;
}

/* `start` and `stop` run on the host's main thread and must not block. The others run on the
 * logger's thread. After a failure the host prints the message, once, and calls only `stop`. */
typedef struct ThLogger {
    TH_TABLE_HEAD;

    /* Gets each step once, in order. The record is borrowed for the call. */
    ThStatus (*log)(void *self, const ThRecord *record, ThError *error);
    /* Optional. The run's folder exists. Drops what is void, and sets `*last_step` to the last step
     * that the logger has; `log` goes on after it. 0 asks for the whole history, and one that
     * cannot drop anything may name a step that is still to come. It is `valid_steps` on entry. */
    ThStatus (*open)(void *self, const ThRunInfo *run, int64_t *last_step, ThError *error);
    /* Optional. Called whenever the logger has caught up, about once a second while there is
     * nothing new, and before `close`. */
    ThStatus (*flush)(void *self, ThError *error);
    /* Optional. Called after the last record. */
    ThStatus (*close)(void *self, ThOutcome outcome, ThError *error);
} ThLogger;

#define TH_LOGGER_PLUGIN(name, Type, options, ...)                                                 \
    TH_PLUGIN(TH_KIND_LOGGER, ThLogger, name, Type, options, __VA_ARGS__)

#endif
