#include "cli/command.h"
#include "model/session.h"
#include "model/weights.h"
#include "weights/locate.h"

typedef struct Prediction {
    TensorFile weights;
    Batch batch;
    Model model;
} Prediction;

static ThStatus open_weights(TensorFile *file, Host *host, const Arguments *arguments,
                             ThError *error) {
    const char *path = argument(arguments, "--weights"), *use = argument(arguments, "--use");
    const json_t *init = json_object_get(json_object_get(host->config.root, "train"), "init");
    if (!path && !config_text(&host->config, init))
        return th_refuse(error, "predict needs --weights FILE, or train.init in the config");
    TH_TRY(
        weights_open(file, path ? path : config_path(&host->config, init).text, use, NULL, error));
    return weights_read_facts(file, host, error);
}

static ThStatus predict(Prediction *p, Host *host, const Arguments *arguments, ThError *error) {
    const char *batch_path = argument(arguments, "--batch");
    SessionSetup setup = {batch_path ? &p->batch : NULL, arguments->inputs.items,
                          arguments->inputs.count, argument(arguments, "--output")};
    void *options;
    TH_TRY(folder_check_writable(setup.output, error));
    TH_TRY(open_weights(&p->weights, host, arguments, error));
    if (batch_path)
        TH_TRY(tensor_file_read_all(batch_path, &p->batch.handle, error));
    TH_TRY(model_open_like(&p->model, host, setup.batch, error));
    TH_TRY(session_read_options(&p->model, &options, error));
    TH_TRY(model_allocate(&p->model, false, error));
    TH_TRY(weights_load(&p->model.store, &p->weights, error));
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
        (const Flag[]){{"--weights", "PATH", "A weights file, or a run's folder; else train.init"},
                       {"--use", "NAME", "Of a folder: model, or an averager such as ema"},
                       {"--output", "DIR", "Where the results go", .required = true},
                       {"--batch", "FILE", "The inputs as tensors; gives prediction.safetensors"},
                       {0}},
    .uses_config = true,
    .run = run,
};
