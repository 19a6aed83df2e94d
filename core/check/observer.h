/* Stands between a model and its graph. It notes the model's own ops with their inputs, and takes
 * away what makes a gradient differ from the loss's slope on purpose: hooks are left out, and what
 * lies behind a th_stop_gradient is held at the values of one pass. */
#ifndef CORE_CHECK_OBSERVER_H
#define CORE_CHECK_OBSERVER_H

#include "check/experiment.h"
#include "model/passes.h"

typedef struct OpUse {
    const ThOp *op;
    const char *module;
    ThAttributes attributes;
    int64_t input_count;
    Variable *inputs[MOST_OPERANDS];  /* NULL for an absent one */
    uint32_t varied;                  /* a bit for each input that needs a gradient */
    uint32_t scored;                  /* and for each output that the model takes one through */
    ThTensor outputs[TH_MAX_OUTPUTS]; /* while its pass is recorded */
} OpUse;

typedef struct Observer {
    ThGraphApi api; /* first, so that a graph's `api` is the Observer */
    Model *model;
    LIST(OpUse) uses;
    Store kept;
    bool has_seen_hooks;
    bool takes_notes;
    int64_t stops; /* so far in this pass */
} Observer;

/* An observer must not move. */
void observer_begin(Observer *observer, Model *model);
void observer_free(Observer *observer);

/* One pass, in which the uses and, in training, the values to hold are noted. */
ThStatus observer_note(Observer *observer, Passes passes, ThError *error);
/* The loss of a training pass with those values held. */
ThStatus observer_loss(Observer *observer, const Batch *batch, double *loss, ThError *error);

#endif
