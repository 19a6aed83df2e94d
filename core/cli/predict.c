#include "cli/command.h"
#include "model/session.h"
#include "model/weights.h"
#include "train/settings.h"

typedef struct Prediction {
    TensorFile weights;
    Batch batch;
    Model model;
} Prediction;

static ThStatus predict(Prediction *p, Host *host, const Arguments *arguments, ThError *error) {
    const char *batch_path = argument(arguments, "--batch");
    SessionSetup setup = {batch_path ? &p->batch : NULL, arguments->inputs.items,
                          arguments->inputs.count, argument(arguments, "--output")};
    void *options;
    TH_TRY(folder_check_writable(setup.output, error));
    TH_TRY(command_open_weights(&p->weights, host, arguments, error));
    if (batch_path)
        TH_TRY(tensor_file_read_all(batch_path, &p->batch.handle, error));
    TrainSettings settings;
    TH_TRY(settings_read(host, &settings, error));
    TH_TRY(model_open_like(&p->model, host, settings_model_setup(&settings, NULL), setup.batch,
                           error));
    TH_TRY(session_read_options(&p->model, &options, error));
    TH_TRY(model_allocate(&p->model, false, error));
    TH_TRY(weights_import(&p->model, &p->weights, FIT_WHOLE, error));
    return session_predict(&p->model, options, setup, error);
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    Prediction prediction = {.batch = batch_new()};
    ThStatus status = predict(&prediction, host, arguments, error);
    model_close(&prediction.model);
    batch_clear(&prediction.batch);
    tensor_file_close(&prediction.weights);
    return status;
}

const Command predict_command = {
    .name = "predict",
    .summary = "Puts a trained model to its use, such as making clips from prompts",
    .inputs = "[INPUT...]",
    .example = "predict --config run.json --weights runs/shapes --output clips \"a red circle "
               "moving left\"",
    .flags =
        (const Flag[]){WEIGHTS_FLAGS,
                       {"--output", "DIR", "Where the results go", .required = true},
                       {"--batch", "FILE", "The inputs as tensors; gives prediction.safetensors"},
                       {0}},
    .uses_config = true,
    .run = run,
};
