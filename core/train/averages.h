/* The averager plugins, each with its copy of the model's changing floating-point tensors. */
#ifndef CORE_TRAIN_AVERAGES_H
#define CORE_TRAIN_AVERAGES_H

#include "model/model.h"

typedef struct Averages {
    Model *model;
    Instances averagers;
    Store *stores; /* one for each averager, under the model's names */
    bool is_lent;  /* the model does not have its own weights */
} Averages;

/* After model_declare_gradients. Call averages_close whatever the result; it also takes a zeroed
 * one. */
ThStatus averages_open(Averages *averages, Model *model, ThError *error);
void averages_close(Averages *averages);

/* Raises `arena_bytes` to what an update needs. */
ThStatus averages_plan(Averages *averages, int64_t *arena_bytes, ThError *error);
/* Takes the memory, and starts each average from the weights as they are. */
ThStatus averages_start(Averages *averages, ThError *error);
/* After the step with this number, from 1. */
ThStatus averages_update(Averages *averages, int64_t step, ThError *error);

/* Puts an averager's weights in the place of the model's, until averages_take_back. It borrows the
 * memory of the gradients, so call it between steps. */
ThStatus averages_lend(Averages *averages, int64_t index, ThError *error);
ThStatus averages_take_back(Averages *averages, int64_t index, ThError *error);

/* "model-<averager>.safetensors" */
Path averages_file_name(const Averages *averages, int64_t index);

#endif
