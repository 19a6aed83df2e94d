#include "cli/command.h"
#include "formats/convert.h"
#include "formats/safetensors.h"
#include "model/comparison.h"
#include "model/passes.h"
#include "model/weights.h"
#include "train/settings.h"
#include "weights/locate.h"

typedef struct GradientJob {
    Team team;
    Model model;
    Batch batch, expected, results;
    Store activations;
} GradientJob;

/* A module that runs several times is known by its first output. */
static ThStatus keep_activations(void *context, Graph *graph, ThError *error) {
    Store *store = context;
    for (int64_t i = 0; i < graph->traces.count; i++) {
        ThNamedTensor trace = graph->traces.items[i];
        if (!graph_keep_first(store, path_format("out.%s", trace.name).text, trace.tensor))
            return th_out_of_memory(error);
    }
    return store_allocate(store, error);
}

static ThStatus add_number(Batch *results, const char *name, double value, ThError *error) {
    float *data = th_batch_add(&results->handle, name, TH_F32, TH_SHAPE(1), error);
    if (data)
        *data = (float)value;
    return data ? TH_OK : TH_FAILED;
}

/* Each rank puts its part among zeros, and the sum is the whole. */
static ThStatus read_split(const Sharding *sharding, const Variable *variable, float *to,
                           ThError *error) {
    int64_t count = variable_count(variable);
    double *whole = NEW(double, count);
    ThStatus status = whole ? TH_OK : th_out_of_memory(error);
    if (whole && sharding_is_first_replica(sharding))
        status = variable_read(sharding->store.device, variable, TH_F64,
                               whole + variable->own.first, error);
    if (status == TH_OK)
        status = team_combine(sharding->team, TH_COMBINE_SUM, whole, count, error);
    if (status == TH_OK)
        elements_convert(to, TH_F32, whole, TH_F64, count);
    memory_free(whole);
    return status;
}

/* A variable that the pass did not write, as the gradient of an unused parameter, gives zeros. */
static ThStatus add_variables(GradientJob *job, const Store *store, ThError *error) {
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        void *data =
            th_batch_add(&job->results.handle, variable->name, TH_F32, variable->shape, error);
        if (!data)
            return TH_FAILED;
        if (variable->holding != HOLDS_ALL)
            TH_TRY(read_split(&job->model.sharding, variable, data, error));
        else if (variable->is_written)
            TH_TRY(variable_read(store->device, variable, TH_F32, data, error));
    }
    return TH_OK;
}

static ThStatus collect_results(GradientJob *job, ThError *error) {
    Meters *meters = &job->model.meters;
    TH_TRY(meters_read_shared(meters, error));
    TH_TRY(add_number(&job->results, "loss", meters->loss, error));
    for (int64_t i = 0; i < meters->list.count; i++) {
        const Meter *meter = &meters->list.items[i];
        if (meter_is_named(meter) && meter->count > 0)
            TH_TRY(add_number(&job->results, path_format("metric.%s", meter->name).text,
                              meter->value, error));
    }
    TH_TRY(add_variables(job, &job->model.gradients, error));
    return add_variables(job, &job->activations, error);
}

/* Adapters take the place of lora.init, and any other weights that of train.init. */
static ThStatus start_from(const char *weights, Host *host, TrainSettings *settings,
                           ThError *error) {
    TensorFile file = {0};
    ThStatus status = weights_open(&file, weights, NULL, settings->init_key, error);
    if (status == TH_OK)
        status = weights_read_facts(&file, host, error);
    if (lora_is_on(&settings->lora) && has_adapters(&file)) {
        settings->lora.init = weights;
    } else {
        settings->init = settings->lora.base = weights;
        settings->init_option = "--weights";
    }
    tensor_file_close(&file);
    return th_within("--weights", status, error);
}

static ThStatus compute(GradientJob *job, Host *host, const Arguments *arguments, ThError *error) {
    const char *batch = argument(arguments, "--batch"), *expect = argument(arguments, "--expect");
    const char *out = argument(arguments, "--out"), *weights = argument(arguments, "--weights");
    Model *model = &job->model;
    TrainSettings settings;
    PassCost cost;
    TH_TRY(settings_join_team(host, &job->team, error));
    TH_TRY(settings_read(host, &settings, error));
    if (weights)
        TH_TRY(start_from(weights, host, &settings, error));
    TH_TRY(out_spares_input(out, batch, error));
    TH_TRY(out_spares_input(out, expect, error));
    TH_TRY(out_spares_input(out, settings.init, error));
    if (out)
        TH_TRY(folder_check_writable(path_folder(out).text, error));
    TH_TRY(tensor_file_read_all(batch, &job->batch.handle, error));
    if (expect)
        TH_TRY(tensor_file_read_all(expect, &job->expected.handle, error));
    TH_TRY(model_open(model, host, settings_model_setup(&settings, &job->team), &job->batch, batch,
                      error));
    TH_TRY(model_declare_gradients(model, error));
    TH_TRY(sharding_connect(&model->sharding, error));
    model->recomputed_blocks = settings.recompute == RECOMPUTE_ALL ? model->block_count : 0;
    model->remakes_cheap_results = settings.recompute != RECOMPUTE_OFF;
    TH_TRY(model_plan_pass(model, &job->batch, (ThPass){.training = true, .declaring = true}, &cost,
                           error));
    TH_TRY(settings_initialise(&settings, model, error));

    job->activations = store_new(&model->device);
    TH_TRY(model_run(model,
                     &(Passes){job->team.rank == 0 ? &job->batch : NULL,
                               1,
                               {.training = true},
                               .with_gradients = true,
                               .inspect = keep_activations,
                               .context = &job->activations},
                     error));
    TH_TRY(collect_results(job, error));
    if (job->team.rank > 0)
        return TH_OK;
    if (out) {
        TH_TRY(folder_make(path_folder(out).text, error));
        TH_TRY(safetensors_write_batch(out, &job->results.handle, error));
    }
    printf("loss %.9g\n", model->meters.loss);
    return expect ? compare_results(&job->results, &job->expected, error) : TH_OK;
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    GradientJob job = {.batch = batch_new(), .expected = batch_new(), .results = batch_new()};
    ThStatus status = compute(&job, host, arguments, error);
    store_free(&job.activations);
    model_close(&job.model);
    batch_clear(&job.batch);
    batch_clear(&job.expected);
    batch_clear(&job.results);
    return team_leave(&job.team, status, error);
}

const Command grad_command = {
    .name = "grad",
    .summary = "Runs one forward and backward pass, to compare with another program's",
    .example = "grad --config run.json --batch batch.safetensors --out ours.safetensors --expect "
               "theirs.safetensors",
    .flags =
        (const Flag[]){
            {"--batch", "FILE", "The model's inputs, and any draws as random.<name>",
             .required = true},
            {"--out", "FILE", "Where to write loss, grad.*, metric.* and out.*"},
            {"--expect", "FILE", "Results to compare with; exit status 1 if they differ"},
            {"--weights", "PATH",
             "Weights in place of train.init, or adapters in place of lora.init"},
            {0}},
    .uses_config = true,
    .uses_ranks = true,
    .run = run,
};
