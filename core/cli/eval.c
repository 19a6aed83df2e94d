#include "cli/command.h"
#include "cli/examiner.h"
#include "support/message.h"

typedef struct Job {
    Team team;
    TensorFile weights;
    Examiner examiner;
    Evaluation result;
} Job;

static int set_number(json_t *object, const char *name, double value) {
    return json_object_set_new(object, name, isfinite(value) ? json_real(value) : json_null());
}

static ThStatus print_result(const Evaluation *result, ThError *error) {
    json_t *figures = json_object();
    int failed = set_number(figures, "loss", result->loss) |
                 json_object_set_new(figures, "samples", json_integer(result->samples));
    for (int64_t i = 0; i < evaluation_figure_count(result->model); i++) {
        double value;
        if (evaluation_figure(result, i, &value))
            failed |= set_number(figures, evaluation_figure_name(result->model, i), value);
    }
    ThStatus status = failed ? th_out_of_memory(error) : json_print(figures, error);
    json_decref(figures);
    if (status == TH_OK && !isfinite(result->loss))
        return th_fail(error, "the loss is not finite");
    return status;
}

static ThStatus write_report(const Evaluation *result, const char *folder, ThError *error) {
    Path path = path_format("%s/%s", folder, result->model->instance.plugin->model.report_name);
    TH_TRY(folder_make(folder, error));
    TH_TRY(file_write(path.text, result->report.items, result->report.count, error));
    message(TH_INFO, "wrote %s", path.text);
    return TH_OK;
}

static ThStatus evaluate_weights(Job *job, Host *host, const Arguments *arguments, ThError *error) {
    const char *output = argument(arguments, "--output");
    TH_TRY(settings_join_team(host, &job->team, error));
    if (output && job->team.rank == 0)
        TH_TRY(folder_check_writable(output, error));
    TH_TRY(command_open_weights(&job->weights, host, arguments, error));
    TH_TRY(examiner_open(&job->examiner, host, &job->team, error));
    const Plugin *plugin = job->examiner.model.instance.plugin;
    if (output && !plugin->model.report_name)
        return th_refuse(error, "the model %s writes no report; leave out --output", plugin->name);
    TH_TRY(examiner_run(&job->examiner, &job->weights, output != NULL, &job->result, error));
    if (job->team.rank != 0)
        return TH_OK;
    if (output)
        TH_TRY(write_report(&job->result, output, error));
    return print_result(&job->result, error);
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    Job job = {0};
    ThStatus status = evaluate_weights(&job, host, arguments, error);
    evaluation_free(&job.result);
    examiner_close(&job.examiner);
    tensor_file_close(&job.weights);
    return team_leave(&job.team, status, error);
}

const Command eval_command = {
    .name = "eval",
    .summary = "Passes once over the validation data, and prints the figures as JSON",
    .example = "eval --config run.json --weights runs/shapes --use ema",
    .flags = (const Flag[]){WEIGHTS_FLAGS,
                            {"--output", "DIR",
                             "Where the model's report on each sample goes, if it has one"},
                            {0}},
    .uses_config = true,
    .uses_ranks = true,
    .run = run,
};
