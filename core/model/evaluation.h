/* One pass over a dataset without training. It changes nothing that training depends on. */
#ifndef CORE_MODEL_EVALUATION_H
#define CORE_MODEL_EVALUATION_H

#include "data/loader.h"
#include "model/model.h"

typedef struct Score {
    double sum, count, weighted_sum;
} Score;

/* As if all the samples had been one batch. */
typedef struct Evaluation {
    ThScorecard card; /* first, so that a ThScorecard * is an Evaluation * */
    const Model *model;
    double loss;
    int64_t samples;
    Score *scores;     /* one for each figure */
    LIST(char) report; /* on rank 0, in the order of the batches, without a closing zero */
} Evaluation;

/* The figures are the model's meters, then those of its `score`. */
int64_t evaluation_figure_count(const Model *model);
/* NULL for a loss term without a name. */
const char *evaluation_figure_name(const Model *model, int64_t figure);
/* Whether the figure has a name and anything was counted for it. */
bool evaluation_figure(const Evaluation *evaluation, int64_t figure, double *value);

typedef struct Examination {
    Source *source;
    LoaderSettings reading;
    int64_t steps_done;
    bool wants_report;
} Examination;

/* All ranks, which share out the micro-batches that `reading` names. Their draws are the same on
 * every call. Call evaluation_free whatever the result. */
ThStatus evaluate(Evaluation *evaluation, Model *model, Examination examination, ThError *error);
void evaluation_free(Evaluation *evaluation);

#endif
