/* A rank that leaves tells all others how it fared, on a channel of its own. So a failure reaches
 * them whatever they are waiting for, and all end with the same status and one message. */
#ifndef CORE_RANKS_FAREWELLS_H
#define CORE_RANKS_FAREWELLS_H

#include "plugins/instance.h"

/* How a rank, or a job, has fared. */
typedef struct Fate {
    ThStatus status;
    int32_t is_derived; /* from another rank's, which the message names */
    ThError error;
} Fate;

/* The job's, from that of every rank: the failure of the lowest, with its number unless all say the
 * same. A rank's own failure goes before one that is derived. `stride` is in bytes. */
Fate fate_of_all(const Fate *first, size_t stride, int64_t count);

typedef struct Farewell {
    Fate fate;
    int64_t finished, settled; /* how many collectives it saw through, on the host and the device */
} Farewell;

typedef struct Farewells {
    const Instance *communicator;
    int64_t rank, size;
    Farewell *all;
    ThTransfer *sends, *receives;
    bool *is_lost;
    bool has_spoken;
    Pool pool;
} Farewells;

/* Call farewells_free whatever the result, and only after the communicator has stopped. */
ThStatus farewells_open(Farewells *farewells, const Instance *communicator, int64_t rank,
                        int64_t size, ThError *error);
void farewells_free(Farewells *farewells);

void farewells_say(Farewells *farewells, const Farewell *own);
/* True once this rank's has gone out, and that of every rank which is not lost has come in. */
bool farewells_advance(Farewells *farewells);
/* NULL unless another rank's has come in. */
const Farewell *farewell_of(const Farewells *farewells, int64_t rank);

#endif
