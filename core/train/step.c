/* One optimizer step: batches, gradients, guards, update, averages, log. */
#include "support/message.h"
#include "train/trainer.h"

static ThStatus take_batches(Trainer *trainer, int64_t *samples, ThError *error) {
    *samples = 0;
    for (int64_t i = 0; i < trainer->settings.accumulate; i++) {
        TH_TRY(loader_take(&trainer->loader, &trainer->batches[i], error));
        *samples += batch_sample_count(&trainer->batches[i]);
    }
    return TH_OK;
}

static ThStatus compute_gradients(Trainer *trainer, double *norm, ThError *error) {
    int64_t done = trainer->progress.steps_done, accumulate = trainer->settings.accumulate;
    Passes passes = {
        trainer->batches, accumulate,
        .first = {.training = true, .steps_done = done, .micro_batch = done * accumulate},
        .with_gradients = true};
    TH_TRY(model_run(&trainer->model, &passes, error));
    TH_TRY(optimizer_gradient_norm(&trainer->optimizer, trainer->settings.grad_norm_type, norm,
                                   error));
    return meters_read(&trainer->model.meters, error);
}

static ThStatus update_weights(Trainer *trainer, ThRates rates, double norm, ThError *error) {
    double clip = trainer->settings.clip_grad;
    double scale = clip > 0 ? fmin(1, clip / (norm + 1e-6)) : 1;
    TH_TRY(optimizer_update(&trainer->optimizer, rates, scale, error));
    return model_commit_buffers(&trainer->model, error);
}

static ThStatus run_step(Trainer *trainer, ThError *error) {
    double began = clock_seconds(), norm, smallest_scale, largest_scale;
    int64_t samples, epoch = trainer->progress.steps_done / trainer->progress.steps_per_epoch + 1;
    TH_TRY(take_batches(trainer, &samples, error));
    double waited = clock_seconds() - began;
    TH_TRY(compute_gradients(trainer, &norm, error));

    double loss = trainer->model.meters.loss;
    ThRates rates = optimizer_rates(&trainer->optimizer, &trainer->progress);
    bool is_skipped =
        !isfinite(loss) || !isfinite(norm) || loss >= trainer->settings.skip_loss_above;
    if (!is_skipped)
        TH_TRY(update_weights(trainer, rates, norm, error));
    TH_TRY(averages_update(&trainer->averages, ++trainer->progress.steps_done, error));

    double now = clock_seconds();
    optimizer_scale_range(&trainer->optimizer, &smallest_scale, &largest_scale);
    double values[HOST_COLUMNS] = {[COLUMN_LOSS] = loss,
                                   [COLUMN_LR] = rates.lr * largest_scale,
                                   [COLUMN_GRAD_NORM] = norm,
                                   [COLUMN_SKIPPED] = is_skipped,
                                   [COLUMN_EPOCH] = (double)epoch,
                                   [COLUMN_MIN_LR] = rates.lr * smallest_scale,
                                   [COLUMN_WEIGHT_DECAY] = rates.weight_decay,
                                   [COLUMN_ELAPSED] = now - trainer->started_at,
                                   [COLUMN_SAMPLES_PER_SECOND] = (double)samples / (now - began),
                                   [COLUMN_DATA_WAIT] = waited / (now - began)};
    journal_step(&trainer->journal, &trainer->progress, values, &trainer->model.meters);
    if (!isfinite(loss))
        return th_fail(error,
                       "the loss is %s, which is not finite; try a lower rate, clipping, or look "
                       "at the data with `trainhost data`",
                       isnan(loss) ? "nan" : "infinite");
    return TH_OK;
}

ThStatus trainer_step(Trainer *trainer, ThError *error) {
    long long step = trainer->progress.steps_done + 1;
    ThStatus status = run_step(trainer, error);
    return status == TH_OK ? TH_OK : th_within(path_format("step %lld", step).text, status, error);
}
