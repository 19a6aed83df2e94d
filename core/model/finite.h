/* Finds where in a pass the numbers stop being finite. */
#ifndef CORE_MODEL_FINITE_H
#define CORE_MODEL_FINITE_H

#include "model/model.h"

/* Before a graph that was recorded with `probes_traces` runs. */
ThStatus finite_attach(Model *model, Graph *graph, ThError *error);
/* After it ran. Describes, in `finding`, the first output going forward that is not finite; else
 * the loss; else the first such gradient going backward. Leaves it alone if all are finite. */
ThStatus finite_examine(Model *model, const Graph *graph, ThError *finding, ThError *error);

/* All ranks, after the last pass. If no module is at fault, it tries the parameters' gradients. */
ThStatus finite_conclude(Model *model, ThError *finding, ThError *error);

#endif
