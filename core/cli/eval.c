#include "cli/command.h"
#include "model/weights.h"
#include "support/message.h"
#include "train/validation.h"

typedef struct Job {
    Team team;
    TrainSettings settings;
    TensorFile weights;
    Source source;
    Batch first;
    Model model;
    Evaluation result;
} Job;

static int set_number(json_t *object, const char *name, double value) {
    return json_object_set_new(object, name, isfinite(value) ? json_real(value) : json_null());
}

static ThStatus print_result(const Job *job, ThError *error) {
    const Meters *meters = &job->model.meters;
    json_t *figures = json_object();
    int failed = set_number(figures, "loss", job->result.loss) |
                 json_object_set_new(figures, "samples", json_integer(job->result.samples));
    for (int64_t i = 0; i < meters->list.count; i++) {
        Score score = job->result.scores[i];
        if (meter_is_named(&meters->list.items[i]) && score.count > 0)
            failed |= set_number(figures, meters->list.items[i].name, score.sum / score.count);
    }
    ThStatus status = failed ? th_out_of_memory(error) : json_print(figures, error);
    json_decref(figures);
    if (status == TH_OK && !isfinite(job->result.loss))
        return th_fail(error, "the loss is not finite");
    return status;
}

static ThStatus evaluate_weights(Job *job, Host *host, const Arguments *arguments, ThError *error) {
    TH_TRY(settings_join_team(host, &job->team, error));
    TH_TRY(settings_read(host, &job->settings, error));
    TH_TRY(command_open_weights(&job->weights, host, arguments, error));
    TH_TRY(validation_open_source(host, &job->settings, &job->source, error));
    TH_TRY(source_read(&job->source, 0, &job->first, error));
    TH_TRY(model_open(&job->model, host, settings_model_setup(&job->settings, &job->team),
                      &job->first, "the validation data", error));
    TH_TRY(sharding_lay_out(&job->model.sharding, &job->model.store, error));
    TH_TRY(sharding_connect(&job->model.sharding, error));
    TH_TRY(model_allocate(&job->model, false, error));
    TH_TRY(weights_import(&job->model, &job->weights, FIT_WHOLE, error));
    if (!has_validation(&job->settings))
        message(TH_INFO, "the config names no validation data: evaluating on \"dataset\"");
    TH_TRY(evaluate(&job->result, &job->model, &job->source,
                    validation_reading(&job->settings, &job->source), 0, error));
    return job->team.rank == 0 ? print_result(job, error) : TH_OK;
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    Job job = {.first = batch_new()};
    ThStatus status = evaluate_weights(&job, host, arguments, error);
    evaluation_free(&job.result);
    model_close(&job.model);
    batch_clear(&job.first);
    source_close(&job.source);
    tensor_file_close(&job.weights);
    return team_leave(&job.team, status, error);
}

const Command eval_command = {
    .name = "eval",
    .summary = "Passes once over the validation data, and prints the figures as JSON",
    .example = "eval --config run.json --weights runs/shapes --use ema",
    .flags = (const Flag[]){WEIGHTS_FLAGS, {0}},
    .uses_config = true,
    .uses_ranks = true,
    .run = run,
};
