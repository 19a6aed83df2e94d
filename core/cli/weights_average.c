#include <math.h>
#include <stdlib.h>

#include "cli/best_average.h"
#include "cli/weights.h"
#include "weights/average.h"
#include "weights/locate.h"

#define MOST_STEP ((int64_t)1 << 53)

typedef struct Job {
    const Arguments *arguments;
    bool is_interval;
    const char *best;
    Snapshots snapshots;
} Job;

/* Reads "a,b,...", a number for each snapshot. Leaves `*numbers` NULL if the flag was not given. */
static ThStatus read_numbers(Job *job, const char *flag, double **numbers, ThError *error) {
    const char *text = argument(job->arguments, flag);
    int64_t wanted = job->snapshots.list.count, count = 0;
    *numbers = NULL;
    if (!text)
        return TH_OK;
    if (!(*numbers = POOL_NEW(&job->snapshots.pool, double, wanted)))
        return th_out_of_memory(error);
    for (const char *at = text; at; count++) {
        char *end;
        double number = strtod(at, &end);
        if (end == at || !isfinite(number) || (*end && *end != ','))
            return th_refuse(error, "%s takes numbers with commas between, not \"%s\"", flag, text);
        if (count < wanted)
            (*numbers)[count] = number;
        at = *end ? end + 1 : NULL;
    }
    if (count != wanted)
        return th_refuse(error, "%s needs a number for each of %lld checkpoints, but has %lld",
                         flag, (long long)wanted, (long long)count);
    return TH_OK;
}

static ThStatus apply_given_steps(Job *job, ThError *error) {
    double *steps;
    TH_TRY(read_numbers(job, "--steps", &steps, error));
    for (int64_t i = 0; steps && i < job->snapshots.list.count; i++) {
        if (steps[i] < 0 || steps[i] > (double)MOST_STEP || steps[i] != floor(steps[i]))
            return th_refuse(error, "--steps takes whole numbers from 0, not %g", steps[i]);
        job->snapshots.list.items[i].step = (int64_t)steps[i];
    }
    return TH_OK;
}

static ThStatus choose_snapshots(Job *job, ThError *error) {
    const Arguments *arguments = job->arguments;
    SnapshotChoice choice = {.to = INT64_MAX};
    TH_TRY(argument_number(arguments, "--last", 1, INT32_MAX, &choice.last, error));
    TH_TRY(argument_number(arguments, "--from", 0, MOST_STEP, &choice.from, error));
    TH_TRY(argument_number(arguments, "--to", 0, MOST_STEP, &choice.to, error));
    for (int64_t i = 0; i < arguments->inputs.count; i++)
        TH_TRY(snapshots_add(&job->snapshots, arguments->inputs.items[i], job->is_interval, error));
    TH_TRY(apply_given_steps(job, error));
    if (job->is_interval && choice.last)
        choice.last++; /* N stretches of training have N + 1 ends */
    bool keeps_all_as_given = !job->is_interval && !job->best && !choice.last &&
                              !argument(arguments, "--from") && !argument(arguments, "--to");
    return keeps_all_as_given ? TH_OK : snapshots_choose(&job->snapshots, choice, error);
}

static ThStatus check_usage(const Job *job, ThError *error) {
    const char *use = argument(job->arguments, "--use");
    if (!job->arguments->inputs.count)
        return th_refuse(error, "weights average needs a run's folder, checkpoints or files");
    if (job->is_interval && argument(job->arguments, "--coefficients"))
        return th_refuse(error, "--interval has its own coefficients; leave out --coefficients");
    if (job->is_interval && use && strcmp(use, RUNNING_MEAN) != 0)
        return th_refuse(error, "--interval reads running means; leave out --use %s", use);
    if (!job->is_interval && argument(job->arguments, "--every"))
        return th_refuse(error, "--every has a meaning only with --interval");
    if (job->best && argument(job->arguments, "--coefficients"))
        return th_refuse(error, "--best tries plain means; leave out --coefficients");
    if (job->best && !argument(job->arguments, "--config") && !argument(job->arguments, "--set"))
        return th_refuse(error, "--best needs a model and validation data; give --config, such as "
                                "the config.json in the run's folder");
    const char *const of_best[] = {"--highest", "--config", "--set", "--plugin"};
    for (int64_t i = 0; !job->best && i < TH_COUNT(of_best); i++)
        if (argument(job->arguments, of_best[i]))
            return th_refuse(error, "%s has a meaning only with --best", of_best[i]);
    return TH_OK;
}

static ThStatus average(Job *job, Host *host, ThError *error) {
    const Arguments *arguments = job->arguments;
    Averaging averaging = {&job->snapshots, argument(arguments, "--use"),
                           argument(arguments, "--key")};
    int64_t period = 0;
    double *coefficients;
    TH_TRY(check_usage(job, error));
    TH_TRY(argument_number(arguments, "--every", 1, MOST_STEP, &period, error));
    TH_TRY(destination_read(&averaging.to, argument(arguments, "--out"), arguments, error));
    TH_TRY(choose_snapshots(job, error));
    TH_TRY(read_numbers(job, "--coefficients", &coefficients, error));
    if (job->best) {
        Contest contest = {job->best, argument(arguments, "--highest"), job->is_interval, period};
        TH_TRY(keep_best_average(&job->snapshots, averaging, contest, host, error));
    }
    TH_TRY(job->is_interval ? average_interval(&averaging, period, error)
                            : average_snapshots(&averaging, coefficients, error));
    puts(averaging.to.path);
    return TH_OK;
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    Job job = {arguments, .is_interval = argument(arguments, "--interval"),
               .best = argument(arguments, "--best")};
    ThStatus status = average(&job, host, error);
    snapshots_free(&job.snapshots);
    return status;
}

const Command weights_average_command = {
    .name = "weights average",
    .summary = "Writes the mean of checkpoints, a weighted sum, or the mean over an interval",
    .inputs = "INPUT...",
    .example = "weights average runs/demo --last 3 --out mean.safetensors",
    .flags =
        (const Flag[]){
            {"--out", "FILE", "The result, .safetensors or .pt", .required = true},
            {"--last", "N", "Only the newest N; with --interval, the newest N + 1"},
            {"--from", "STEP", "Only those of this step or later"},
            {"--to", "STEP", "Only those of this step or earlier"},
            {"--interval", NULL, "The mean between the outer two, from their running means"},
            {"--best", "FIGURE",
             "Tries each start on the validation data; keeps the lowest FIGURE"},
            {"--highest", NULL, "With --best: keeps the highest instead"},
            {"--coefficients", "A,B", "A weighted sum, with a factor for each checkpoint"},
            {"--steps", "A,B", "The step of each input, for files that do not record it"},
            {"--every", "N", "The running mean's period, for files that do not record it"},
            USE_FLAG,
            KEY_FLAG,
            DTYPE_FLAG,
            OVERWRITE_FLAG,
            {0}},
    .uses_config = true,
    .run = run,
};
