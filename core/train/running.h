/* The columns "running_<metric>": each metric's sum over its count, both as totals that decay by
 * 1 / train.running_steps a step and start anew with each epoch. A large batch thus counts for more
 * than a small one. */
#ifndef CORE_TRAIN_RUNNING_H
#define CORE_TRAIN_RUNNING_H

#include "train/journal.h"

typedef struct RunningTotal {
    const Meter *meter;
    int64_t column;
    Mean total;
} RunningTotal;

/* Zero has no columns. */
typedef struct Running {
    double kept; /* of the totals, from one step to the next */
    LIST(RunningTotal) totals;
} Running;

/* Adds the columns, unless `steps` is 0. Call running_close whatever the result. */
ThStatus running_open(Running *running, Journal *journal, const Meters *meters, int64_t steps,
                      ThError *error);
void running_close(Running *running);

/* Takes in what the meters read in the step after `progress`, and sets its columns of the row. */
void running_add_step(Running *running, Journal *journal, const ThProgress *progress);

/* NULL without memory. */
json_t *running_save(const Running *running);
void running_load(Running *running, const json_t *saved);

#endif
