/* A run's whole state, to and from a checkpoint. docs/checkpoints.md describes what is written. */
#include "lora/assembly.h"
#include "support/message.h"
#include "train/trainer.h"

#define MODEL_FILE "model.safetensors"
#define MEMORY_FILE "memory.safetensors"
#define OPTIMIZER_FILE "optimizer.safetensors"

/* ---- Saving ---- */

/* NULL without memory. */
static json_t *describe_optimizer(const Optimizer *optimizer) {
    const Store *model = &optimizer->model->store;
    json_t *counts = json_object();
    for (int64_t i = 0; counts && i < model->variables.count; i++) {
        const Variable *variable = model->variables.items[i];
        if (variable->gradient &&
            json_object_set_new(counts, variable->name, json_integer(variable->updates))) {
            json_decref(counts);
            return NULL;
        }
    }
    return json_pack("{s:I, s:o}", "updates", (json_int_t)optimizer->updates, "parameter_updates",
                     counts);
}

static json_t *make_manifest(Trainer *trainer) {
    const Position *at = &trainer->position;
    json_t *manifest = json_pack("{s:I, s:I, s:I, s:I, s:f, s:{s:I, s:f}}", "step",
                                 (json_int_t)trainer->progress.steps_done, "micro_batch",
                                 (json_int_t)at->micro_batch, "samples",
                                 (json_int_t)trainer->source.order.sample_count, "skipped_in_a_row",
                                 (json_int_t)at->skipped_in_a_row, "elapsed", at->elapsed, "best",
                                 "step", (json_int_t)at->best.step, "value", at->best.value);
    bool is_scaled = trainer->settings.precision == PRECISION_FP16;
    if ((is_scaled && json_object_set_new(manifest, "scaler",
                                          json_pack("{s:f, s:I}", "scale", at->loss_scale, "steps",
                                                    (json_int_t)at->steps_at_scale))) ||
        json_object_set_new(manifest, "optimizer", describe_optimizer(&trainer->optimizer)) ||
        json_object_set_new(manifest, "journal", journal_save(&trainer->journal)) ||
        json_object_set_new(manifest, "running", running_save(&trainer->running)) ||
        json_object_set(manifest, "facts", trainer->host->facts) ||
        json_object_set(manifest, "config", trainer->host->config.root)) {
        json_decref(manifest);
        return NULL;
    }
    return manifest;
}

static bool add_weights(Bundle *bundle, const char *name, const Store *model,
                        const Store *averages) {
    BundleFile *file = bundle_add_file(bundle, name, model->variables.count);
    if (file)
        file->count = weights_list(model, averages, true, file->tensors);
    return file != NULL;
}

static TensorToWrite exactly(const Variable *variable) {
    return (TensorToWrite){variable->name, {NULL, variable->dtype, variable->shape}, variable};
}

static bool add_state(Bundle *bundle, const char *name, const Store *state) {
    BundleFile *file = bundle_add_file(bundle, name, state->variables.count);
    for (; file && file->count < state->variables.count; file->count++)
        file->tensors[file->count] = exactly(state->variables.items[file->count]);
    return file != NULL;
}

/* Most models have none, and then no such file. */
static bool add_memory(Bundle *bundle, const Store *model) {
    BundleFile *file = NULL;
    for (int64_t i = 0; i < model->variables.count; i++) {
        if (!is_model_memory(model->variables.items[i]))
            continue;
        if (!file && !(file = bundle_add_file(bundle, MEMORY_FILE, model->variables.count)))
            return false;
        file->tensors[file->count++] = exactly(model->variables.items[i]);
    }
    return true;
}

ThStatus state_bundle(Trainer *trainer, Bundle *bundle, ThError *error) {
    const Averages *averages = &trainer->averages;
    const Store *model = &trainer->model.store;
    *bundle =
        (Bundle){&trainer->model.device, make_manifest(trainer), weights_metadata(&trainer->model)};
    bool is_whole = bundle->manifest && bundle->metadata &&
                    add_weights(bundle, MODEL_FILE, model, NULL) && add_memory(bundle, model) &&
                    add_state(bundle, OPTIMIZER_FILE, &trainer->optimizer.state);
    for (int64_t i = 0; is_whole && i < averages->averagers.count; i++)
        is_whole =
            add_weights(bundle, averages_file_name(averages, i).text, model, &averages->stores[i]);
    return is_whole ? TH_OK : th_fail(error, "out of memory while gathering a checkpoint");
}

/* ---- Loading ---- */

static ThStatus open_file(TensorFile *file, const Manifest *manifest, const char *name,
                          ThError *error) {
    return tensor_file_open(file, path_format("%s/%s", manifest->folder.text, name).text, error);
}

ThStatus state_load_weights(Trainer *trainer, const Manifest *manifest, ThError *error) {
    TensorFile file;
    ThStatus status = open_file(&file, manifest, MODEL_FILE, error);
    if (status == TH_OK)
        status = lora_is_on(&trainer->model.lora)
                     ? lora_load(&trainer->model, &file, error)
                     : weights_load(&trainer->model.store, &file, true, error);
    tensor_file_close(&file);
    return status;
}

/* A variable that the file lacks stays as it is. `dropped` counts the file's other tensors. */
static ThStatus load_store(const Store *store, const Manifest *manifest, const char *name,
                           int64_t *fresh, int64_t *dropped, ThError *error) {
    TensorFile file;
    ThStatus status = open_file(&file, manifest, name, error);
    *fresh = 0;
    for (int64_t i = 0; status == TH_OK && i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        const TensorEntry *entry = tensor_file_find(&file, variable->name);
        if (!entry)
            ++*fresh;
        else if (th_shape_equal(&entry->shape, &variable->shape))
            status = variable_load(store->device, variable, &file, entry, error);
        else
            status = th_refuse(error, "%s: %s is %s, but the present settings need %s",
                               file.input.path, variable->name, th_shape_text(&entry->shape).text,
                               th_shape_text(&variable->shape).text);
    }
    *dropped = file.entries.count - (store->variables.count - *fresh);
    tensor_file_close(&file);
    return status;
}

/* 0 if it is absent. Sets `is_odd` for one that no run reaches, and that counting on would wrap. */
static int64_t count_in(const json_t *object, const char *key, bool *is_odd) {
    json_int_t count = json_integer_value(json_object_get(object, key));
    *is_odd |= count < 0 || count > (json_int_t)1 << 53;
    return count;
}

static ThStatus load_optimizer(Optimizer *optimizer, const Manifest *manifest, ThError *error) {
    const json_t *saved = json_object_get(manifest->root, "optimizer");
    const Store *model = &optimizer->model->store;
    int64_t fresh, dropped;
    TH_TRY(load_store(&optimizer->state, manifest, OPTIMIZER_FILE, &fresh, &dropped, error));
    if (fresh || dropped)
        message(TH_WARNING,
                "of the optimizer's state, %lld tensors start afresh and %lld are no longer used",
                (long long)fresh, (long long)dropped);
    bool is_odd = false;
    optimizer->updates = count_in(saved, "updates", &is_odd);
    for (int64_t i = 0; i < model->variables.count; i++) {
        Variable *variable = model->variables.items[i];
        variable->updates =
            count_in(json_object_get(saved, "parameter_updates"), variable->name, &is_odd);
    }
    return is_odd ? th_refuse(error, "%s: the optimizer's counts are out of range",
                              manifest->folder.text)
                  : TH_OK;
}

static ThStatus load_position(Trainer *trainer, const Manifest *manifest, ThError *error) {
    Position *at = &trainer->position;
    const json_t *root = manifest->root, *best = json_object_get(root, "best");
    const json_t *scaler = json_object_get(root, "scaler");
    json_int_t samples = json_integer_value(json_object_get(root, "samples"));
    bool is_odd = false;
    *at = (Position){count_in(root, "micro_batch", &is_odd),
                     count_in(root, "skipped_in_a_row", &is_odd),
                     json_number_value(json_object_get(root, "elapsed")),
                     scaler ? json_number_value(json_object_get(scaler, "scale"))
                            : trainer->settings.loss_scale,
                     count_in(scaler, "steps", &is_odd),
                     {json_integer_value(json_object_get(best, "step")),
                      json_number_value(json_object_get(best, "value"))}};
    if (is_odd || at->micro_batch < manifest->step || !best)
        return th_refuse(error, "%s: the run's position cannot be read", manifest->folder.text);
    trainer->progress.steps_done = manifest->step;
    if (samples != trainer->source.order.sample_count)
        message(TH_WARNING,
                "the dataset had %lld samples and now has %lld, so their order starts anew",
                (long long)samples, (long long)trainer->source.order.sample_count);
    return TH_OK;
}

ThStatus state_load_rest(Trainer *trainer, const Manifest *manifest, ThError *error) {
    const Averages *averages = &trainer->averages;
    TH_TRY(load_position(trainer, manifest, error));
    running_load(&trainer->running, json_object_get(manifest->root, "running"));
    TH_TRY(load_optimizer(&trainer->optimizer, manifest, error));
    int64_t fresh, unchanging;
    if (manifest_lists(manifest, MEMORY_FILE))
        TH_TRY(
            load_store(&trainer->model.store, manifest, MEMORY_FILE, &fresh, &unchanging, error));
    for (int64_t i = 0; i < averages->averagers.count; i++) {
        Path name = averages_file_name(averages, i);
        if (manifest_lists(manifest, name.text))
            TH_TRY(
                load_store(&averages->stores[i], manifest, name.text, &fresh, &unchanging, error));
        else
            message(TH_WARNING,
                    "the checkpoint has no %s: that average starts from the present weights",
                    name.text);
    }
    return TH_OK;
}
