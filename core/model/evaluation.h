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
    double loss;
    int64_t samples;
    Score *scores; /* one for each of the model's meters */
} Evaluation;

/* All ranks, which share out the micro-batches that `reading` names. Their draws are the same on
 * every call. Call evaluation_free whatever the result. */
ThStatus evaluate(Evaluation *evaluation, Model *model, Source *source, LoaderSettings reading,
                  int64_t steps_done, ThError *error);
void evaluation_free(Evaluation *evaluation);

#endif
