/* A few ops run by themselves on a device, from numbers in the host's memory to others. */
#ifndef CORE_CHECK_EXPERIMENT_H
#define CORE_CHECK_EXPERIMENT_H

#include "graph/graph.h"

enum { MOST_OPERANDS = 16 };

typedef struct Numbers {
    ThType type; /* its dtype is 0 if the tensor is absent */
    double *values;
} Numbers;

typedef struct Experiment {
    const Device *device;
    /* `outputs` has room for TH_MAX_OUTPUTS, and arrives with all of them absent. */
    void (*record)(const void *context, const ThTensor *inputs, ThTensor *outputs);
    const void *context;
    Numbers inputs[MOST_OPERANDS];
    uint32_t varied; /* a bit for each input that gets a gradient */
} Experiment;

/* The gradients are those of `score`, a fixed random weighting of the floating-point outputs. */
typedef struct Results {
    Numbers outputs[TH_MAX_OUTPUTS], gradients[MOST_OPERANDS];
    double score, score_size; /* the second is the 2-norm of its terms */
    Pool pool;
} Results;

/* Call pool_free on the results' pool whatever the result. */
ThStatus experiment_run(const Experiment *experiment, Results *results, ThError *error);

/* False if an element differs by more than `tolerance` times its tensor's largest. `where` then
 * says which, as "element 3 of output 0 is 1.5, not 2". */
bool results_agree(const Results *ours, const Results *expected, double tolerance, ThError *where);

ThStatus numbers_read(Numbers *numbers, const Device *device, const Variable *variable, Pool *pool,
                      ThError *error);

#endif
