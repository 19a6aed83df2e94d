/* A model plugin with its tensors on a device: declaring them, and recording passes. */
#ifndef CORE_MODEL_MODEL_H
#define CORE_MODEL_MODEL_H

#include "graph/submodels.h"
#include "lora/settings.h"
#include "model/meters.h"
#include "runtime/executor.h"

/* How a model is run. Zero is in float32, on one rank. */
typedef struct ModelSetup {
    ThDtype narrow; /* the 16-bit type of mixed precision */
    Team *team;
    ShardingSettings sharding;
    LoraSettings lora;
} ModelSetup;

typedef struct Model {
    Host *host;
    Device device;
    Executor executor;
    Instance instance;
    Store store; /* parameters and buffers, under their own names */
    Store gradients;
    Submodels submodels;
    Meters meters;
    struct Session *scoring; /* from the first evaluation on, if the model has a `score` */
    int64_t block_count, recomputed_blocks;
    bool remakes_cheap_results;
    ThDtype narrow;
    Sharding sharding;
    Team alone;
    LoraSettings lora;
    const ThGraphApi *api; /* if set, `forward` records through this */
    json_t *base_identity; /* under LoRA, once the weights are loaded */
} Model;

/* Opens the device and the config's model, and declares its tensors from a training batch, which
 * `origin` names in messages. No device memory is taken yet. The model must be zeroed first, and
 * must not move. Call model_close whatever the result. */
ThStatus model_open(Model *model, Host *host, ModelSetup setup, const Batch *batch,
                    const char *origin, ThError *error);
/* The same with no training batch at hand: from the model's example and the host's facts. Where
 * there are no facts, the fields of `hint` stand in, unless it is NULL. */
ThStatus model_open_like(Model *model, Host *host, ModelSetup setup, const Batch *hint,
                         ThError *error);
void model_close(Model *model);

/* Whether a variable of `store` is saved with the weights. */
bool is_model_weight(const Variable *variable);
/* Whether a run writes it there: of the base of adapters, it writes only what it changes. */
bool is_saved_weight(const Variable *variable);
/* Whether it came from th_training_buffer. */
bool is_model_memory(const Variable *variable);
int64_t model_parameter_count(const Model *model, bool trained_only);
bool model_has_loss(const Model *model);

/* Gives a gradient to every parameter that is not frozen, and lays them out among the ranks. */
ThStatus model_declare_gradients(Model *model, ThError *error);

typedef struct PassCost {
    int64_t arena_bytes;
    int64_t graph_bytes, plan_bytes; /* the host's own, for recording it and for its plan */
    double operations;               /* of its products and attention, roughly */
    /* Bytes that a rank sends; the second only in a step's last pass. */
    double traffic, last_traffic;
} PassCost;

/* Plans one pass without running it: with `declaring`, the largest for batches like this one. */
ThStatus model_plan_pass(Model *model, const Batch *batch, ThPass pass, PassCost *cost,
                         ThError *error);
/* Takes the memory, and loads sub-models. The model's own tensors get their initial values only if
 * `initialise` is set. */
ThStatus model_allocate(Model *model, bool initialise, ThError *error);

GraphSetup model_graph_setup(Model *model, const Batch *batch, ThPass pass);

/* Begins the graph, and has the model record its forward pass. */
ThStatus model_record(Model *model, Graph *graph, GraphSetup setup, ThError *error);
/* For a graph that works on what this rank owns of the parameters and what is split like them. */
GraphSetup model_shard_setup(Model *model);

static inline int64_t model_ranks(const Model *model) {
    return model->sharding.team->size;
}

#endif
