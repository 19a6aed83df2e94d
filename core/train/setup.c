#include "data/collate.h"
#include "data/durations.h"
#include "model/inputs.h"
#include "model/session.h"
#include "support/message.h"
#include "train/trainer.h"

/* ---- A batch to plan with, where there is no data ---- */

/* Zeros: `count` samples like those of the batch `pattern`. */
static ThStatus make_batch_like(const Batch *pattern, int64_t count, Batch *batch, ThError *error) {
    for (int64_t i = 0; i < pattern->fields.count; i++) {
        const Field *field = &pattern->fields.items[i];
        ThShape shape = {1, {count}};
        for (int64_t axis = 1; axis < field->array.shape.rank && shape.rank < TH_MAX_RANK; axis++)
            shape.dims[shape.rank++] = field->array.shape.dims[axis];
        if (!th_batch_add(&batch->handle, field->name, field->array.dtype, shape, error))
            return TH_FAILED;
    }
    return TH_OK;
}

static ThStatus repeat_example(Trainer *trainer, const Batch *example, ThError *error) {
    const TrainSettings *settings = &trainer->settings;
    int64_t count = settings->batch_size;
    if (settings->max_duration > 0) {
        const ThArray *field = th_batch_find(&example->handle, "seconds");
        double seconds = field && field->dtype == TH_F64 ? *(const double *)field->data : 0;
        TH_TRY(durations_batch_size(settings->max_duration, seconds, &count, error));
        TH_TRY(th_set_fact_number(&trainer->host->services, "max_duration", settings->max_duration,
                                  error));
    }
    return collate_in_turn(&trainer->source.dataset, example, 1, count, trainer->batches, error);
}

/* From the dataset's example if it has one, else from the model's. */
static ThStatus open_model_without_data(Trainer *trainer, ModelSetup setup, Batch *example,
                                        ThError *error) {
    Host *host = trainer->host;
    Instance *dataset = &trainer->source.dataset;
    Section section = {&host->config, .name = "dataset", .waives_required = true};
    TH_TRY(config_section(&host->config, section.name, &section.json, error));
    if (json_object_size(section.json))
        TH_TRY(instance_configure(dataset, host, TH_KIND_DATASET, section, NULL, error));
    if (dataset->plugin && dataset->plugin->dataset.example)
        TH_TRY(dataset->plugin->dataset.example(dataset->self, &example->handle, error));
    if (example->fields.count > 0) {
        TH_TRY(repeat_example(trainer, example, error));
        return model_open(&trainer->model, host, setup, trainer->batches, "the dataset", error);
    }
    TH_TRY(model_open_like(&trainer->model, host, setup, NULL, error));
    TH_TRY(inputs_make_example(&trainer->model.instance, host, example, error));
    return make_batch_like(example, trainer->settings.batch_size, trainer->batches, error);
}

/* ---- Opening ---- */

static ThStatus open_model(Trainer *trainer, bool has_data, ThError *error) {
    ModelSetup setup = settings_model_setup(&trainer->settings, trainer->team);
    if (!has_data) {
        Batch example = batch_new();
        ThStatus status = open_model_without_data(trainer, setup, &example, error);
        batch_clear(&example);
        return status;
    }
    TH_TRY(settings_open_source(trainer->host, &trainer->settings, &trainer->source, error));
    TH_TRY(source_read(&trainer->source, 0, trainer->batches, error));
    Path origin = path_format("the dataset %s", trainer->source.dataset.plugin->name);
    return model_open(&trainer->model, trainer->host, setup, trainer->batches, origin.text, error);
}

static ThStatus open_validation(Trainer *trainer, ThError *error) {
    TH_TRY(validation_open(&trainer->validation, &trainer->other_arena_bytes, error));
    /* A split of other files would let training see held-out ones. */
    if (trainer->validation.source.order.origin_count != trainer->source.order.origin_count)
        return th_refuse(error, "with validation.fraction, validation.dataset must not change "
                                "which files are taken; give it a path of its own instead");
    return TH_OK;
}

ThStatus trainer_open_model(Trainer *trainer, Host *host, Team *team, bool has_data,
                            ThError *error) {
    *trainer = (Trainer){.host = host,
                         .team = team,
                         .validation = {&trainer->settings, .averages = &trainer->averages,
                                        .journal = &trainer->journal},
                         .position.best.step = -1,
                         .launched_at = clock_seconds(),
                         .writer = {host->services.output, team},
                         .saved_step = -1,
                         .saved_best.step = -1};
    TH_TRY(settings_read(host, &trainer->settings, error));
    trainer->position.loss_scale = trainer->settings.loss_scale;
    if (!(trainer->batches = NEW(Batch, trainer->settings.accumulate)))
        return th_out_of_memory(error);
    trainer->batches[0] = batch_new();
    TH_TRY(open_model(trainer, has_data, error));
    trainer->progress = settings_progress(&trainer->settings, &trainer->source);
    return session_read_options(&trainer->model, &trainer->predict_options, error);
}

ThStatus trainer_open_rest(Trainer *trainer, bool has_data, ThError *error) {
    Model *model = &trainer->model;
    TH_TRY(optimizer_open(&trainer->optimizer, model, error));
    TH_TRY(model_declare_gradients(model, error));
    /* Gradient hooks may declare buffer updates, which the averagers must know of. */
    TH_TRY(model_plan_pass(model, trainer->batches, (ThPass){.training = true, .declaring = true},
                           &(PassCost){0}, error));
    TH_TRY(optimizer_declare(&trainer->optimizer, &trainer->other_arena_bytes, error));
    TH_TRY(averages_open(&trainer->averages, model, error));
    TH_TRY(averages_plan(&trainer->averages, &trainer->other_arena_bytes, error));
    TH_TRY(journal_start(&trainer->journal, trainer->host, &model->meters, error));
    TH_TRY(running_open(&trainer->running, &trainer->journal, &model->meters,
                        trainer->settings.running_steps, error));
    if (trainer->settings.precision == PRECISION_FP16)
        TH_TRY(journal_add_column(&trainer->journal, "loss_scale", error));
    if (has_data && has_validation(&trainer->settings))
        TH_TRY(open_validation(trainer, error));
    return has_data ? saving_check_settings(trainer, error) : TH_OK;
}

ThStatus trainer_open(Trainer *trainer, Host *host, Team *team, bool has_data, ThError *error) {
    TH_TRY(trainer_open_model(trainer, host, team, has_data, error));
    return trainer_open_rest(trainer, has_data, error);
}

ThStatus trainer_allocate(Trainer *trainer, int64_t arena_bytes, int64_t staging_bytes,
                          ThError *error) {
    TH_TRY(optimizer_allocate(&trainer->optimizer, error));
    TH_TRY(executor_reserve(&trainer->model.executor, arena_bytes, error));
    if (staging_bytes)
        TH_TRY(writer_reserve(&trainer->writer, staging_bytes, error));
    return averages_start(&trainer->averages, error);
}

void trainer_close(Trainer *trainer) {
    writer_free(&trainer->writer);
    loader_stop(&trainer->loader);
    for (int64_t i = 0; trainer->batches && i < trainer->settings.accumulate; i++)
        batch_clear(&trainer->batches[i]);
    memory_free(trainer->batches);
    source_close(&trainer->validation.source);
    running_close(&trainer->running);
    journal_close(&trainer->journal);
    averages_close(&trainer->averages);
    optimizer_close(&trainer->optimizer);
    model_close(&trainer->model);
    source_close(&trainer->source);
}
