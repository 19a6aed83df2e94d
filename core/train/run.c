/* A run from start to end. */
#include "support/message.h"
#include "train/signals.h"
#include "train/start.h"

/* The first step, which makes the plans and meets cold caches, is left out of a profile. */
static ThStatus take_step(Run *run, ThError *error) {
    Model *model = &run->trainer.model;
    double began = clock_seconds();
    TH_TRY(trainer_step(&run->trainer, error));
    if (model->executor.profile)
        return profile_note_step(&run->profile, began, error);
    if (!run->request.profiles || run->trainer.team->rank > 0)
        return TH_OK;
    model->executor.profile = &run->profile;
    return peaks_measure(&run->profile.peaks, &model->device, model->narrow, error);
}

static void report_profile(Run *run) {
    ThError error = {"it takes two steps or more"};
    if (!run->profile.steps ||
        profile_report(&run->profile, path_format("%s/profile.json", run->output).text, &error) !=
            TH_OK)
        message(TH_WARNING, "--profile: %s", error.message);
}

static ThStatus take_steps(Run *run, ThError *error) {
    Trainer *trainer = &run->trainer;
    const ThProgress *progress = &trainer->progress;
    int64_t first = trainer->position.micro_batch;
    int64_t end = first + (progress->total_steps - progress->steps_done) *
                              settings_micro_batches(&trainer->settings);
    LoaderSettings reading = settings_loader(&trainer->settings, first, end);
    TH_TRY(loader_start(&trainer->loader, &trainer->source,
                        loader_share(reading, trainer->team->rank, trainer->team->size), error));
    trainer->saved_at = clock_seconds();
    TH_TRY(trainer_confer(trainer, error));
    /* However short the time, each start gets a step further. */
    for (bool goes_on = true;
         goes_on && progress->steps_done < progress->total_steps && !trainer->consensus.signal;) {
        TH_TRY(take_step(run, error));
        if (run->request.after_step)
            TH_TRY(run->request.after_step(run->request.context, trainer, &run->sequel, error));
        goes_on = !trainer->consensus.is_time_up && run->sequel == SEQUEL_GO_ON;
    }
    return TH_OK;
}

/* A bad batch at hour nine costs no more than that batch. Ranks can save only if all know of it. */
static void save_after_failure(Trainer *trainer) {
    ThError error;
    if (trainer->is_torn || trainer->progress.steps_done == 0 ||
        (trainer->team->size > 1 && !trainer->model.sharding.has_shared_failure))
        return;
    if (save_now(trainer, &error) == TH_OK)
        message(TH_INFO, "the work up to step %lld is saved",
                (long long)trainer->progress.steps_done);
    else
        message(TH_WARNING, "%s", error.message);
}

/* After the last checkpoint, which must not wait for a logger, and before the last words. */
static void finish_journal(Run *run, ThOutcome outcome) {
    journal_finish(&run->trainer.journal, &run->trainer.settings, outcome);
    if (outcome != TH_RUN_FAILED && run->request.profiles && run->trainer.team->rank == 0)
        report_profile(run);
}

static ThStatus end_early(Run *run, ThError *error) {
    long long step = run->trainer.progress.steps_done;
    int signal = run->trainer.consensus.signal;
    TH_TRY(save_now(&run->trainer, error));
    finish_journal(run, TH_RUN_INTERRUPTED);
    if (signal) {
        th_set_error(error,
                     "%s: stopped and saved at step %lld; the same command goes on from there",
                     strsignal(signal), step);
        return 128 + signal;
    }
    message(TH_INFO,
            "train.max_minutes is up: stopped and saved at step %lld; the same command goes on "
            "from there",
            step);
    if (run->trainer.team->rank == 0)
        puts(checkpoint_path(run->output, step).text);
    return TH_OK;
}

/* If the checkpoint does not fit on the disk, the weights alone still may. */
static ThStatus finish(Run *run, ThError *error) {
    ThError second;
    ThStatus status = save_now(&run->trainer, error);
    ThStatus of_weights =
        save_final_weights(&run->trainer, status == TH_OK, status == TH_OK ? error : &second);
    finish_journal(run, status == TH_OK && of_weights == TH_OK ? TH_RUN_FINISHED : TH_RUN_FAILED);
    if (of_weights == TH_OK && run->trainer.team->rank == 0)
        printf("%s/model.safetensors\n", run->output);
    return status == TH_OK ? of_weights : status;
}

static ThStatus carry_out(Run *run, Host *host, Team *team, ThError *error) {
    Trainer *trainer = &run->trainer;
    TH_TRY(settings_join_team(host, team, error));
    TH_TRY(team_agree(team, trainer_open(trainer, host, team, true, error), error));
    TH_TRY(run_start(run, error));
    ThStatus status = take_steps(run, error);
    loader_stop(&trainer->loader);
    if (status != TH_OK) {
        save_after_failure(trainer);
        return status;
    }
    if (run->sequel != SEQUEL_GO_ON)
        return run->sequel == SEQUEL_SAVE_AND_STOP ? save_now(trainer, error) : TH_OK;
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
    Run run = {.request = request, .output = host->services.output};
    Team team;
    ThStatus status = carry_out(&run, host, &team, error);
    finish_journal(&run, TH_RUN_FAILED); /* if nothing else has */
    trainer_close(&run.trainer);
    origin_free(&run.origin);
    profile_free(&run.profile);
    status = team_leave(&team, status, error);
    lock_release(&run.lock);
    return status;
}
