/* The other model plugins that a model calls through th_submodel. */
#ifndef CORE_GRAPH_SUBMODELS_H
#define CORE_GRAPH_SUBMODELS_H

#include "plugins/instance.h"

typedef struct Submodel {
    const char *path; /* its scope, which prefixes the names of its tensors */
    const char *weights;
    Instance instance;
} Submodel;

/* Each is started in the declaration pass, and kept. */
typedef struct Submodels {
    Host *host;
    LIST(Submodel) started;
    int64_t depth;
    Pool pool;
} Submodels;

void submodels_free(Submodels *submodels);

ThScope graph_submodel(ThScope s, const ThSubmodel *wanted);

#endif
