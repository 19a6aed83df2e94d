/* Starting the processes of `trainhost --ranks`: through mpirun, or directly if they use tcp. */
#ifndef CORE_RANKS_SPAWNING_H
#define CORE_RANKS_SPAWNING_H

#include <sys/types.h>

#include "plugins/host.h"

typedef struct Brood {
    LIST(pid_t) children;
    int output;   /* what they write before they have the launcher's streams; all of mpirun's */
    Path scratch; /* mpirun's own folder, or empty */
    int port_holder;
} Brood;

/* Call brood_free whatever the result, once the children have ended. */
ThStatus brood_spawn(Brood *brood, Host *host, int64_t ranks, char **words, ThError *error);
void brood_free(Brood *brood);

#endif
