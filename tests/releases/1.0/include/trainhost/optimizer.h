/* An optimizer records its update with the same ops as a model, so one source serves every device.
 * It sees each parameter as a flat run of elements, which may be only this rank's shard. */
#ifndef TRAINHOST_OPTIMIZER_H
#define TRAINHOST_OPTIMIZER_H

#include "ops.h"
#include "scheduler.h"

typedef struct ThParameter {
    size_t size;
    ThScope scope;       /* named after the parameter; its th_state tensors belong here */
    ThTensor weight;     /* [elements]; change it with th_assign */
    ThTensor gradient;   /* [elements], clipped; absent if this step did not use the parameter */
    ThShape whole_shape; /* of the parameter as the model sees it */
    int64_t updates;     /* earlier steps in which it had a gradient */
    double lr;           /* scheduled, and scaled for its group */
    double weight_decay;
    /* `gradient` is the product of these two. An op that can scale it saves a pass over memory.
     * Where `gradient` is absent, `raw_gradient` is too, or is zeros. */
    ThTensor raw_gradient;
    double gradient_scale;
} ThParameter;

typedef struct ThParameterGroup {
    size_t size;
    ThScope scope;   /* for state of the group as a whole */
    int64_t updates; /* earlier steps that were not skipped */
    int64_t count;
    const ThParameter *const *parameters;
} ThParameterGroup;

typedef struct ThOptimizer {
    TH_TABLE_HEAD;

    /* The rates before scheduling. */
    void (*base_rates)(const void *self, ThRates *rates);
    /* Records one step of one group. Before training it is called once with th_declaring true and
     * every gradient present, and must then ask for all the state that it will ever need. */
    void (*update)(const void *self, const ThParameterGroup *group);
} ThOptimizer;

/* A tensor that lasts from step to step, zero at first; change it with th_assign. */
static inline ThTensor th_state(ThScope s, const char *name, ThDtype dtype, ThShape shape) {
    ThVariable state = {.size = sizeof state, .role = TH_STATE, .dtype = dtype, .shape = shape};
    return s.graph->api->variable(s, name, &state);
}

/* State with one element for each of the parameter's, sharded as the parameter is. */
static inline ThTensor th_state_like(const ThParameter *parameter, const char *name) {
    ThVariable state = {.size = sizeof state,
                        .role = TH_STATE,
                        .dtype = TH_F32,
                        .shape = parameter->whole_shape,
                        .flags = TH_PER_ELEMENT};
    return th_flatten(parameter->scope.graph->api->variable(parameter->scope, name, &state), 0);
}

/* Each element summed over the ranks that share the parameters. Sums that are recorded before any
 * of them is used travel together. */
static inline ThTensor th_across_shards(ThTensor x) {
    return th_unary(TH_OP_ACROSS_SHARDS, x);
}

/* The sum over a whole parameter of something computed on its shard. */
static inline ThTensor th_whole_sum(ThTensor x) {
    return th_across_shards(th_sum_all(x));
}

#define TH_OPTIMIZER_PLUGIN(name, Type, options, ...)                                              \
    TH_PLUGIN(TH_KIND_OPTIMIZER, ThOptimizer, name, Type, options, __VA_ARGS__)

#endif
