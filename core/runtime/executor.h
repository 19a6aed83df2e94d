/* Runs graphs: finds or makes the plan, and launches its steps in the arena that plans share. */
#ifndef CORE_RUNTIME_EXECUTOR_H
#define CORE_RUNTIME_EXECUTOR_H

#include "runtime/plan.h"

/* Beyond the few that every step needs, plans are kept only within both bounds. */
enum { FEWEST_PLANS = 6, MOST_PLANS = 32, MOST_PLAN_BYTES = 32 << 20 };

/* Set `device` and leave the rest zero. */
typedef struct Executor {
    const Device *device;
    Plan *plans[MOST_PLANS]; /* the most recently used first */
    void *arena;
    int64_t arena_bytes;
    int64_t plans_made;
    struct Profile *profile; /* if set, it learns the time of each launch */
} Executor;

void executor_free(Executor *executor);

/* Plans the graph, with its backward pass if it has seeds, without running it or touching the
 * device's memory. The plan is valid until the next call. Each graph is planned or run once. */
ThStatus executor_plan(Executor *executor, Graph *graph, const Plan **plan, ThError *error);
/* Plans it, and raises `arena_bytes` to what it needs. */
ThStatus executor_measure(Executor *executor, Graph *graph, int64_t *arena_bytes, ThError *error);
/* Makes the arena at least this large. A plan that needs more does so by itself. */
ThStatus executor_reserve(Executor *executor, int64_t bytes, ThError *error);
/* Carries out the graph's writes. Their variables must have memory. */
ThStatus executor_run(Executor *executor, Graph *graph, ThError *error);

#endif
