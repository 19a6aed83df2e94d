#include "train/validation.h"

#include "model/inputs.h"
#include "support/message.h"

/* Another plugin's options are no changes to the training ones. NULL without memory. */
static json_t *merge(json_t *training, json_t *changes) {
    const json_t *plugin = json_object_get(changes, "plugin");
    bool is_other = plugin && !json_equal(plugin, json_object_get(training, "plugin"));
    json_t *merged = is_other ? json_object() : json_copy(training);
    if (changes && json_object_update(merged, changes) != 0) {
        json_decref(merged);
        return NULL;
    }
    return merged;
}

/* So that config.json has their paths in absolute form. */
static bool keep_as_read(json_t *changes, const json_t *read) {
    for (void *at = json_object_iter(changes); at; at = json_object_iter_next(changes, at))
        if (json_object_iter_set(changes, at, json_object_get(read, json_object_iter_key(at))) != 0)
            return false;
    return true;
}

ThStatus validation_open_source(Host *host, const TrainSettings *settings, Source *source,
                                ThError *error) {
    const ValidationSettings *validation = &settings->validation;
    json_t *training,
        *changes = json_object_get(json_object_get(host->config.root, "validation"), "dataset");
    *source = (Source){0};
    TH_TRY(config_section(&host->config, "dataset", &training, error));
    SourceSettings wanted = {.order = {.seed = host->services.seed,
                                       .batch_size = validation->batch_size == TH_UNSET_INT
                                                         ? settings->batch_size
                                                         : validation->batch_size,
                                       .group = 1,
                                       .last_batch = LAST_BATCH_KEEP,
                                       .held_share = validation->fraction,
                                       .takes_held = true,
                                       .duration_buckets = settings->duration_buckets}};
    if (validation->batch_size == TH_UNSET_INT)
        wanted.order.max_duration = settings->max_duration;
    Section section = {&host->config, merge(training, validation->has_dataset ? changes : NULL),
                       validation->has_dataset ? "validation.dataset" : "dataset"};
    json_t *facts = json_copy(host->facts);
    ThStatus status = section.json && facts ? source_open(source, host, section, wanted, error)
                                            : th_out_of_memory(error);

    if (status == TH_OK && (json_object_update(host->facts, facts) != 0 ||
                            (validation->has_dataset && !keep_as_read(changes, section.json))))
        status = th_out_of_memory(error);
    json_decref(facts);
    json_decref(section.json);
    return status;
}

LoaderSettings validation_reading(const TrainSettings *settings, const Source *source) {
    int64_t most = settings->validation.max_batches, count = source->order.batch_count;
    return settings_loader(settings, 0, most == TH_UNSET_INT ? count : th_min_int(most, count));
}

/* The model's own weights are number -1. */
static int64_t weights_end(const Validation *validation) {
    return validation->settings->validation.averages ? validation->averages->averagers.count : 0;
}

static Path column_name(const Validation *validation, int64_t weights, const char *figure) {
    if (weights < 0)
        return path_format("val_%s", figure);
    return path_format("val_%s_%s", validation->averages->averagers.items[weights].plugin->name,
                       figure);
}

static ThStatus add_columns(const Validation *validation, ThError *error) {
    const Model *model = validation->averages->model;
    for (int64_t weights = -1; weights < weights_end(validation); weights++) {
        TH_TRY(journal_add_column(validation->journal,
                                  column_name(validation, weights, "loss").text, error));
        for (int64_t i = 0; i < evaluation_figure_count(model); i++) {
            const char *name = evaluation_figure_name(model, i);
            if (name)
                TH_TRY(journal_add_column(validation->journal,
                                          column_name(validation, weights, name).text, error));
        }
    }
    return TH_OK;
}

ThStatus validation_open(Validation *validation, int64_t *arena_bytes, ThError *error) {
    Model *model = validation->averages->model;
    TH_TRY(validation_open_source(model->host, validation->settings, &validation->source, error));
    validation->source.settings.most_bad_share = validation->settings->max_bad_share;
    ThStatus status = TH_OK;
    for (int64_t i = 0; status == TH_OK && i < validation->source.order.buckets.count; i++) {
        Batch largest = batch_new();
        PassCost cost = {0};
        status = source_read_largest(&validation->source, i, &largest, error);
        if (status == TH_OK && largest.fields.count > 0)
            status = inputs_check(&model->instance, &largest, "the dataset", error);
        if (status == TH_OK && largest.fields.count > 0)
            status = model_plan_pass(model, &largest, (ThPass){.declaring = true}, &cost, error);
        batch_clear(&largest);
        *arena_bytes = th_max_int(*arena_bytes, cost.arena_bytes);
    }
    return status == TH_OK ? add_columns(validation, error)
                           : th_within("validation", status, error);
}

bool validation_is_due(const TrainSettings *settings, const ThProgress *progress) {
    int64_t every = settings->validation.every == TH_UNSET_INT ? progress->steps_per_epoch
                                                               : settings->validation.every;
    return has_validation(settings) &&
           (progress->steps_done % every == 0 || progress->steps_done == progress->total_steps);
}

static void set_figure(const Validation *validation, int64_t weights, const char *figure,
                       double value) {
    journal_set(validation->journal,
                journal_column(validation->journal, column_name(validation, weights, figure).text),
                value);
}

/* Figures of a few leftovers would pass for those of the whole. */
static ThStatus check_left_out(Validation *validation, int64_t batches, int64_t samples,
                               ThError *error) {
    const Source *source = &validation->source;
    if (source->dataset.plugin->dataset.whole_batches)
        return TH_OK;
    long long total = 0;
    for (int64_t i = 0; i < batches; i++)
        total += order_select(&source->order, i).size;
    long long bad = total - samples;
    if (samples == 0 || (double)bad > validation->settings->max_bad_share * (double)total)
        return th_refuse(error,
                         "%lld of %lld samples are bad, more than train.max_bad_share allows", bad,
                         total);
    if (bad != validation->left_out)
        message(TH_WARNING, "validation's figures are of %lld of its %lld samples",
                (long long)samples, total);
    validation->left_out = bad;
    return TH_OK;
}

static ThStatus validate_weights(Validation *validation, int64_t weights, int64_t steps_done,
                                 ThError *error) {
    Model *model = validation->averages->model;
    Evaluation result;
    Examination examination = {&validation->source,
                               validation_reading(validation->settings, &validation->source),
                               steps_done};
    ThStatus status = evaluate(&result, model, examination, error);
    if (status == TH_OK)
        status = sharding_agree(
            &model->sharding,
            check_left_out(validation, examination.reading.end, result.samples, error), error);
    if (status == TH_OK)
        set_figure(validation, weights, "loss", result.loss);
    for (int64_t i = 0; status == TH_OK && i < evaluation_figure_count(model); i++) {
        double value;
        if (evaluation_figure(&result, i, &value))
            set_figure(validation, weights, evaluation_figure_name(model, i), value);
    }
    evaluation_free(&result);
    return th_within("validation", status, error);
}

ThStatus validation_run(Validation *validation, int64_t steps_done, ThError *error) {
    const Model *model = validation->averages->model;
    TH_TRY(validate_weights(validation, -1, steps_done, error));
    for (int64_t weights = 0; weights < weights_end(validation); weights++) {
        TH_TRY(averages_lend(validation->averages, weights, error));
        ThStatus status = validate_weights(validation, weights, steps_done, error);
        ThError second;
        if (status == TH_OK)
            status = averages_take_back(validation->averages, weights, error);
        else if (model_ranks(model) == 1 || model->sharding.has_shared_failure) /* to be saved */
            averages_take_back(validation->averages, weights, &second);
        TH_TRY(status);
    }
    return TH_OK;
}
