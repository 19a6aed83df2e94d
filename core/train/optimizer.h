/* The optimizer and scheduler plugins at work on a model's parameters. */
#ifndef CORE_TRAIN_OPTIMIZER_H
#define CORE_TRAIN_OPTIMIZER_H

#include "model/model.h"
#include "train/groups.h"

typedef struct Optimizer {
    Model *model;
    Instance instance, scheduler;
    Groups groups;
    Store state;     /* "<parameter>.<name>", and "<group N>.<name>" */
    int64_t updates; /* steps that were not skipped */
} Optimizer;

/* Starts both plugins and applies the groups, so call it before model_declare_gradients. Call
 * optimizer_close whatever the result; it also takes a zeroed one. */
ThStatus optimizer_open(Optimizer *optimizer, Model *model, ThError *error);
void optimizer_close(Optimizer *optimizer);

/* Learns what state the plugin keeps, and raises `arena_bytes` to what an update needs. */
ThStatus optimizer_declare(Optimizer *optimizer, int64_t *arena_bytes, ThError *error);
ThStatus optimizer_allocate(Optimizer *optimizer, ThError *error);

ThRates optimizer_rates(const Optimizer *optimizer, const ThProgress *progress);
/* The smallest and largest factor on the rate, over the groups. */
void optimizer_scale_range(const Optimizer *optimizer, double *smallest, double *largest);

/* The p-norm of all gradients as one vector: launch it, call meters_read_shared, then take it. */
ThStatus optimizer_launch_norm(Optimizer *optimizer, double p, ThError *error);
double optimizer_norm(const Optimizer *optimizer, double p);
/* One step, on the gradients times `gradient_scale`. */
ThStatus optimizer_update(Optimizer *optimizer, ThRates rates, double gradient_scale,
                          ThError *error);

#endif
