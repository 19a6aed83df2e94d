/* A run from start to end. Every check comes before the first change to its folder. */
#include "checkpoint/changes.h"
#include "checkpoint/lock.h"
#include "model/weights.h"
#include "support/machine.h"
#include "support/message.h"
#include "train/budget.h"
#include "train/origin.h"
#include "train/signals.h"

typedef struct Run {
    Trainer trainer;
    RunRequest request;
    const char *output;
    double launched_at;
    Lock lock;
    Origin origin;
    Budget budget;
} Run;

static const json_t *saved_part(const Run *run, const char *key) {
    return json_object_get(run->origin.checkpoint.root, key);
}

/* ---- Checks ---- */

static ThStatus check_disk(const Run *run, ThError *error) {
    const Trainer *trainer = &run->trainer;
    const int64_t *bytes = run->budget.bytes, one = run->budget.checkpoint_bytes,
                  keep = trainer->settings.checkpoint.keep;
    int64_t available = free_disk_bytes(run->output),
            least = one + bytes[PART_WEIGHTS] * (1 + trainer->averages.averagers.count);
    bool is_finished =
        run->origin.is_own && run->origin.checkpoint.step == trainer->progress.total_steps;
    if (available < 0 || is_finished)
        return TH_OK;
    if (available < least)
        return th_refuse(error,
                         "%s has %s of free space, but a checkpoint and the final weights need %s",
                         run->output, format_bytes(available).text, format_bytes(least).text);
    if (saving_is_periodic(trainer) && !run->origin.is_own && available < least + keep * one)
        message(TH_WARNING,
                "%s has %s of free space, too little for checkpoint.keep and one more, at %s each",
                run->output, format_bytes(available).text, format_bytes(one).text);
    return TH_OK;
}

static ThStatus check_all(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    TH_TRY(th_within("output", folder_check_writable(run->output, error), error));
    if (path_exists(path_format("%s/" LOCK_NAME, run->output).text))
        TH_TRY(lock_take(&run->lock, run->output, error));
    TH_TRY(origin_choose(&run->origin, run->output, run->request.resume, run->request.overwrite,
                         error));
    if (saved_part(run, "config"))
        TH_TRY(changes_check(trainer->host, saved_part(run, "config"), error));
    TH_TRY(budget_make(&run->budget, trainer, error));
    if (run->budget.shortfall.message[0])
        return th_refuse(error, "%s", run->budget.shortfall.message);
    return check_disk(run, error);
}

/* ---- Starting ---- */

static ThStatus load_weights(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    const Origin *origin = &run->origin;
    if (!origin->checkpoint.root && !origin->foreign_file)
        return settings_initialise(&trainer->settings, &trainer->model, error);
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
    Path earlier = path_folder(checkpoint->folder.text);
    return journal_open(&trainer->journal, &trainer->progress, saved_part(run, "journal"),
                        checkpoint->root ? earlier.text : NULL, error);
}

static void announce(const Run *run) {
    const Trainer *trainer = &run->trainer;
    const Model *model = &trainer->model;
    const ThBackend *backend = model->device.backend;
    message(TH_INFO,
            "training %s (%s parameters) on %s%s%s%s: %lld steps, %lld samples of %s, %s of memory",
            model->instance.plugin->name, format_count(model_parameter_count(model, true)).text,
            model->device.name, backend->describe ? ", " : "",
            backend->describe ? backend->describe(model->device.self) : "",
            model->device.why_chosen, (long long)trainer->progress.total_steps,
            (long long)trainer->source.order.sample_count, trainer->source.dataset.plugin->name,
            format_bytes(run->budget.peak).text);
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

/* ---- The loop, and its ends ---- */

static bool is_time_up(const Run *run) {
    return clock_seconds() - run->launched_at >= 60 * run->trainer.settings.max_minutes;
}

static ThStatus take_steps(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    const ThProgress *progress = &trainer->progress;
    int64_t first = trainer->position.micro_batch;
    int64_t end =
        first + (progress->total_steps - progress->steps_done) * trainer->settings.accumulate;
    TH_TRY(loader_start(&trainer->loader, &trainer->source,
                        settings_loader(&trainer->settings, first, end), error));
    trainer->saved_at = clock_seconds();
    for (bool goes_on = true;
         goes_on && progress->steps_done < progress->total_steps && !signal_received();) {
        TH_TRY(trainer_step(trainer, error));
        goes_on = !is_time_up(run);
    }
    return TH_OK;
}

/* A bad batch at hour nine costs no more than that batch. */
static void save_after_failure(Trainer *trainer) {
    ThError error;
    if (trainer->is_torn || trainer->progress.steps_done == 0)
        return;
    if (save_now(trainer, &error) == TH_OK)
        message(TH_INFO, "the work up to step %lld is saved",
                (long long)trainer->progress.steps_done);
    else
        message(TH_WARNING, "%s", error.message);
}

static ThStatus end_early(Run *run, ThError *error) {
    long long step = run->trainer.progress.steps_done;
    TH_TRY(save_now(&run->trainer, error));
    message_end_progress();
    if (signal_received()) {
        th_set_error(error,
                     "%s: stopped and saved at step %lld; the same command goes on from there",
                     strsignal(signal_received()), step);
        return 128 + signal_received();
    }
    message(TH_INFO,
            "train.max_minutes is up: stopped and saved at step %lld; the same command goes on "
            "from there",
            step);
    puts(checkpoint_path(run->output, step).text);
    return TH_OK;
}

/* If the checkpoint does not fit on the disk, the weights alone still may. */
static ThStatus finish(Run *run, ThError *error) {
    ThError second;
    ThStatus status = save_now(&run->trainer, error);
    ThStatus of_weights = save_final_weights(&run->trainer, status == TH_OK ? error : &second);
    message_end_progress();
    if (of_weights == TH_OK)
        printf("%s/model.safetensors\n", run->output);
    return status == TH_OK ? of_weights : status;
}

static ThStatus carry_out(Run *run, Host *host, ThError *error) {
    Trainer *trainer = &run->trainer;
    TH_TRY(trainer_open(trainer, host, true, error));
    TH_TRY(check_all(run, error));
    TH_TRY(load_state(run, error));
    if (take_folder(run, error) != TH_OK)
        return TH_BAD_INPUT; /* the output folder is at fault, and nothing has been trained */
    announce(run);
    ThStatus status = take_steps(run, error);
    loader_stop(&trainer->loader);
    if (status != TH_OK) {
        save_after_failure(trainer);
        return status;
    }
    return trainer->progress.steps_done < trainer->progress.total_steps ? end_early(run, error)
                                                                        : finish(run, error);
}

static ThStatus default_output(Host *host, ThError *error) {
    const json_t *model = json_object_get(json_object_get(host->config.root, "model"), "plugin");
    Path output =
        path_format("runs/%s", json_is_string(model) ? json_string_value(model) : "model");
    TH_TRY(config_set_text(&host->config, "output", output.text, error));
    return host_read_settings(host, error);
}

ThStatus train(Host *host, RunRequest request, ThError *error) {
    if (!host->services.output)
        TH_TRY(default_output(host, error));
    signals_catch();
    Run run = {.request = request, .output = host->services.output, .launched_at = clock_seconds()};
    ThStatus status = carry_out(&run, host, error);
    trainer_close(&run.trainer);
    origin_free(&run.origin);
    lock_release(&run.lock);
    return status;
}
