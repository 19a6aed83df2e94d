#include "model/evaluation.h"

#include "model/passes.h"
#include "model/session.h"

/* ---- Figures ---- */

static ThStrings score_names(const Model *model) {
    return model->instance.plugin->model.score_names;
}

int64_t evaluation_figure_count(const Model *model) {
    return model->meters.list.count + score_names(model).count;
}

const char *evaluation_figure_name(const Model *model, int64_t figure) {
    const Meters *meters = &model->meters;
    if (figure >= meters->list.count)
        return score_names(model).items[figure - meters->list.count];
    return meter_is_named(&meters->list.items[figure]) ? meters->list.items[figure].name : NULL;
}

bool evaluation_figure(const Evaluation *evaluation, int64_t figure, double *value) {
    Score score = evaluation->scores[figure];
    *value = score.count > 0 ? score.sum / score.count : NAN;
    return score.count > 0 && evaluation_figure_name(evaluation->model, figure);
}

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

static void add_score(ThScorecard *card, int64_t figure, double sum, double count) {
    Evaluation *evaluation = (Evaluation *)card;
    if (figure < 0 || figure >= score_names(evaluation->model).count)
        return;
    Score *score = &evaluation->scores[evaluation->model->meters.list.count + figure];
    score->sum += sum;
    score->count += count;
}

static ThStatus add_ranks(Evaluation *evaluation, const Meters *meters, ThError *error) {
    double samples = (double)evaluation->samples;
    TH_TRY(team_combine(meters->team, TH_COMBINE_SUM, &samples, 1, error));
    evaluation->samples = (int64_t)samples;
    for (int64_t i = 0; i < evaluation_figure_count(evaluation->model); i++) {
        Score *score = &evaluation->scores[i];
        double sums[] = {score->sum, score->count, score->weighted_sum};
        bool is_plain_sum = i < meters->list.count && meters->list.items[i].is_plain_sum;
        TH_TRY(team_combine(meters->team, TH_COMBINE_SUM, sums, TH_COUNT(sums), error));
        *score = (Score){sums[0], is_plain_sum ? fmin(sums[1], 1) : sums[1], sums[2]};
        if (score->count > 0)
            evaluation->loss += score->weighted_sum / score->count;
    }
    return TH_OK;
}

/* ---- The report ---- */

static ThStatus add_to_report(ThScorecard *card, const char *text, ThError *error) {
    Evaluation *evaluation = (Evaluation *)card;
    for (; *text; text++)
        if (!LIST_PUSH(evaluation->report, *text))
            return th_out_of_memory(error);
    return TH_OK;
}

/* Rank 0 takes over what the others have added in this round, which follows its own part. */
static ThStatus collect_report(Evaluation *evaluation, Team *team, ThError *error) {
    int64_t own = team->rank == 0 ? 0 : evaluation->report.count;
    double longest = (double)own;
    TH_TRY(team_combine(team, TH_COMBINE_MAX, &longest, 1, error));
    int64_t room = (int64_t)longest + 1;
    char *texts = NEW(char, (team->size + 1) * room);
    if (!texts)
        return th_out_of_memory(error);
    char *all = texts + room;
    if (own)
        memcpy(texts, evaluation->report.items, (size_t)own);
    evaluation->report.count -= own;
    ThStatus status = team_gather(team, texts, all, room, error);
    for (int64_t rank = 1; status == TH_OK && team->rank == 0 && rank < team->size; rank++)
        status = add_to_report(&evaluation->card, all + rank * room, error);
    memory_free(texts);
    return status;
}

/* ---- The passes ---- */

static ThStatus capture_outputs(void *session, Graph *graph, ThError *error) {
    return session_capture(session, graph, error);
}

/* Without a batch, this rank only joins in the collectives. */
static ThStatus run_round(Evaluation *evaluation, Model *model, const Batch *batch, ThPass pass,
                          ThError *error) {
    Passes passes = {batch, 1, pass, .inspect = model->scoring ? capture_outputs : NULL,
                     .context = model->scoring};
    TH_TRY(model_run(model, &passes, error));
    TH_TRY(meters_read(&model->meters, error));
    add_batch(evaluation, &model->meters);
    evaluation->samples += batch ? batch_sample_count(batch) : 0;
    if (!model->scoring)
        return TH_OK;
    ThStatus status =
        batch ? session_score(model->scoring, batch, &evaluation->card, error) : TH_OK;
    TH_TRY(sharding_agree(&model->sharding, status, error));
    return evaluation->card.report ? collect_report(evaluation, model->sharding.team, error)
                                   : TH_OK;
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
        has_batch &= batch->fields.count > 0; /* all of its samples may be bad */
        TH_TRY(run_round(evaluation, model, has_batch ? batch : NULL,
                         (ThPass){.steps_done = steps_done, .micro_batch = number}, error));
    }
    return add_ranks(evaluation, &model->meters, error);
}

ThStatus evaluate(Evaluation *evaluation, Model *model, Examination examination, ThError *error) {
    const ThModel *table = &model->instance.plugin->model;
    const Team *team = model->sharding.team;
    *evaluation = (Evaluation){
        {sizeof(ThScorecard), add_score, examination.wants_report ? add_to_report : NULL},
        model,
        .scores = NEW(Score, evaluation_figure_count(model))};
    if (!evaluation->scores)
        return th_out_of_memory(error);
    if (table->score && !model->scoring)
        TH_TRY(session_open_for_scoring(&model->scoring, model, error));
    if (examination.wants_report && table->report_heading && team->rank == 0)
        TH_TRY(add_to_report(&evaluation->card, table->report_heading, error));
    Loader loader;
    Batch batch = batch_new();
    ThStatus status =
        loader_start(&loader, examination.source,
                     loader_share(examination.reading, team->rank, team->size), error);
    if (status == TH_OK)
        status = run_all(evaluation, model, &loader, &batch, examination.steps_done, error);
    loader_stop(&loader);
    batch_clear(&batch);
    return status;
}

void evaluation_free(Evaluation *evaluation) {
    memory_free(evaluation->scores);
    evaluation->scores = NULL;
    LIST_FREE(evaluation->report);
}
