/* When checkpoints are saved, and the other things that a run leaves in its folder. */
#include "formats/safetensors.h"
#include "model/weights.h"
#include "support/message.h"
#include "train/trainer.h"

ThStatus saving_check_settings(const Trainer *trainer, ThError *error) {
    const char *best = trainer->settings.checkpoint.best;
    if (!best || journal_column(&trainer->journal, best) >= 0)
        return TH_OK;
    Suggestion suggestion = {.wrong = best};
    for (int64_t i = 0; i < trainer->journal.row.count; i++)
        suggestion_offer(&suggestion, trainer->journal.row.items[i].name);
    bool lacks_validation = !strncmp(best, "val_", 4) && !has_validation(&trainer->settings);
    return th_refuse(error, "checkpoint.best: this run has no figure \"%s\"%s", best,
                     lacks_validation ? ", as it has no validation" : suggestion_hint(&suggestion));
}

bool saving_is_periodic(const Trainer *trainer) {
    const CheckpointSettings *settings = &trainer->settings.checkpoint;
    int64_t steps = trainer->progress.total_steps;
    return (settings->every && settings->every < steps) || settings->every_minutes > 0 ||
           settings->best ||
           (settings->every_epochs &&
            settings->every_epochs * trainer->progress.steps_per_epoch < steps);
}

static bool is_regular_time(const Trainer *trainer) {
    const CheckpointSettings *settings = &trainer->settings.checkpoint;
    int64_t step = trainer->progress.steps_done,
            epochs = settings->every_epochs * trainer->progress.steps_per_epoch;
    return step == trainer->progress.total_steps ||
           (settings->every && step % settings->every == 0) || (epochs && step % epochs == 0) ||
           (settings->every_minutes > 0 &&
            clock_seconds() - trainer->saved_at >= 60 * settings->every_minutes);
}

/* Learns how the last save went. A best whose checkpoint failed is forgotten again. */
static ThStatus collect(Trainer *trainer, ThError *error) {
    Writer *writer = &trainer->writer;
    Best *best = &trainer->position.best;
    ThStatus status = writer_wait(writer, error);
    if (trainer->saved_step >= 0 && best->step == trainer->saved_step && status == TH_OK)
        trainer->saved_best = *best;
    else if (best->step == trainer->saved_step)
        *best = trainer->saved_best;
    return status;
}

/* A new best in validation is worth a checkpoint of its own. A training figure changes with every
 * step, so it only ranks the checkpoints that are saved anyway. */
bool saving_is_due(Trainer *trainer) {
    const CheckpointSettings *settings = &trainer->settings.checkpoint;
    bool is_due = is_regular_time(trainer);
    if (!settings->best || (!is_due && strncmp(settings->best, "val_", 4) != 0))
        return is_due;
    ThScalar figure = trainer->journal.row.items[journal_column(&trainer->journal, settings->best)];
    if (!figure.present || !isfinite(figure.value))
        return is_due;
    ThError reported;
    collect(trainer, &reported);
    Best *best = &trainer->position.best;
    if (best->step >= 0 && !(settings->best_mode == BEST_IS_LOWEST ? figure.value < best->value
                                                                   : figure.value > best->value))
        return is_due;
    *best = (Best){trainer->progress.steps_done, figure.value};
    return true;
}

static ThStatus prepare_save(Trainer *trainer, ThError *error) {
    const CheckpointSettings *settings = &trainer->settings.checkpoint;
    const Averages *averages = &trainer->averages;
    Writer *writer = &trainer->writer;
    TH_TRY(state_bundle(trainer, &writer->bundle, error));
    const char **lasting = POOL_NEW(&writer->bundle.pool, const char *, averages->averagers.count);
    writer->retention = (Retention){settings->keep, trainer->position.best.step, lasting, 0};
    for (int64_t i = 0; settings->keep_averages && i < averages->averagers.count; i++)
        if (averages->averagers.items[i].plugin->averager.is_cumulative &&
            !(lasting && (lasting[writer->retention.lasting_count++] = pool_copy_text(
                              &writer->bundle.pool, averages_file_name(averages, i).text))))
            return th_out_of_memory(error);
    return TH_OK;
}

static void begin_save(Trainer *trainer, bool is_urgent) {
    Writer *writer = &trainer->writer;
    writer->step = trainer->saved_step = trainer->progress.steps_done;
    writer->status = prepare_save(trainer, &writer->error);
    writer_save(writer, is_urgent);
    trainer->saved_at = clock_seconds();
}

void save_in_passing(Trainer *trainer) {
    ThError reported;
    collect(trainer, &reported);
    begin_save(trainer, false);
}

ThStatus save_now(Trainer *trainer, ThError *error) {
    ThError reported;
    if (collect(trainer, &reported) == TH_OK && trainer->saved_step == trainer->progress.steps_done)
        return TH_OK;
    begin_save(trainer, true);
    return collect(trainer, error);
}

ThStatus save_failure(Trainer *trainer, Path *folder, ThError *error) {
    *folder = path_format("%s/failure-%lld", trainer->writer.run_folder,
                          (long long)trainer->progress.steps_done + 1);
    Path batches = path_format("%s/batches", folder->text);
    Bundle bundle;
    ThStatus status = state_bundle(trainer, &bundle, error);
    if (status == TH_OK)
        status = file_remove(folder->text, error);
    if (status == TH_OK)
        status = bundle_write(&bundle, folder->text, error);
    bundle_free(&bundle);
    TH_TRY(status == TH_OK ? folder_make(batches.text, error) : status);
    for (int64_t i = 0; i < trainer->settings.accumulate; i++)
        TH_TRY(safetensors_write_batch(
            path_format("%s/%03lld.safetensors", batches.text, (long long)i).text,
            &trainer->batches[i].handle, error));
    return TH_OK;
}

ThStatus save_final_weights(const Trainer *trainer, ThError *error) {
    const char *output = trainer->writer.run_folder;
    const Averages *averages = &trainer->averages;
    for (int64_t i = 0; i < averages->averagers.count; i++)
        TH_TRY(weights_save(path_format("%s/%s", output, averages_file_name(averages, i).text).text,
                            &trainer->model.store, &averages->stores[i], trainer->host, error));
    return weights_save(path_format("%s/model.safetensors", output).text, &trainer->model.store,
                        NULL, trainer->host, error);
}
