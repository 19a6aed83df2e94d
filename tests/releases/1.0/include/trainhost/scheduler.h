/* A scheduler is a pure function from the run's progress to the rates of the next step. */
#ifndef TRAINHOST_SCHEDULER_H
#define TRAINHOST_SCHEDULER_H

#include "plugin.h"

typedef struct ThProgress {
    size_t size;
    int64_t steps_done; /* 0 before the first step; skipped steps count */
    int64_t total_steps;
    int64_t steps_per_epoch;
} ThProgress;

typedef struct ThRates {
    size_t size;
    double lr;
    double weight_decay;
} ThRates;

typedef struct ThScheduler {
    TH_TABLE_HEAD;

    /* `rates` arrives holding the optimizer's own values. Parameter groups scale the result. */
    void (*schedule)(const void *self, const ThProgress *progress, ThRates *rates);
} ThScheduler;

#define TH_SCHEDULER_PLUGIN(name, Type, options, ...)                                              \
    TH_PLUGIN(TH_KIND_SCHEDULER, ThScheduler, name, Type, options, __VA_ARGS__)

#endif
