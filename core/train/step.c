/* One optimizer step: batches, gradients, guards, update, averages, validation, log, checkpoint. */
#include "support/message.h"
#include "train/trainer.h"

typedef struct StepResult {
    double began, waited;
    int64_t samples;
    double loss, norm;
    ThRates rates;
    bool is_skipped;
    ThError finding; /* see Passes */
} StepResult;

static ThStatus take_batches(Trainer *trainer, StepResult *step, ThError *error) {
    for (int64_t i = 0; i < trainer->settings.accumulate; i++) {
        TH_TRY(loader_take(&trainer->loader, &trainer->batches[i], error));
        step->samples += batch_sample_count(&trainer->batches[i]);
    }
    step->waited = clock_seconds() - step->began;
    return TH_OK;
}

/* Changes nothing that lasts, so it can be repeated. */
static ThStatus compute_gradients(Trainer *trainer, StepResult *step, bool with_checks,
                                  ThError *error) {
    Passes passes = {trainer->batches, trainer->settings.accumulate,
                     .first = {.training = true,
                               .steps_done = trainer->progress.steps_done,
                               .micro_batch = trainer->position.micro_batch},
                     .with_gradients = true, .finding = with_checks ? &step->finding : NULL};
    TH_TRY(model_run(&trainer->model, &passes, error));
    TH_TRY(optimizer_gradient_norm(&trainer->optimizer, trainer->settings.grad_norm_type,
                                   &step->norm, error));
    TH_TRY(meters_read(&trainer->model.meters, error));
    step->loss = trainer->model.meters.loss;
    return TH_OK;
}

static ThStatus update_weights(Trainer *trainer, const StepResult *step, ThError *error) {
    double clip = trainer->settings.clip_grad;
    double scale = clip > 0 ? fmin(1, clip / (step->norm + 1e-6)) : 1;
    TH_TRY(optimizer_update(&trainer->optimizer, step->rates, scale, error));
    return model_commit_buffers(&trainer->model, error);
}

/* For the step after those that `progress` counts. */
static void begin_row(Trainer *trainer, const StepResult *step) {
    double seconds = clock_seconds() - step->began, smallest_scale, largest_scale;
    int64_t epoch = trainer->progress.steps_done / trainer->progress.steps_per_epoch + 1;
    optimizer_scale_range(&trainer->optimizer, &smallest_scale, &largest_scale);
    double values[HOST_COLUMNS] = {[COLUMN_LOSS] = step->loss,
                                   [COLUMN_LR] = step->rates.lr * largest_scale,
                                   [COLUMN_GRAD_NORM] = step->norm,
                                   [COLUMN_SKIPPED] = step->is_skipped,
                                   [COLUMN_EPOCH] = (double)epoch,
                                   [COLUMN_MIN_LR] = step->rates.lr * smallest_scale,
                                   [COLUMN_WEIGHT_DECAY] = step->rates.weight_decay,
                                   [COLUMN_ELAPSED] = trainer->position.elapsed + seconds,
                                   [COLUMN_SAMPLES_PER_SECOND] = (double)step->samples / seconds,
                                   [COLUMN_DATA_WAIT] = step->waited / seconds};
    journal_begin_row(&trainer->journal, values, &trainer->model.meters);
}

/* ---- Guards ---- */

/* Why the run must stop at this step, or "". */
static Path reason_to_stop(const Trainer *trainer, const StepResult *step) {
    const TrainSettings *settings = &trainer->settings;
    if (!isfinite(step->loss))
        return path_format("the loss is %s, not finite", isnan(step->loss) ? "nan" : "infinite");
    if (step->finding.message[0])
        return path_format("train.check_finite stops the run");
    if (!step->is_skipped || trainer->position.skipped_in_a_row + 1 < settings->max_skipped)
        return path_format("%s", "");
    return path_format(
        "%lld steps in a row were skipped (train.max_skipped), this one because %s",
        (long long)settings->max_skipped,
        !isfinite(step->norm)
            ? "its gradient is not finite"
            : path_format("its loss, %g, is not below train.skip_loss_above", step->loss).text);
}

/* Saves first: the search for the cause may itself fail. */
static ThStatus stop_and_explain(Trainer *trainer, StepResult *step, const char *reason,
                                 ThError *error) {
    Path folder;
    ThError trouble;
    bool is_saved = save_failure(trainer, &folder, &trouble) == TH_OK;
    if (!is_saved)
        message(TH_WARNING, "%s", trouble.message);
    step->is_skipped = trainer->is_torn = true;
    begin_row(trainer, step);
    ThProgress counted = trainer->progress;
    counted.steps_done++;
    journal_send_row(&trainer->journal, &counted);
    if (!step->finding.message[0] && !(isfinite(step->loss) && isfinite(step->norm)) &&
        compute_gradients(trainer, step, true, &trouble) != TH_OK)
        message(TH_WARNING, "the step could not be checked: %s", trouble.message);
    return th_fail(
        error, "%s%s%s%s%s", reason, step->finding.message[0] ? ": " : "", step->finding.message,
        is_saved ? "; the batch and the state before it are in " : "", is_saved ? folder.text : "");
}

/* ---- The step ---- */

static ThStatus finish_step(Trainer *trainer, const StepResult *step, ThError *error) {
    ThProgress *progress = &trainer->progress;
    Position *position = &trainer->position;
    progress->steps_done++;
    position->micro_batch += trainer->settings.accumulate;
    position->skipped_in_a_row = step->is_skipped ? position->skipped_in_a_row + 1 : 0;
    ThStatus status = validation_is_due(&trainer->settings, progress)
                          ? validation_run(&trainer->validation, progress->steps_done, error)
                          : TH_OK;
    bool should_save = saving_is_due(trainer);
    journal_send_row(&trainer->journal, progress);
    double now = clock_seconds();
    position->elapsed += now - step->began;
    if (should_save && progress->steps_done < progress->total_steps)
        save_in_passing(trainer);
    position->elapsed += clock_seconds() - now;
    return status;
}

static ThStatus run_step(Trainer *trainer, ThError *error) {
    StepResult step = {.began = clock_seconds(),
                       .rates = optimizer_rates(&trainer->optimizer, &trainer->progress)};
    TH_TRY(take_batches(trainer, &step, error));
    TH_TRY(compute_gradients(trainer, &step, trainer->settings.check_finite, error));
    step.is_skipped = !isfinite(step.norm) || step.loss >= trainer->settings.skip_loss_above;
    Path reason = reason_to_stop(trainer, &step);
    if (reason.text[0])
        return stop_and_explain(trainer, &step, reason.text, error);
    if (!isfinite(step.norm) && trainer->position.skipped_in_a_row == 0)
        message(
            TH_WARNING,
            "step %lld is skipped: its gradient is not finite; train.check_finite would say where",
            (long long)trainer->progress.steps_done + 1);

    trainer->is_torn = true;
    if (!step.is_skipped)
        TH_TRY(update_weights(trainer, &step, error));
    TH_TRY(averages_update(&trainer->averages, trainer->progress.steps_done + 1, error));
    trainer->is_torn = false;
    begin_row(trainer, &step);
    return finish_step(trainer, &step, error);
}

ThStatus trainer_step(Trainer *trainer, ThError *error) {
    long long step = trainer->progress.steps_done + 1;
    ThStatus status = run_step(trainer, error);
    return status == TH_OK ? TH_OK : th_within(path_format("step %lld", step).text, status, error);
}
