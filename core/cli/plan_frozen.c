#include "cli/plan_frozen.h"

#include "cli/command.h"
#include "model/session.h"
#include "support/message.h"
#include "train/budget.h"

/* The activations and the peak are 0 without a batch. */
typedef struct Sizes {
    int64_t parameters, weights, activations, peak;
} Sizes;

static ThStatus rehearse(Trainer *trainer, const char *batch_path, Sizes *sizes, ThError *error) {
    Rehearsal most = {0};
    Batch batch = batch_new();
    ThStatus status = tensor_file_read_all(batch_path, &batch.handle, error);
    if (status == TH_OK)
        status = session_predict(&trainer->model, trainer->predict_options,
                                 (SessionSetup){&batch, .rehearsal = &most}, error);
    batch_clear(&batch);
    sizes->activations = most.arena_bytes + most.result_bytes;
    sizes->peak = sizes->weights + sizes->activations;
    return status;
}

static void print_text(const Model *model, Sizes sizes) {
    printf("model            %s, which has no loss to train on\n", model->instance.plugin->name);
    printf("parameters       %lld\n", (long long)sizes.parameters);
    printf("weights          %s\n", format_bytes(sizes.weights).text);
    if (!sizes.peak)
        return;
    printf("activations      %s\n", format_bytes(sizes.activations).text);
    printf("peak memory      %s on %s, without the inputs and results on the host\n",
           format_bytes(sizes.peak).text, model->device.name);
}

static ThStatus print_json(const Model *model, Sizes sizes, ThError *error) {
    json_t *report = json_pack(
        "{s:I, s:i, s:I, s:o*, s:{s:I, s:o*}}", "parameters", (json_int_t)sizes.parameters,
        "trained_parameters", 0, "blocks", (json_int_t)model->block_count, "peak_bytes",
        sizes.peak ? json_integer(sizes.peak) : NULL, "bytes", part_names[PART_WEIGHTS],
        (json_int_t)sizes.weights, part_names[PART_ACTIVATIONS],
        sizes.peak ? json_integer(sizes.activations) : NULL);
    ThStatus status = report ? json_print(report, error) : th_out_of_memory(error);
    json_decref(report);
    return status;
}

ThStatus plan_frozen(Trainer *trainer, const char *batch_path, bool as_json, ThError *error) {
    const Model *model = &trainer->model;
    Sizes sizes = {model_parameter_count(model, false), store_bytes(&model->store)};
    if (batch_path)
        TH_TRY(rehearse(trainer, batch_path, &sizes, error));
    if (as_json)
        TH_TRY(print_json(model, sizes, error));
    else
        print_text(model, sizes);
    int64_t limit = trainer->settings.memory_limit_bytes;
    if (limit && sizes.peak > limit)
        return th_refuse(error,
                         "predicting on %s takes %s, but train.memory_limit is %s; give smaller "
                         "inputs, or see the model's options in \"predict\"",
                         batch_path, format_bytes(sizes.peak).text, format_bytes(limit).text);
    return TH_OK;
}
