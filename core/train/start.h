/* The start of a run. Every check comes before the first change to its folder, which is rank 0's to
 * lock and to arrange. */
#ifndef CORE_TRAIN_START_H
#define CORE_TRAIN_START_H

#include "checkpoint/lock.h"
#include "profile/profile.h"
#include "train/budget.h"
#include "train/origin.h"

typedef struct Run {
    Trainer trainer;
    RunRequest request;
    const char *output;
    Lock lock;
    Origin origin;
    Budget budget;
    Profile profile;
    Sequel sequel; /* as the request's `after_step` last said */
} Run;

/* All ranks, once the trainer is open: checks, loads the state, and takes the folder. */
ThStatus run_start(Run *run, ThError *error);

#endif
