#include "train/settings.h"

#define COUNT_RANGE "[1, 1e12]"

static const ThOption train[] = {
    TH_INT(TrainSettings, steps, TH_UNSET, "Optimizer steps", .range = "[0, 1e12]"),
    TH_INT(TrainSettings, epochs, TH_UNSET, "Epochs, in place of steps; 1 if neither is given",
           .range = "[0, 1e6]"),
    TH_INT(TrainSettings, steps_per_epoch, TH_UNSET,
           "Makes an epoch this many steps of an endless loader, not one pass over the data",
           .range = COUNT_RANGE),
    TH_INT(TrainSettings, batch_size, 8, "Samples in a micro-batch", .range = "[1, 1e7]"),
    TH_INT(TrainSettings, accumulate, 1, "Micro-batches in a step", .range = "[1, 65536]"),
    TH_FLOAT(TrainSettings, clip_grad, 0, "Largest gradient norm; 0 does not clip",
             .range = TH_NON_NEGATIVE),
    TH_FLOAT(TrainSettings, grad_norm_type, 2, "The p of the gradient norm, or \"inf\"",
             .range = "(0, inf]"),
    TH_FLOAT(TrainSettings, skip_loss_above, TH_UNSET, "Skips a step whose loss is this or more"),
    TH_CHOICE(TrainSettings, precision, "fp32", "The type to compute in",
              .range = "fp32|bf16|fp16"),
    TH_PATH(TrainSettings, init, NULL, "Weights to start from"),
    TH_FLAG(TrainSettings, shuffle, true, "Takes the samples in a new order on each pass"),
    TH_CHOICE(TrainSettings, last_batch, "fill",
              "A pass's short last batch: filled up with earlier samples, kept short, or dropped",
              .range = "fill|keep|drop"),
    TH_INT(TrainSettings, loader_threads, TH_UNSET,
           "Threads that read ahead; 0 for none. By default the thread count, at most 8",
           .range = "[0, 1024]"),
    TH_INT(TrainSettings, prefetch, 4, "Micro-batches read ahead, beyond one for each such thread",
           .range = "[1, 1024]"),
    TH_FLOAT(TrainSettings, max_bad_share, 0.5,
             "Unreadable samples are replaced; the run stops when they exceed this share",
             .range = TH_FRACTION),
};
const ThOptionTable train_options = TH_OPTION_TABLE(TrainSettings, train);

static const ThOption parallel[] = {
    TH_CHOICE(TrainSettings, strategy, "ddp", "How ranks share the work; all are alike on one rank",
              .range = "ddp|zero2|zero3|fsdp|hybrid"),
};
const ThOptionTable parallel_options = TH_OPTION_TABLE(TrainSettings, parallel);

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

/* Each rank of a launcher would otherwise train alone, into the same folder. */
static ThStatus check_single_process(ThError *error) {
    static const char *const names[] = {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE",
                                        "SLURM_STEP_NUM_TASKS"};
    for (int64_t i = 0; i < TH_COUNT(names); i++) {
        const char *size = getenv(names[i]);
        if (size && strtol(size, NULL, 10) > 1)
            return th_refuse(error, "%s is %s, but this version trains in one process only",
                             names[i], size);
    }
    return TH_OK;
}

ThStatus settings_read(Host *host, TrainSettings *settings, ThError *error) {
    *settings = (TrainSettings){0};
    TH_TRY(settle_length(&host->config, error));
    TH_TRY(options_bind(&host->config, "train", &train_options, settings, &host->pool, error));
    TH_TRY(
        options_bind(&host->config, "parallel", &parallel_options, settings, &host->pool, error));
    if (settings->precision != 0)
        return th_refuse(error, "train.precision: this version computes in fp32 only");
    if (settings->loader_threads == TH_UNSET_INT)
        settings->loader_threads = th_min_int(host->services.threads, 8);
    return check_single_process(error);
}

ThStatus settings_open_source(Host *host, const TrainSettings *settings, Source *source,
                              ThError *error) {
    /* Whole steps only, so that no micro-batch of one epoch leaks into the next. */
    int64_t group = settings->steps_per_epoch == TH_UNSET_INT ? settings->accumulate : 1;
    SourceSettings wanted = {{host->services.seed, settings->batch_size, group,
                              (LastBatch)settings->last_batch, settings->shuffle},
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
        progress.steps_per_epoch = th_max_int(source->order.pass_length / settings->accumulate, 1);
    if (progress.total_steps == TH_UNSET_INT)
        progress.total_steps =
            progress.steps_per_epoch * (settings->epochs == TH_UNSET_INT ? 1 : settings->epochs);
    return progress;
}
