#include "model/evaluation.h"

static void add_batch(Evaluation *evaluation, const Meters *meters) {
    for (int64_t i = 0; i < meters->list.count; i++) {
        const Meter *meter = &meters->list.items[i];
        Score *score = &evaluation->scores[i];
        if (meter->count == 0)
            continue;
        score->sum += meter->value * meter->count;
        score->weighted_sum += meter->is_loss ? meter->weight * meter->value * meter->count : 0;
        score->count = meter->is_plain_sum ? 1 : score->count + meter->count;
    }
}

static ThStatus run_all(Evaluation *evaluation, Model *model, Loader *loader, Batch *batch,
                        int64_t steps_done, ThError *error) {
    for (int64_t number = loader->settings.first; number < loader->settings.end; number++) {
        TH_TRY(loader_take(loader, batch, error));
        TH_TRY(model_run(
            model, &(Passes){batch, 1, {.steps_done = steps_done, .micro_batch = number}}, error));
        TH_TRY(meters_read(&model->meters, error));
        add_batch(evaluation, &model->meters);
        evaluation->samples += batch_sample_count(batch);
    }
    for (int64_t i = 0; i < model->meters.list.count; i++)
        if (evaluation->scores[i].count > 0)
            evaluation->loss += evaluation->scores[i].weighted_sum / evaluation->scores[i].count;
    return TH_OK;
}

ThStatus evaluate(Evaluation *evaluation, Model *model, Source *source, LoaderSettings reading,
                  int64_t steps_done, ThError *error) {
    *evaluation = (Evaluation){.scores = NEW(Score, model->meters.list.count)};
    if (!evaluation->scores)
        return th_out_of_memory(error);
    Loader loader;
    Batch batch = batch_new();
    ThStatus status = loader_start(&loader, source, reading, error);
    if (status == TH_OK)
        status = run_all(evaluation, model, &loader, &batch, steps_done, error);
    loader_stop(&loader);
    batch_clear(&batch);
    return status;
}

void evaluation_free(Evaluation *evaluation) {
    memory_free(evaluation->scores);
    evaluation->scores = NULL;
}
