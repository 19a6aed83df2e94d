#include "model/evaluation.h"

#include "model/passes.h"

static void add_batch(Evaluation *evaluation, const Meters *meters) {
    for (int64_t i = 0; i < meters->list.count; i++) {
        const Meter *meter = &meters->list.items[i];
        Score *score = &evaluation->scores[i];
        if (meter->count == 0)
            continue;
        score->sum += meter->value * meter->count;
        score->weighted_sum += meter->is_loss ? meter->weight * meter->value * meter->count : 0;
        score->count += meter->count;
    }
}

static ThStatus add_ranks(Evaluation *evaluation, const Meters *meters, ThError *error) {
    double samples = (double)evaluation->samples;
    TH_TRY(team_combine(meters->team, TH_COMBINE_SUM, &samples, 1, error));
    evaluation->samples = (int64_t)samples;
    for (int64_t i = 0; i < meters->list.count; i++) {
        Score *score = &evaluation->scores[i];
        double sums[] = {score->sum, score->count, score->weighted_sum};
        TH_TRY(team_combine(meters->team, TH_COMBINE_SUM, sums, TH_COUNT(sums), error));
        *score = (Score){sums[0], meters->list.items[i].is_plain_sum ? fmin(sums[1], 1) : sums[1],
                         sums[2]};
        if (score->count > 0)
            evaluation->loss += score->weighted_sum / score->count;
    }
    return TH_OK;
}

/* A rank that is out of batches still takes part in each round: others may need its weights. */
static ThStatus run_all(Evaluation *evaluation, Model *model, Loader *loader, Batch *batch,
                        int64_t steps_done, ThError *error) {
    const Team *team = model->sharding.team;
    int64_t end = loader->settings.end;
    for (int64_t number = loader->settings.first; number - team->rank < end; number += team->size) {
        bool has_batch = number < end;
        TH_TRY(sharding_agree(&model->sharding,
                              has_batch ? loader_take(loader, batch, error) : TH_OK, error));
        Passes passes = {
            has_batch ? batch : NULL, 1, {.steps_done = steps_done, .micro_batch = number}};
        TH_TRY(model_run(model, &passes, error));
        TH_TRY(meters_read(&model->meters, error));
        add_batch(evaluation, &model->meters);
        evaluation->samples += has_batch ? batch_sample_count(batch) : 0;
    }
    return add_ranks(evaluation, &model->meters, error);
}

ThStatus evaluate(Evaluation *evaluation, Model *model, Source *source, LoaderSettings reading,
                  int64_t steps_done, ThError *error) {
    *evaluation = (Evaluation){.scores = NEW(Score, model->meters.list.count)};
    if (!evaluation->scores)
        return th_out_of_memory(error);
    Loader loader;
    Batch batch = batch_new();
    ThStatus status =
        loader_start(&loader, source,
                     loader_share(reading, model->sharding.team->rank, model_ranks(model)), error);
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
