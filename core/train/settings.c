#include "train/settings.h"

#include <ctype.h>
#include <strings.h>

#include "lora/assembly.h"
#include "support/message.h"

#define COUNT_RANGE "[1, 1e12]"

static const ThOption train[] = {
    TH_INT(TrainSettings, steps, TH_UNSET, "Optimizer steps", .range = "[0, 1e12]"),
    TH_INT(TrainSettings, epochs, TH_UNSET, "Epochs, in place of steps; 1 if neither is given",
           .range = "[0, 1e6]"),
    TH_INT(TrainSettings, steps_per_epoch, TH_UNSET,
           "Makes an epoch this many steps of an endless loader, not one pass over the data",
           .range = COUNT_RANGE),
    TH_INT(TrainSettings, batch_size, 8, "Samples in a micro-batch", .range = "[1, 1e7]"),
    TH_FLOAT(TrainSettings, max_duration, 0,
             "Seconds in a micro-batch, padding included, in place of batch_size; 0 goes by size",
             .range = "[0, 1e9]"),
    TH_INT(TrainSettings, duration_buckets, 30,
           "With max_duration, into about how many buckets of like lengths samples are sorted",
           .range = "[1, 1000]"),
    TH_INT(TrainSettings, accumulate, 1, "Micro-batches in a step, on each rank",
           .range = "[1, 65536]"),
    TH_FLOAT(TrainSettings, clip_grad, 0, "Largest gradient norm; 0 does not clip",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(TrainSettings, grad_norm_type, 2, "The p of the gradient norm, or \"inf\"",
             .range = "(0, inf]"),
    TH_FLOAT(TrainSettings, skip_loss_above, TH_UNSET, "Skips a step whose loss is this or more"),
    TH_CHOICE(TrainSettings, precision, "fp32", "The type to compute in",
              .range = "fp32|bf16|fp16"),
    TH_FLOAT(TrainSettings, loss_scale, 65536,
             "The first loss scale of fp16; an overflow halves it", .range = TH_POSITIVE),
    TH_INT(TrainSettings, loss_scale_interval, 2000,
           "The loss scale doubles after so many steps without an overflow", .range = COUNT_RANGE),
    TH_INT(TrainSettings, max_skipped, 50, "The run stops when so many steps in a row are skipped",
           .range = COUNT_RANGE),
    TH_FLAG(TrainSettings, check_finite, false,
            "Checks every module's output and gradient on every step, and stops at the first that "
            "is not finite"),
    TH_INT(TrainSettings, running_steps, 0,
           "Logs each metric's running total too, which decays over about so many steps",
           .range = "[0, 1e12]"),
    TH_FLOAT(TrainSettings, max_minutes, TH_UNSET,
             "Saves and stops after this long; the same command goes on", .range = TH_POSITIVE),
    TH_CHOICE(
        TrainSettings, recompute, "auto",
        "What is computed again instead of kept: nothing, all blocks, what memory needs, or only "
        "cheap results",
        .range = "off|all|auto|cheap"),
    TH_STRING(TrainSettings, memory_limit, NULL,
              "In bytes, or such as \"24GB\" or \"1.5GiB\"; by default what the machine has free"),
    TH_PATH(TrainSettings, init, NULL,
            "Weights to start from: a tensor file, a checkpoint or a run's folder"),
    TH_STRING(TrainSettings, init_key, NULL,
              "Where in that file the weights are, if that is not plain"),
    TH_FLAG(TrainSettings, init_strict, true,
            "The file must have exactly the model's tensors; else what fits is taken"),
    TH_FLAG(TrainSettings, shuffle, true, "Takes the samples in a new order on each pass"),
    TH_CHOICE(TrainSettings, last_batch, "fill",
              "A pass's short last batch: filled up with earlier samples, kept short, or dropped",
              .range = "fill|keep|drop"),
    TH_INT(TrainSettings, loader_threads, TH_UNSET,
           "Threads that read ahead; 0 for none. By default the thread count, at most 8",
           .range = "[0, 1024]"),
    TH_INT(TrainSettings, prefetch, 2,
           "Steps whose data is read ahead, beyond a micro-batch for each such thread",
           .range = "[1, 1024]"),
    TH_FLOAT(TrainSettings, max_bad_share, 0.5,
             "Bad samples are replaced, or left out of validation; past this share the run stops",
             .range = TH_FRACTION),
};
const ThOptionTable train_options = TH_OPTION_TABLE(TrainSettings, train);

typedef struct ParallelSettings {
    int64_t strategy, group_size;
    double bucket_mb, timeout;
} ParallelSettings;

static const ThOption parallel[] = {
    TH_CHOICE(ParallelSettings, strategy, "ddp",
              "How ranks share the work; all are alike on one rank",
              .range = "ddp|zero2|zero3|fsdp|hybrid"),
    TH_INT(ParallelSettings, group_size, TH_UNSET,
           "Ranks that share one copy of the model under hybrid; by default those of a machine",
           .range = "[1, 1e6]"),
    TH_FLOAT(ParallelSettings, bucket_mb, 4,
             "Blocks are sent together until they make so many megabytes",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(ParallelSettings, timeout, 600,
             "Seconds that a rank waits for the others before it ends the job",
             .range = TH_POSITIVE),
};
const ThOptionTable parallel_options = TH_OPTION_TABLE(ParallelSettings, parallel);

static const ThOption validation[] = {
    TH_FLOAT(ValidationSettings, fraction, 0,
             "Share of the dataset's files to hold out; or give \"dataset\", with what differs "
             "from the training one",
             .range = "[0, 1)"),
    TH_INT(ValidationSettings, every, TH_UNSET,
           "Steps between validations; by default an epoch. The last step has one too",
           .range = COUNT_RANGE),
    TH_INT(ValidationSettings, batch_size, TH_UNSET, "By default as in training",
           .range = "[1, 1e7]"),
    TH_INT(ValidationSettings, max_batches, TH_UNSET, "Takes only the first so many",
           .range = COUNT_RANGE),
    TH_FLAG(ValidationSettings, averages, true, "Validates each averager's weights too"),
};
const ThOptionTable validation_options = TH_OPTION_TABLE(ValidationSettings, validation);

static const ThOption checkpoint[] = {
    TH_INT(CheckpointSettings, every, 500,
           "Steps between checkpoints; 0 for none. The last step always has one",
           .range = "[0, 1e12]"),
    TH_INT(CheckpointSettings, every_epochs, 0, "Epochs between checkpoints; 0 for none",
           .range = "[0, 1e6]"),
    TH_FLOAT(CheckpointSettings, every_minutes, 0, "Minutes between checkpoints; 0 for none",
             .range = TH_NON_NEGATIVE),
    TH_INT(CheckpointSettings, keep, 3, "The newest so many are kept; 0 keeps all",
           .range = TH_NON_NEGATIVE),
    TH_STRING(CheckpointSettings, best, NULL,
              "A column of metrics.csv, such as val_loss; its best checkpoint is kept too"),
    TH_CHOICE(CheckpointSettings, best_mode, "min", "Whether the lowest or the highest is best",
              .range = "min|max"),
    TH_FLAG(CheckpointSettings, keep_averages, true,
            "Keeps the running mean of a pruned checkpoint, for interval averages"),
    TH_FLAG(CheckpointSettings, background, true,
            "Writes from a copy in memory while training goes on"),
};
const ThOptionTable checkpoint_options = TH_OPTION_TABLE(CheckpointSettings, checkpoint);

static const ThOption logging[] = {
    TH_CHOICE(LogSettings, level, "info", "The least that a message must be to be shown and logged",
              .range = "debug|info|warning|error"),
    TH_FLAG(LogSettings, console, true, "Shows messages on standard error; errors always are"),
    TH_INT(LogSettings, samples_every, 500,
           "Steps between the model's pictures or texts; 0 for none", .range = "[0, 1e12]"),
    TH_INT(LogSettings, samples, 4, "The most samples in those", .range = "[1, 100]"),
    TH_CHOICE(LogSettings, watch, "off", "Logs a histogram of each such tensor",
              .range = "off|parameters|gradients|all"),
    TH_INT(LogSettings, watch_every, 1000, "Steps between histograms", .range = COUNT_RANGE),
    TH_FLOAT(LogSettings, wait_seconds, 30,
             "How long the end of a run waits for a logger that is behind", .range = TH_POSITIVE),
    TH_FLAG(LogSettings, report, true, "Writes report.html when training ends or stops"),
};
const ThOptionTable log_options = TH_OPTION_TABLE(LogSettings, logging);

static ThStatus read_validation(Host *host, ValidationSettings *settings, ThError *error) {
    static const char *const other_keys[] = {"dataset", NULL};
    Section section = {&host->config, NULL, "validation", other_keys};
    TH_TRY(config_section(&host->config, section.name, &section.json, error));
    TH_TRY(options_read(section, &validation_options, settings, &host->pool, error));
    const json_t *dataset = json_object_get(section.json, "dataset");
    settings->has_dataset = json_is_object(dataset);
    if (dataset && !json_is_null(dataset) && !settings->has_dataset)
        return th_refuse(error, "validation.dataset: expected an object, {...}, but found %s",
                         json_brief(dataset).text);
    if (settings->has_dataset && settings->fraction > 0 && json_object_get(dataset, "path"))
        return th_refuse(
            error, "validation: both a fraction and a dataset.path are given; keep one of them");
    if (!settings->has_dataset && settings->fraction == 0 && settings->every != TH_UNSET_INT)
        return th_refuse(
            error,
            "validation.every is set, but there is no validation.dataset or validation.fraction");
    return options_write(section.json, &validation_options, settings, error);
}

/* A length given on the command line replaces the file's, whichever key each uses. */
static ThStatus settle_length(Config *config, ThError *error) {
    json_t *section;
    TH_TRY(config_section(config, "train", &section, error));
    json_t *steps = json_object_get(section, "steps"), *epochs = json_object_get(section, "epochs");
    if (!steps || !epochs || json_is_null(steps) || json_is_null(epochs))
        return TH_OK;
    if (config_was_typed(config, steps) == config_was_typed(config, epochs))
        return th_refuse(error, "train: both steps and epochs are given; keep one of them");
    json_object_del(section, config_was_typed(config, steps) ? "epochs" : "steps");
    return TH_OK;
}

static ThStatus parse_bytes(const char *text, int64_t *bytes, ThError *error) {
    char *unit;
    double amount = strtod(text, &unit);
    unit += strspn(unit, " ");
    const char *prefixes = "KMGT",
               *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    bool is_binary = prefix && toupper((unsigned char)unit[1]) == 'I';
    unit += (prefix != NULL) + is_binary;
    amount *= pow(is_binary ? 1024 : 1000, prefix ? (double)(prefix - prefixes + 1) : 0);
    if ((*unit && strcasecmp(unit, "B") != 0) || !(amount >= 1 && amount < 1e18))
        return th_refuse(
            error, "train.memory_limit: expected a size such as \"24GB\", but found \"%s\"", text);
    *bytes = (int64_t)amount;
    return TH_OK;
}

/* A limit may be a plain number, and recomputation and watching booleans. */
static ThStatus accept_other_spellings(Config *config, ThError *error) {
    json_t *section = json_object_get(config->root, "train");
    const json_t *limit = json_object_get(section, "memory_limit"),
                 *recompute = json_object_get(section, "recompute");
    const json_t *watch = json_object_get(json_object_get(config->root, "log"), "watch");
    if (json_is_boolean(watch))
        TH_TRY(config_set_text(config, "log.watch", json_is_true(watch) ? "all" : "off", error));
    if (json_is_number(limit))
        TH_TRY(config_set_text(config, "train.memory_limit", json_brief(limit).text, error));
    if (json_is_boolean(recompute))
        TH_TRY(config_set_text(config, "train.recompute", json_is_true(recompute) ? "all" : "off",
                               error));
    return TH_OK;
}

ThStatus settings_join_team(Host *host, Team *team, ThError *error) {
    ParallelSettings given;
    *team = TEAM_OF_ONE;
    TH_TRY(options_bind(&host->config, "parallel", &parallel_options, &given, &host->pool, error));
    return team_join(team, host, &(TeamSettings){given.timeout}, error);
}

ThStatus settings_read(Host *host, TrainSettings *settings, ThError *error) {
    ParallelSettings given;
    *settings = (TrainSettings){.ranks = host->services.rank_count};
    TH_TRY(settle_length(&host->config, error));
    TH_TRY(accept_other_spellings(&host->config, error));
    TH_TRY(options_bind(&host->config, "log", &log_options, &settings->log, &host->pool, error));
    message_configure((Verbosity)settings->log.level, settings->log.console);
    TH_TRY(options_bind(&host->config, "train", &train_options, settings, &host->pool, error));
    TH_TRY(options_bind(&host->config, "parallel", &parallel_options, &given, &host->pool, error));
    /* fp16 is too narrow for some text encoders, and no loss scale guards them. */
    host->frozen_dtype = settings->precision == PRECISION_BF16 ? TH_BF16 : 0;
    settings->timeout = given.timeout;
    settings->sharding = (ShardingSettings){given.strategy, given.group_size, given.bucket_mb};
    TH_TRY(options_bind(&host->config, "checkpoint", &checkpoint_options, &settings->checkpoint,
                        &host->pool, error));
    TH_TRY(read_validation(host, &settings->validation, error));
    TH_TRY(lora_settings_read(host, &settings->lora, error));
    settings->init_option = settings->init ? "train.init" : "model.pretrained";
    if (!settings->init)
        settings->init = host->pretrained;
    settings->lora.base = settings->init;
    settings->lora.base_key = settings->init_key;
    settings->lora.is_base_strict = settings->init_strict;
    if (settings->memory_limit)
        TH_TRY(parse_bytes(settings->memory_limit, &settings->memory_limit_bytes, error));
    if (settings->loader_threads == TH_UNSET_INT)
        settings->loader_threads = th_min_int(host->services.threads, 8);
    return TH_OK;
}

ModelSetup settings_model_setup(const TrainSettings *settings, Team *team) {
    static const ThDtype narrow[] = {[PRECISION_BF16] = TH_BF16, [PRECISION_FP16] = TH_F16};
    return (ModelSetup){narrow[settings->precision], team, settings->sharding, settings->lora};
}

ThStatus settings_initialise(const TrainSettings *settings, Model *model, ThError *error) {
    if (lora_is_on(&model->lora)) {
        TH_TRY(model_allocate(model, false, error));
        return lora_start(model, error);
    }
    TH_TRY(model_allocate(model, !settings->init || !settings->init_strict, error));
    if (!settings->init)
        return TH_OK;
    return th_within(settings->init_option,
                     weights_import_path(model, settings->init, settings->init_key,
                                         settings->init_strict ? FIT_START : FIT_PARTLY, error),
                     error);
}

LoaderSettings settings_loader(const TrainSettings *settings, int64_t first, int64_t end) {
    return (LoaderSettings){first, end, settings->loader_threads,
                            settings->loader_threads + settings->prefetch * settings->accumulate};
}

ThStatus settings_open_source(Host *host, const TrainSettings *settings, Source *source,
                              ThError *error) {
    /* Whole steps only, so that no micro-batch of one epoch leaks into the next. */
    int64_t group =
        settings->steps_per_epoch == TH_UNSET_INT ? settings_micro_batches(settings) : 1;
    SourceSettings wanted = {{host->services.seed, settings->batch_size, group,
                              (LastBatch)settings->last_batch, settings->shuffle,
                              settings->validation.fraction, .max_duration = settings->max_duration,
                              .duration_buckets = settings->duration_buckets},
                             .training = true,
                             .most_bad_share = settings->max_bad_share};
    Section section = {.config = &host->config, .name = "dataset"};
    *source = (Source){0};
    TH_TRY(config_section(&host->config, section.name, &section.json, error));
    return source_open(source, host, section, wanted, error);
}

ThProgress settings_progress(const TrainSettings *settings, const Source *source) {
    ThProgress progress = {sizeof progress, 0, settings->steps, settings->steps_per_epoch};
    if (progress.steps_per_epoch == TH_UNSET_INT)
        progress.steps_per_epoch =
            th_max_int(source->order.pass_length / settings_micro_batches(settings), 1);
    if (progress.total_steps == TH_UNSET_INT)
        progress.total_steps =
            progress.steps_per_epoch * (settings->epochs == TH_UNSET_INT ? 1 : settings->epochs);
    return progress;
}
