#include "cli/command.h"
#include "cli/plan_frozen.h"
#include "support/message.h"
#include "train/budget.h"

/* Whether a dataset is named, and every path that it requires is there. */
static ThStatus find_data(Host *host, bool *has_data, ThError *error) {
    const json_t *section = json_object_get(host->config.root, "dataset");
    const char *name = json_string_value(json_object_get(section, "plugin"));
    const Plugin *plugin;
    if (!(*has_data = name != NULL))
        return TH_OK;
    TH_TRY(th_within("dataset",
                     registry_find(&host->registry, TH_KIND_DATASET, name, &plugin, error), error));
    for (int64_t i = 0; i < plugin->options.count; i++) {
        ThOption option = option_at(&plugin->options, i);
        bool is_path = option.type == TH_OPTION_PATH || option.type == TH_OPTION_PATHS;
        const json_t *path =
            option.required && is_path ? json_object_get(section, option.name) : json_true();
        if (json_is_array(path))
            path = json_array_get(path, 0);
        if (!path || json_is_null(path))
            *has_data = false;
        else if (config_text(&host->config, path) &&
                 !(*has_data = path_exists(config_path(&host->config, path).text)))
            message(TH_WARNING, "dataset.%s: there is no %s", option.name,
                    config_path(&host->config, path).text);
        if (!*has_data)
            break;
    }
    return TH_OK;
}

/* Of one rank, in one step. */
typedef struct Work {
    double operations, traffic;
} Work;

static void print_text(const Trainer *trainer, const Budget *budget, Work work) {
    const Model *model = &trainer->model;
    printf("model            %s, on %s%s\n", model->instance.plugin->name, model->device.name,
           model->device.why_chosen);
    printf("parameters       %lld, of which %lld train\n",
           (long long)model_parameter_count(model, false),
           (long long)model_parameter_count(model, true));
    for (int64_t i = 0; i < trainer->batches->fields.count; i++) {
        const Field *field = &trainer->batches->fields.items[i];
        printf("%-16s %s %s %s\n", i ? "" : "micro-batch", field->name,
               th_dtype_name(field->array.dtype), th_shape_text(&field->array.shape).text);
    }
    if (trainer->source.order.sample_count)
        printf("steps            %lld, at %lld an epoch of %lld samples\n",
               (long long)trainer->progress.total_steps,
               (long long)trainer->progress.steps_per_epoch,
               (long long)trainer->source.order.sample_count);
    printf("checkpoint       %s\n", format_bytes(budget->checkpoint_bytes).text);
    if (trainer->team->size > 1) {
        printf("ranks            %s\n", sharding_describe(&model->sharding).text);
        printf("on each rank:\nsent per step    %s\n", format_bytes((int64_t)work.traffic).text);
    }
    printf("work per step    about %.3g GFLOP\n", work.operations / 1e9);
    printf("recomputed       %lld of %lld blocks\n", (long long)model->recomputed_blocks,
           (long long)model->block_count);
    printf("peak memory      %s", format_bytes(budget->peak).text);
    if (budget->host_peak)
        printf(" on the device, and %s beside it", format_bytes(budget->host_peak).text);
    putchar('\n');
    for (int64_t part = 0; part < PARTS; part++)
        if (budget->bytes[part])
            printf("  %-16s %9s\n", part_names[part], format_bytes(budget->bytes[part]).text);
}

static ThStatus print_json(const Trainer *trainer, const Budget *budget, Work work,
                           ThError *error) {
    const Model *model = &trainer->model;
    json_t *report = json_pack(
        "{s:I, s:I, s:f, s:I, s:I, s:I, s:I, s:b, s:I, s:f, s:I, s:{}}", "parameters",
        (json_int_t)model_parameter_count(model, false), "trained_parameters",
        (json_int_t)model_parameter_count(model, true), "flops_per_step", work.operations, "blocks",
        (json_int_t)model->block_count, "recomputed_blocks", (json_int_t)model->recomputed_blocks,
        "checkpoint_bytes", (json_int_t)budget->checkpoint_bytes, "peak_bytes",
        (json_int_t)budget->peak, "fits", !budget->shortfall.message[0], "ranks",
        (json_int_t)trainer->team->size, "sent_bytes_per_step", work.traffic, "host_bytes",
        (json_int_t)budget->host_peak, "bytes");
    int failed = 0;
    for (int64_t part = 0; part < PARTS; part++)
        failed |= json_object_set_new(json_object_get(report, "bytes"), part_names[part],
                                      json_integer(budget->bytes[part]));
    ThStatus status = failed ? th_out_of_memory(error) : json_print(report, error);
    json_decref(report);
    return status;
}

static ThStatus report(Trainer *trainer, bool has_data, bool as_json, ThError *error) {
    Budget budget;
    PassCost first;
    TH_TRY(budget_make(&budget, trainer, error));
    /* A real batch shows the usual work; made-up ones can only show the most. */
    TH_TRY(model_plan_pass(&trainer->model, trainer->batches,
                           (ThPass){.training = true, .declaring = !has_data}, &first, error));
    double passes = (double)trainer->settings.accumulate;
    Work work = {passes * first.operations, passes * first.traffic + first.last_traffic +
                                                sharding_weight_traffic(&trainer->model.sharding)};
    if (as_json)
        TH_TRY(print_json(trainer, &budget, work, error));
    else
        print_text(trainer, &budget, work);
    if (budget.shortfall.message[0] && trainer->settings.memory_limit)
        return th_refuse(error, "%s", budget.shortfall.message);
    if (budget.shortfall.message[0]) /* the plan may be for another machine */
        message(TH_WARNING, "%s", budget.shortfall.message);
    return TH_OK;
}

static ThStatus plan_training(Trainer *trainer, bool has_data, bool as_json, ThError *error) {
    TH_TRY(trainer_open_rest(trainer, has_data, error));
    if (!has_data)
        message(TH_INFO, "no data is at hand: planning with the shapes that the config declares");
    if (trainer->settings.init && !path_exists(trainer->settings.init))
        message(TH_WARNING, "%s: there is no %s", trainer->settings.init_option,
                trainer->settings.init);
    return report(trainer, has_data, as_json, error);
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    bool has_data;
    Team team = TEAM_OF_ONE; /* rank 0 of a job that is never started */
    TH_TRY(argument_number(arguments, "--ranks", 1, 1 << 20, &team.size, error));
    host->services.rank_count = team.size;
    const char *batch = argument(arguments, "--batch");
    if (batch) /* as in `predict`, it stands in the dataset's place */
        json_object_del(host->config.root, "dataset");
    TH_TRY(find_data(host, &has_data, error));
    Trainer trainer;
    bool as_json = argument(arguments, "--json") != NULL;
    ThStatus status = trainer_open_model(&trainer, host, &team, has_data, error);
    if (status == TH_OK && !model_has_loss(&trainer.model))
        status = plan_frozen(&trainer, batch, as_json, error);
    else if (status == TH_OK)
        status = batch ? th_refuse(error, "--batch is for a model without a loss; this one is "
                                          "planned on its dataset, so leave it out")
                       : plan_training(&trainer, has_data, as_json, error);
    trainer_close(&trainer);
    return status;
}

const Command plan_command = {
    .name = "plan",
    .summary = "Checks a run and prints its size, work and peak memory, without taking that memory",
    .example = "plan --config examples/dit.json --set train.batch_size=64",
    .flags =
        (const Flag[]){
            {"--json", NULL, "Prints one JSON object"},
            {"--ranks", "N", "Plans one of so many processes, each on a machine of its own"},
            {"--batch", "FILE", "For a model without a loss: plans `predict` on these inputs"},
            {0}},
    .uses_config = true,
    .loads_no_weights = true,
    .run = run,
};
