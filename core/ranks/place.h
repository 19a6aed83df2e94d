/* Which process of a job this is, as its launcher says in the environment. */
#ifndef CORE_RANKS_PLACE_H
#define CORE_RANKS_PLACE_H

#include <trainhost/base.h>

typedef struct Place {
    int64_t rank, size;
    int64_t local_rank, local_size; /* -1 if the launcher does not say */
    const char *communicator;       /* the plugin that can link such processes */
    char address[256];              /* of rank 0 */
    int64_t port;
    bool is_on_one_machine;
    uint64_t job; /* a digest of the launcher's name for the job */
} Place;

/* Rank 0 of 1 if there is no launcher. */
ThStatus place_find(Place *place, ThError *error);

#endif
