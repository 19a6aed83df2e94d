/* Running a model over the micro-batches of one step. */
#ifndef CORE_MODEL_PASSES_H
#define CORE_MODEL_PASSES_H

#include "model/model.h"

typedef struct Passes {
    const Batch *batches; /* NULL on a rank that has none, and only joins in the collectives */
    int64_t count;        /* the same on all ranks */
    ThPass first;         /* of this rank's first batch; its others follow every so many ranks */
    bool with_gradients;
    double loss_scale; /* 0 stands for 1 */
    /* If not NULL, every module's output and gradient is checked, and the first that is not finite
     * is described here, on all ranks alike. Its message is empty if there is none. */
    ThError *finding;
    /* Optional. Sees each graph, with its traces, before it runs. */
    ThStatus (*inspect)(void *context, Graph *graph, ThError *error);
    void *context;
} Passes;

/* All ranks. One pass over each batch, as if they were one large batch: fresh gradients, and totals
 * for meters_read. With gradients, the batches of all ranks make up that one. */
ThStatus model_run(Model *model, const Passes *passes, ThError *error);
/* All ranks: a parameter is used if the loss of any rank depended on it. Call it once the results
 * are read, so that no rank waits here with collectives still queued on its device. */
ThStatus model_share_usage(Model *model, ThError *error);

#endif
