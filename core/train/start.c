#include "train/start.h"

#include <xxhash.h>

#include "checkpoint/changes.h"
#include "lora/base.h"
#include "model/weights.h"
#include "support/machine.h"
#include "support/message.h"

static const json_t *saved_part(const Run *run, const char *key) {
    return json_object_get(run->origin.checkpoint.root, key);
}

/* ---- Checks ---- */

static int64_t weight_bytes(const Store *model) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (is_saved_weight(variable))
            bytes += variable_count(variable) * th_dtype_size(variable->declared_dtype);
    }
    return bytes;
}

static ThStatus check_disk(const Run *run, ThError *error) {
    const Trainer *trainer = &run->trainer;
    const int64_t one = run->budget.checkpoint_bytes, keep = trainer->settings.checkpoint.keep;
    int64_t available = free_disk_bytes(run->output),
            least =
                one + weight_bytes(&trainer->model.store) * (1 + trainer->averages.averagers.count);
    bool is_finished =
        run->origin.is_own && run->origin.checkpoint.step == trainer->progress.total_steps;
    if (available < 0 || is_finished)
        return TH_OK;
    if (available < least)
        return th_refuse(error,
                         "%s has %s of free space, but a checkpoint and the final weights need %s",
                         run->output, format_bytes(available).text, format_bytes(least).text);
    if (saving_is_periodic(trainer) && !run->origin.is_own &&
        available < least + th_max_int(keep, 1) * one)
        message(TH_WARNING,
                "%s has %s of free space, too little for checkpoint.keep and one more, at %s each",
                run->output, format_bytes(available).text, format_bytes(one).text);
    return TH_OK;
}

static ThStatus choose_origin(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    TH_TRY(th_within("output", folder_check_writable(run->output, error), error));
    if (path_exists(path_format("%s/" LOCK_NAME, run->output).text))
        TH_TRY(lock_take(&run->lock, run->output, error));
    TH_TRY(origin_choose(&run->origin, run->output, run->request.resume, run->request.overwrite,
                         error));
    return saved_part(run, "config")
               ? changes_check(trainer->host, saved_part(run, "config"), error)
               : TH_OK;
}

/* Rank 0 has verified the checkpoint that it chose. */
static ThStatus share_origin(Run *run, ThError *error) {
    Team *team = run->trainer.team;
    Origin *origin = &run->origin;
    struct {
        Path checkpoint;
        bool is_own, is_foreign;
    } choice = {path_format("%s", origin->checkpoint.root ? origin->checkpoint.folder.text : ""),
                origin->is_own, origin->foreign_file != NULL};
    TH_TRY(team_broadcast(team, &choice, sizeof choice, error));
    if (team->rank == 0)
        return TH_OK;
    origin->is_own = choice.is_own;
    origin->foreign_file = choice.is_foreign ? run->request.resume : NULL;
    return choice.checkpoint.text[0]
               ? manifest_read(&origin->checkpoint, choice.checkpoint.text, error)
               : TH_OK;
}

static int64_t section_digest(const Host *host, const char *name) {
    char *text = json_to_text(json_object_get(host->config.root, name));
    int64_t digest = text ? (int64_t)XXH3_64bits(text, strlen(text)) : 0;
    memory_free(text);
    return digest;
}

/* Ranks that see other files or settings would drift apart, or wait for each other in vain. */
static ThStatus check_ranks_agree(const Trainer *trainer, ThError *error) {
    const TrainSettings *settings = &trainer->settings;
    const Model *model = &trainer->model;
    const struct {
        const char *name;
        int64_t value;
    } own[] = {
        {"number of samples", trainer->source.order.sample_count},
        {"train.batch_size", settings->batch_size},
        {"train.accumulate", settings->accumulate},
        {"train.precision", settings->precision},
        {"number of steps", trainer->progress.total_steps},
        {"seed", (int64_t)trainer->host->services.seed},
        {"number of trained parameters", model_parameter_count(model, true)},
        {"section \"optimizer\"", section_digest(trainer->host, "optimizer")},
        {"section \"scheduler\"", section_digest(trainer->host, "scheduler")},
        {"section \"lora\"", section_digest(trainer->host, "lora")},
        {"section \"parallel\"", section_digest(trainer->host, "parallel")},
        {"parallel.group_size, by default its machine's ranks,", model->sharding.shard_count}};
    int64_t first[TH_COUNT(own)];
    for (int64_t i = 0; i < TH_COUNT(own); i++)
        first[i] = own[i].value;
    TH_TRY(team_broadcast(trainer->team, first, sizeof first, error));
    ThStatus status = TH_OK;
    for (int64_t i = 0; status == TH_OK && i < TH_COUNT(own); i++)
        if (own[i].value != first[i])
            status =
                th_refuse(error, "its %s is not rank 0's; all ranks need the same config and data",
                          own[i].name);
    return team_agree(trainer->team, status, error);
}

static ThStatus check_room(Run *run, ThError *error) {
    TH_TRY(budget_make(&run->budget, &run->trainer, error));
    if (run->budget.shortfall.message[0])
        return th_refuse(error, "%s", run->budget.shortfall.message);
    return run->trainer.team->rank == 0 ? check_disk(run, error) : TH_OK;
}

static ThStatus check_all(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    TH_TRY(check_ranks_agree(trainer, error));
    if (trainer->team->rank == 0)
        TH_TRY(choose_origin(run, error));
    TH_TRY(share_origin(run, error));
    TH_TRY(sharding_connect(&trainer->model.sharding, error));
    return team_agree(trainer->team, check_room(run, error), error);
}

/* ---- Starting ---- */

static ThStatus load_weights(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    const Origin *origin = &run->origin;
    if (!origin->checkpoint.root && !origin->foreign_file)
        return settings_initialise(&trainer->settings, &trainer->model, error);
    if (origin->foreign_file && lora_is_on(&trainer->model.lora))
        return th_refuse(error,
                         "--resume: adapters go on only from a checkpoint's folder; give %s as "
                         "train.init or lora.init instead",
                         origin->foreign_file);
    TH_TRY(model_allocate(&trainer->model, false, error));
    return origin->foreign_file ? weights_import_path(&trainer->model, origin->foreign_file,
                                                      trainer->settings.init_key, FIT_WHOLE, error)
                                : state_load_weights(trainer, &origin->checkpoint, error);
}

/* A best from another folder, or by another figure, is none of this run's. */
static void settle_best(Run *run) {
    Trainer *trainer = &run->trainer;
    const json_t *was = json_object_get(saved_part(run, "config"), "checkpoint");
    const json_t *now = json_object_get(trainer->host->config.root, "checkpoint");
    if (!run->origin.is_own ||
        !json_equal(json_object_get(was, "best"), json_object_get(now, "best")) ||
        !json_equal(json_object_get(was, "best_mode"), json_object_get(now, "best_mode")) ||
        !is_checkpoint(checkpoint_path(run->output, trainer->position.best.step).text))
        trainer->position.best = (Best){.step = -1};
    trainer->saved_best = trainer->position.best;
}

static ThStatus load_state(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    const ThProgress *progress = &trainer->progress;
    TH_TRY(load_weights(run, error));
    TH_TRY(base_check_output(trainer->model.base_identity, run->output, error));
    TH_TRY(trainer_allocate(trainer, run->budget.bytes[PART_ACTIVATIONS],
                            run->budget.bytes[PART_STAGING], error));
    if (run->origin.foreign_file)
        TH_TRY(state_take_over(trainer, run->origin.foreign_file, error));
    if (run->origin.checkpoint.root)
        TH_TRY(state_load_rest(trainer, &run->origin.checkpoint, error));
    if (progress->steps_done > progress->total_steps)
        return th_refuse(error,
                         "the checkpoint is of step %lld, past the run's end at step %lld; raise "
                         "train.steps or train.epochs",
                         (long long)progress->steps_done, (long long)progress->total_steps);
    settle_best(run);
    if (run->origin.is_own &&
        is_checkpoint(checkpoint_path(run->output, progress->steps_done).text))
        trainer->saved_step = progress->steps_done;
    return TH_OK;
}

/* It names its own folder as ".", so that it still continues a run that was moved or copied. */
static ThStatus write_config(const Run *run, ThError *error) {
    json_t *config = json_copy(run->trainer.host->config.root);
    ThStatus status =
        json_object_set_new(config, "output", json_string(".")) == 0
            ? json_write_file(path_format("%s/config.json", run->output).text, config, error)
            : th_out_of_memory(error);
    json_decref(config);
    return status;
}

static ThStatus take_folder(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    const Manifest *checkpoint = &run->origin.checkpoint;
    TH_TRY(folder_make(run->output, error));
    TH_TRY(lock_take(&run->lock, run->output, error));
    TH_TRY(lock_sign(&run->lock, run->output, error));
    TH_TRY(origin_clear_folder(&run->origin, run->output, run->request.overwrite, error));
    TH_TRY(write_config(run, error));
    if (trainer->position.best.step >= 0) /* a kill may have come between its save and its link */
        TH_TRY(checkpoints_link_best(run->output, trainer->position.best.step, error));
    Path earlier = path_folder(checkpoint->folder.text);
    JournalStart start = {&trainer->progress, saved_part(run, "journal"),
                          run->origin.is_own ? run->output
                          : checkpoint->root ? earlier.text
                                             : NULL,
                          run->budget.peak, trainer->model.device.name};
    return journal_open(&trainer->journal, &trainer->settings.log, start, error);
}

static void announce(const Run *run) {
    const Trainer *trainer = &run->trainer;
    const Model *model = &trainer->model;
    const ThBackend *backend = model->device.backend;
    message(
        TH_INFO,
        "training %s (%s parameters) on %s%s%s%s: %lld step%s, %lld samples of %s, %s of memory",
        model->instance.plugin->name, format_count(model_parameter_count(model, true)).text,
        model->device.name, backend->describe ? ", " : "",
        backend->describe ? backend->describe(model->device.self) : "", model->device.why_chosen,
        (long long)trainer->progress.total_steps, trainer->progress.total_steps == 1 ? "" : "s",
        (long long)trainer->source.order.sample_count, trainer->source.dataset.plugin->name,
        format_bytes(run->budget.peak).text);
    if (lora_is_on(&model->lora))
        message(
            TH_INFO, "LoRA of rank %lld, beside %s frozen parameters", (long long)model->lora.rank,
            format_count(model_parameter_count(model, false) - model_parameter_count(model, true))
                .text);
    if (trainer->team->size > 1)
        message(TH_INFO, "%s", sharding_describe(&model->sharding).text);
    if (model->narrow && !backend->has_narrow_types &&
        !device_rounds_factors(&model->device, model->narrow))
        message(TH_INFO, "%s on %s has that type's rounding, but will not be faster than fp32",
                model->narrow == TH_F16 ? "fp16" : "bf16", model->device.name);
    if (model->recomputed_blocks)
        message(TH_INFO, "recomputing %lld of %lld blocks", (long long)model->recomputed_blocks,
                (long long)model->block_count);
    if (!run->origin.checkpoint.root)
        return;
    bool is_finished = trainer->progress.steps_done == trainer->progress.total_steps;
    message(TH_INFO, "resuming from %s%s", run->origin.checkpoint.folder.text,
            is_finished ? ", the run's last step; raise train.steps to go on" : "");
    changes_list(trainer->host, saved_part(run, "config"));
}

ThStatus run_start(Run *run, ThError *error) {
    Team *team = run->trainer.team;
    TH_TRY(check_all(run, error));
    TH_TRY(team_agree(team, load_state(run, error), error));
    /* The output folder is at fault, and nothing has been trained. */
    bool is_refused = team->rank == 0 && take_folder(run, error) != TH_OK;
    if (team->rank == 0 && !is_refused && run->trainer.progress.steps_done == 0)
        is_refused = file_remove(bad_samples_list_path(run->output).text, error) != TH_OK;
    TH_TRY(team_agree(team, is_refused ? TH_BAD_INPUT : TH_OK, error));
    TH_TRY(team_use_folder(team, run->output, error));
    TH_TRY(bad_samples_use_list(&run->trainer.source.bad, run->output, error));
    if (has_validation(&run->trainer.settings))
        TH_TRY(bad_samples_use_list(&run->trainer.validation.source.bad, run->output, error));
    announce(run);
    return TH_OK;
}
