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
           trainer->consensus.is_save_overdue;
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

static ThStatus bundle_own_state(Trainer *trainer, ThError *error) {
    Bundle *bundle = &trainer->writer.bundle;
    TH_TRY(team_settle(trainer->team, error));
    TH_TRY(state_bundle(trainer, bundle, error));
    return bundle_keep_own(bundle, trainer->team->rank, trainer->model.sharding.shard_count, error);
}

static ThStatus prepare_save(Trainer *trainer, ThError *error) {
    const CheckpointSettings *settings = &trainer->settings.checkpoint;
    const Averages *averages = &trainer->averages;
    Writer *writer = &trainer->writer;
    TH_TRY(bundle_own_state(trainer, error));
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
    trainer->saved_step = trainer->progress.steps_done;
    team_note(trainer->team, trainer->saved_step, "saving");
    writer->folder = checkpoint_path(writer->run_folder, trainer->saved_step);
    writer->prunes = true;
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

static ThStatus save_batches(const Trainer *trainer, const char *folder, ThError *error) {
    Path batches = path_format("%s/batches", folder);
    TH_TRY(folder_make(batches.text, error));
    for (int64_t i = 0; i < trainer->settings.accumulate; i++) {
        long long number = i * trainer->team->size + trainer->team->rank;
        TH_TRY(
            safetensors_write_batch(path_format("%s/%03lld.safetensors", batches.text, number).text,
                                    &trainer->batches[i].handle, error));
    }
    return TH_OK;
}

ThStatus save_failure(Trainer *trainer, Path *folder, ThError *error) {
    Writer *writer = &trainer->writer;
    ThError reported;
    collect(trainer, &reported);
    *folder = writer->folder = path_format("%s/failure-%lld", writer->run_folder,
                                           (long long)trainer->progress.steps_done + 1);
    writer->prunes = false;
    writer->status = bundle_own_state(trainer, &writer->error);
    if (writer->status == TH_OK && trainer->team->rank == 0)
        writer->status = file_remove(folder->text, &writer->error);
    writer_save(writer, true);
    TH_TRY(writer_wait(writer, error));
    return team_agree(trainer->team, save_batches(trainer, folder->text, error), error);
}

/* ---- The final weights ---- */

static ThStatus fetch_from_file(const void *file, const TensorToWrite *tensor, void *to,
                                ThError *error) {
    const TensorEntry *entry = tensor_file_find(file, tensor->name);
    return entry ? tensor_file_read(file, entry, tensor->array.dtype, to, error)
                 : th_fail(error, "the last checkpoint lacks %s", tensor->name);
}

/* An average that the last checkpoint lacks was added after it, and still equals the weights. */
static ThStatus open_last(const Trainer *trainer, const char *name, TensorFile *file,
                          ThError *error) {
    Path last = checkpoint_path(trainer->writer.run_folder, trainer->progress.steps_done);
    Manifest manifest;
    ThStatus status = manifest_read(&manifest, last.text, error);
    name = status == TH_OK && manifest_lists(&manifest, name) ? name : "model.safetensors";
    manifest_free(&manifest);
    TH_TRY(status);
    return tensor_file_open(file, path_format("%s/%s", last.text, name).text, error);
}

/* No rank has split weights whole, so they come from the last checkpoint, one at a time. */
static ThStatus save_weights(const Trainer *trainer, const char *name, const Store *averages,
                             ThError *error) {
    const Model *model = &trainer->model;
    const char *output = trainer->writer.run_folder;
    TensorFile parts = {0};
    TensorToWrite *tensors = NEW(TensorToWrite, model->store.variables.count);
    json_t *metadata = weights_metadata(model);
    TensorSource source = {tensors,
                           tensors ? weights_list(&model->store, averages, false, tensors) : 0,
                           variable_fetch, &model->device, metadata};
    ThStatus status = tensors && metadata ? TH_OK : th_out_of_memory(error);
    if (status == TH_OK && model->sharding.shard_count > 1) {
        status = open_last(trainer, name, &parts, error);
        source.fetch = fetch_from_file;
        source.context = &parts;
    }
    if (status == TH_OK)
        status = safetensors_write(path_format("%s/%s", output, name).text, &source, error);
    tensor_file_close(&parts);
    json_decref(metadata);
    memory_free(tensors);
    return status;
}

ThStatus save_final_weights(const Trainer *trainer, bool is_saved, ThError *error) {
    const Averages *averages = &trainer->averages;
    if (!is_saved && trainer->model.sharding.shard_count > 1)
        return th_fail(error, "the final weights are made from the last checkpoint");
    if (trainer->team->rank > 0)
        return TH_OK;
    for (int64_t i = 0; i < averages->averagers.count; i++)
        TH_TRY(save_weights(trainer, averages_file_name(averages, i).text, &averages->stores[i],
                            error));
    return save_weights(trainer, "model.safetensors", NULL, error);
}
