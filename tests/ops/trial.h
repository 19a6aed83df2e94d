/* One run of a case on a rig, with every tensor held as doubles in the host's memory. */
#ifndef TESTS_OPS_TRIAL_H
#define TESTS_OPS_TRIAL_H

#include "cases.h"
#include "rig.h"

typedef struct Numbers {
    ThDtype dtype; /* on the device; 0 for a tensor that is absent */
    ThShape shape;
    int64_t count;
    double *values;
} Numbers;

typedef struct Trial {
    const Case *test;
    Numbers inputs[MAX_CASE_INPUTS]; /* as they are stored, with their padding */
    Numbers outputs[TH_MAX_OUTPUTS];
    Numbers upstream; /* the gradient of the first output, where the backward pass started */
    Numbers gradients[MAX_CASE_INPUTS];
    Pool pool;
} Trial;

/* Makes the inputs, which depend on the case alone and which float32 holds exactly where they are
 * declared as that. Call trial_free whatever the result. */
ThStatus trial_prepare(Trial *trial, const Case *test, ThError *error);
/* Fills in the outputs and, if asked and the case has any, the gradients. */
ThStatus trial_run(Trial *trial, Rig *rig, bool with_gradients, ThError *error);
void trial_free(Trial *trial);

#endif
