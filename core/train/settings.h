/* The sections that the host reads itself: train, parallel, validation, checkpoint, log. */
#ifndef CORE_TRAIN_SETTINGS_H
#define CORE_TRAIN_SETTINGS_H

#include "data/loader.h"
#include "model/model.h"

enum { PRECISION_FP32, PRECISION_BF16, PRECISION_FP16 };
enum { RECOMPUTE_OFF, RECOMPUTE_ALL, RECOMPUTE_AUTO, RECOMPUTE_CHEAP };

typedef struct ValidationSettings {
    bool has_dataset;
    double fraction;
    int64_t every, batch_size, max_batches; /* each may be TH_UNSET_INT */
    bool averages;
} ValidationSettings;

typedef struct CheckpointSettings {
    int64_t every, every_epochs, keep;
    double every_minutes;
    const char *best;
    int64_t best_mode;
    bool keep_averages, background;
} CheckpointSettings;

enum { BEST_IS_LOWEST, BEST_IS_HIGHEST };

typedef struct LogSettings {
    int64_t level; /* a Verbosity */
    bool console;
    int64_t samples_every, samples;
    int64_t watch, watch_every;
    double wait_seconds;
    bool report;
} LogSettings;

enum { WATCH_OFF, WATCH_PARAMETERS = 1, WATCH_GRADIENTS = 2 }; /* "all" has both bits */

typedef struct TrainSettings {
    int64_t steps, epochs, steps_per_epoch; /* each may be TH_UNSET_INT */
    int64_t batch_size, accumulate;
    double max_duration; /* 0 if batches go by their size */
    int64_t duration_buckets;
    double clip_grad, grad_norm_type, skip_loss_above;
    int64_t precision;
    double loss_scale;
    int64_t loss_scale_interval;
    const char *init, *init_key;
    const char *init_option; /* the key that gave `init` */
    bool init_strict;
    int64_t max_skipped;
    bool check_finite;
    int64_t running_steps;
    double max_minutes;
    int64_t recompute;
    const char *memory_limit;
    int64_t memory_limit_bytes; /* 0 if there is none */
    bool shuffle;
    int64_t last_batch, loader_threads, prefetch;
    double max_bad_share;
    ShardingSettings sharding;
    LoraSettings lora;

    int64_t ranks;
    ValidationSettings validation;
    CheckpointSettings checkpoint;
    LogSettings log;
    double timeout; /* of the ranks */
} TrainSettings;

extern const ThOptionTable train_options, parallel_options, validation_options, checkpoint_options,
    log_options;

/* team_join, with the config's time-out. It comes before settings_read. */
ThStatus settings_join_team(Host *host, Team *team, ThError *error);
ThStatus settings_read(Host *host, TrainSettings *settings, ThError *error);

/* `team` may be NULL. */
ModelSetup settings_model_setup(const TrainSettings *settings, Team *team);
/* Those of one step, on all ranks. */
static inline int64_t settings_micro_batches(const TrainSettings *settings) {
    return settings->accumulate * settings->ranks;
}

/* Takes the model's memory, and gives it the weights of train.init or else its initial ones. */
ThStatus settings_initialise(const TrainSettings *settings, Model *model, ThError *error);
/* For reading the micro-batches first .. end - 1. */
LoaderSettings settings_loader(const TrainSettings *settings, int64_t first, int64_t end);

/* The config's "dataset", as training reads it. Call source_close whatever the result. */
ThStatus settings_open_source(Host *host, const TrainSettings *settings, Source *source,
                              ThError *error);
/* The length of the run and of its epochs, with no step done. */
ThProgress settings_progress(const TrainSettings *settings, const Source *source);

#endif
