/* The averager plugins, each with its copy of the model's changing floating-point tensors. */
#ifndef CORE_TRAIN_AVERAGES_H
#define CORE_TRAIN_AVERAGES_H

#include "model/model.h"

typedef struct Averages {
    Model *model;
    Instances averagers;
    Store *stores; /* one for each averager, under the model's names */
} Averages;

/* After model_declare_training. Call averages_close whatever the result; it also takes a zeroed
 * one. */
ThStatus averages_open(Averages *averages, Model *model, ThError *error);
void averages_close(Averages *averages);

/* Takes the memory, and starts each average from the weights as they are. */
ThStatus averages_start(Averages *averages, ThError *error);
/* After the step with this number, from 1. */
ThStatus averages_update(Averages *averages, int64_t step, ThError *error);

#endif
