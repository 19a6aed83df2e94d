/* A model plugin with its tensors on a device: declaring them, and running passes over batches. */
#ifndef CORE_MODEL_MODEL_H
#define CORE_MODEL_MODEL_H

#include "graph/submodels.h"
#include "model/meters.h"
#include "runtime/executor.h"

typedef struct Model {
    Host *host;
    Device device;
    Executor executor;
    Instance instance;
    Store store; /* parameters and buffers, under their own names */
    Store gradients;
    Submodels submodels;
    Meters meters;
    int64_t block_count, recomputed_blocks;
} Model;

/* Opens the device and the config's model, and declares its tensors from a training batch, which
 * `origin` names in messages. No device memory is taken yet. The model must be zeroed first, and
 * must not move. Call model_close whatever the result. */
ThStatus model_open(Model *model, Host *host, const Batch *batch, const char *origin,
                    ThError *error);
/* The same with no training batch at hand: from the model's example and the host's facts. Where
 * there are no facts, the fields of `hint` stand in, unless it is NULL. */
ThStatus model_open_like(Model *model, Host *host, const Batch *hint, ThError *error);
void model_close(Model *model);

/* Whether a variable of `store` is saved with the weights. */
bool is_model_weight(const Variable *variable);
int64_t model_parameter_count(const Model *model, bool trained_only);

/* Gives a gradient to every parameter that is not frozen. */
ThStatus model_declare_gradients(Model *model, ThError *error);

typedef struct PassCost {
    int64_t arena_bytes;
    int64_t graph_bytes, plan_bytes; /* the host's own, for recording it and for its plan */
    double operations;               /* of its products and attention, roughly */
} PassCost;

/* Plans one pass without running it: with `declaring`, the largest for batches like this one. */
ThStatus model_plan_pass(Model *model, const Batch *batch, ThPass pass, PassCost *cost,
                         ThError *error);
/* Takes the memory, and loads sub-models. The model's own tensors get their initial values only if
 * `initialise` is set. */
ThStatus model_allocate(Model *model, bool initialise, ThError *error);

GraphSetup model_graph_setup(Model *model, const Batch *batch, ThPass pass);

typedef struct Passes {
    const Batch *batches;
    int64_t count;
    ThPass first; /* of the first batch; the others count on from it */
    bool with_gradients;
    /* If not NULL, every module's output and gradient is checked, and the first that is not finite
     * is described here. Its message is empty if there is none. */
    ThError *finding;
    /* Optional. Sees each graph, with its traces, before it runs. */
    ThStatus (*inspect)(void *context, Graph *graph, ThError *error);
    void *context;
} Passes;

/* One pass over each batch, as if they were one large batch: fresh gradients, and totals for
 * meters_read. */
ThStatus model_run(Model *model, const Passes *passes, ThError *error);
/* Lets the buffers take the updates of the last model_run. */
ThStatus model_commit_buffers(Model *model, ThError *error);

#endif
