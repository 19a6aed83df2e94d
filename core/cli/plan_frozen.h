/* `trainhost plan` for a model that is only for `predict`, and so has no step to plan. */
#ifndef CORE_CLI_PLAN_FROZEN_H
#define CORE_CLI_PLAN_FROZEN_H

#include "train/trainer.h"

/* Prints its size and, unless `batch_path` is NULL, the peak of predicting on that batch. */
ThStatus plan_frozen(Trainer *trainer, const char *batch_path, bool as_json, ThError *error);

#endif
