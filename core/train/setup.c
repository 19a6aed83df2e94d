#include "model/session.h"
#include "model/weights.h"
#include "train/trainer.h"

static ThStatus declare_all(Trainer *trainer, const Batch *first, ThError *error) {
    Host *host = trainer->host;
    Model *model = &trainer->model;
    Path origin = path_format("the dataset %s", trainer->source.dataset.plugin->name);
    void *predict_options; /* a mistake there should show now, not after the run */
    int64_t update_bytes;
    TH_TRY(model_open(model, host, first, origin.text, error));
    TH_TRY(session_read_options(model, &predict_options, error));
    TH_TRY(optimizer_open(&trainer->optimizer, model, error));
    TH_TRY(model_declare_training(model, first, &trainer->arena_bytes, error));
    TH_TRY(optimizer_declare(&trainer->optimizer, &update_bytes, error));
    trainer->arena_bytes = th_max_int(trainer->arena_bytes, update_bytes);
    TH_TRY(averages_open(&trainer->averages, model, error));
    return journal_start(&trainer->journal, host, &model->meters, error);
}

ThStatus trainer_open(Trainer *trainer, Host *host, ThError *error) {
    *trainer = (Trainer){.host = host};
    TH_TRY(settings_read(host, &trainer->settings, error));
    TH_TRY(settings_open_source(host, &trainer->settings, &trainer->source, error));
    trainer->progress = settings_progress(&trainer->settings, &trainer->source);
    if (!(trainer->batches = NEW(Batch, trainer->settings.accumulate)))
        return th_out_of_memory(error);
    Batch *first = trainer->batches;
    *first = batch_new();
    TH_TRY(source_read(&trainer->source, 0, first, error));
    return declare_all(trainer, first, error);
}

ThStatus trainer_allocate(Trainer *trainer, ThError *error) {
    Model *model = &trainer->model;
    TH_TRY(model_allocate(model, !trainer->settings.init, error));
    if (trainer->settings.init)
        TH_TRY(th_within("train.init",
                         weights_load_path(&model->store, trainer->settings.init, error), error));
    TH_TRY(optimizer_allocate(&trainer->optimizer, error));
    TH_TRY(executor_reserve(&model->executor, trainer->arena_bytes, error));
    return averages_start(&trainer->averages, error);
}

void trainer_close(Trainer *trainer) {
    loader_stop(&trainer->loader);
    for (int64_t i = 0; trainer->batches && i < trainer->settings.accumulate; i++)
        batch_clear(&trainer->batches[i]);
    memory_free(trainer->batches);
    journal_close(&trainer->journal);
    averages_close(&trainer->averages);
    optimizer_close(&trainer->optimizer);
    model_close(&trainer->model);
    source_close(&trainer->source);
}
