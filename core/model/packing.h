/* Holding the weights of a model that cannot be trained in 16 bits, where no result changes. */
#ifndef CORE_MODEL_PACKING_H
#define CORE_MODEL_PACKING_H

#include "graph/graph.h"

/* In bf16, gives that type to each parameter that the recorded graph reads only as the weight of
 * linear layers, which would round it on every use. Call it before the store is allocated, and
 * record anew afterwards. */
void pack_linear_weights(const Graph *graph);

#endif
