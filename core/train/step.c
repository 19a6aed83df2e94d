/* One optimizer step: batches, gradients, guards, update, averages, validation, log, checkpoint. */
#include <float.h>

#include "model/buffers.h"
#include "model/passes.h"
#include "support/message.h"
#include "train/signals.h"
#include "train/trainer.h"

typedef struct StepResult {
    double began, waited;
    int64_t samples;
    double loss, norm;
    double loss_scale;
    int64_t bad_rank; /* see Meters */
    ThRates rates;
    bool is_skipped;
    ThError finding; /* see Passes */
} StepResult;

static void note_phase(const Trainer *trainer, const char *phase) {
    team_note(trainer->team, trainer->progress.steps_done + 1, phase);
}

static ThStatus take_batches(Trainer *trainer, StepResult *step, ThError *error) {
    ThStatus status = TH_OK;
    double samples = 0;
    note_phase(trainer, "reading data");
    for (int64_t i = 0; status == TH_OK && i < trainer->settings.accumulate; i++) {
        status = loader_take(&trainer->loader, &trainer->batches[i], error);
        samples += (double)batch_sample_count(&trainer->batches[i]);
    }
    double sums[] = {samples, clock_seconds() - step->began};
    TH_TRY(sharding_agree(&trainer->model.sharding, status, error));
    TH_TRY(team_combine(trainer->team, TH_COMBINE_SUM, sums, TH_COUNT(sums), error));
    step->samples = (int64_t)sums[0];
    step->waited = sums[1] / (double)trainer->team->size;
    return TH_OK;
}

/* Changes nothing that lasts, so it can be repeated. All ranks get the same figures. */
static ThStatus compute_gradients(Trainer *trainer, StepResult *step, bool with_checks,
                                  ThError *error) {
    Meters *meters = &trainer->model.meters;
    double p = trainer->settings.grad_norm_type;
    Passes passes = {trainer->batches,
                     trainer->settings.accumulate,
                     .first = {.training = true,
                               .steps_done = trainer->progress.steps_done,
                               .micro_batch = trainer->position.micro_batch + trainer->team->rank},
                     .with_gradients = true,
                     .loss_scale = step->loss_scale,
                     .finding = with_checks ? &step->finding : NULL};
    note_phase(trainer, "computing gradients");
    TH_TRY(model_run(&trainer->model, &passes, error));
    TH_TRY(optimizer_launch_norm(&trainer->optimizer, p, error));
    TH_TRY(meters_read_shared(meters, error));
    TH_TRY(model_share_usage(&trainer->model, error));
    step->loss = meters->loss;
    step->bad_rank = meters->bad_rank;
    step->norm = optimizer_norm(&trainer->optimizer, p) / step->loss_scale;
    return TH_OK;
}

static ThStatus update_weights(Trainer *trainer, const StepResult *step, ThError *error) {
    double clip = trainer->settings.clip_grad;
    double scale = clip > 0 ? fmin(1, clip / (step->norm + 1e-6)) : 1;
    note_phase(trainer, "updating the weights");
    TH_TRY(optimizer_update(&trainer->optimizer, step->rates, scale / step->loss_scale, error));
    return buffers_commit(&trainer->model, error);
}

/* ---- The loss scale of fp16, as PyTorch's GradScaler keeps it ---- */

static bool scales_loss(const Trainer *trainer) {
    return trainer->settings.precision == PRECISION_FP16;
}

/* Such a step is expected now and then: it is how the scale is found. */
static bool has_overflowed(const Trainer *trainer, const StepResult *step) {
    return scales_loss(trainer) && isfinite(step->loss) && !isfinite(step->norm);
}

static void adjust_loss_scale(Trainer *trainer, const StepResult *step) {
    Position *position = &trainer->position;
    if (has_overflowed(trainer, step)) {
        position->loss_scale /= 2;
        position->steps_at_scale = 0;
    } else if (++position->steps_at_scale >= trainer->settings.loss_scale_interval) {
        position->loss_scale *= 2 * position->loss_scale <= FLT_MAX ? 2 : 1;
        position->steps_at_scale = 0;
    }
}

/* ---- The log ---- */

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
    running_add_step(&trainer->running, &trainer->journal, &trainer->progress);
    if (scales_loss(trainer))
        journal_set(&trainer->journal, journal_column(&trainer->journal, "loss_scale"),
                    step->loss_scale);
}

/* ---- Guards ---- */

/* Why the run must stop at this step, or "". */
static Path reason_to_stop(const Trainer *trainer, const StepResult *step) {
    const TrainSettings *settings = &trainer->settings;
    Path where = path_format(" on rank %lld", (long long)step->bad_rank);
    if (!isfinite(step->loss))
        return path_format("the loss%s is %s, not finite",
                           trainer->team->size > 1 && step->bad_rank >= 0 ? where.text : "",
                           isnan(step->loss) ? "nan" : "infinite");
    if (step->finding.message[0] && !has_overflowed(trainer, step))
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

ThStatus trainer_confer(Trainer *trainer, ThError *error) {
    enum { SIGNAL, TIME_UP, SAVE_OVERDUE, WRITING, VOTES };
    double now = clock_seconds(), minutes = trainer->settings.checkpoint.every_minutes;
    double votes[VOTES] = {[SIGNAL] = signal_received(),
                           [TIME_UP] =
                               now - trainer->launched_at >= 60 * trainer->settings.max_minutes,
                           [SAVE_OVERDUE] = minutes > 0 && now - trainer->saved_at >= 60 * minutes,
                           [WRITING] = trainer->writer.is_writing_part};
    TH_TRY(team_combine(trainer->team, TH_COMBINE_MAX, votes, VOTES, error));
    trainer->consensus =
        (Consensus){(int)votes[SIGNAL], votes[TIME_UP] > 0, votes[SAVE_OVERDUE] > 0};
    if (votes[WRITING] == 0)
        writer_collect_parts(&trainer->writer);
    return TH_OK;
}

static ThStatus finish_step(Trainer *trainer, const StepResult *step, ThError *error) {
    ThProgress *progress = &trainer->progress;
    Position *position = &trainer->position;
    progress->steps_done++;
    position->micro_batch += settings_micro_batches(&trainer->settings);
    position->skipped_in_a_row = step->is_skipped ? position->skipped_in_a_row + 1 : 0;
    if (scales_loss(trainer))
        adjust_loss_scale(trainer, step);
    ThStatus status = TH_OK;
    if (validation_is_due(&trainer->settings, progress)) {
        team_note(trainer->team, progress->steps_done, "validating");
        status = validation_run(&trainer->validation, progress->steps_done, error);
        trainer->is_torn = trainer->averages.is_lent;
    }
    if (status == TH_OK)
        status = preview_step(trainer, error);
    if (status == TH_OK)
        status = trainer_confer(trainer, error);
    bool should_save = status == TH_OK && saving_is_due(trainer);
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
                       .loss_scale = scales_loss(trainer) ? trainer->position.loss_scale : 1,
                       .rates = optimizer_rates(&trainer->optimizer, &trainer->progress)};
    TH_TRY(take_batches(trainer, &step, error));
    TH_TRY(compute_gradients(trainer, &step, trainer->settings.check_finite, error));
    step.is_skipped = !isfinite(step.norm) || step.loss >= trainer->settings.skip_loss_above;
    Path reason = reason_to_stop(trainer, &step);
    if (reason.text[0])
        return stop_and_explain(trainer, &step, reason.text, error);
    if (!isfinite(step.norm) && !scales_loss(trainer) && trainer->position.skipped_in_a_row == 0)
        message(
            TH_WARNING,
            "step %lld is skipped: its gradient is not finite; train.check_finite would say where",
            (long long)trainer->progress.steps_done + 1);

    TH_TRY(watch_step(trainer, step.loss_scale, error));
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
