#ifndef TESTS_RANKS_DRILL_H
#define TESTS_RANKS_DRILL_H

#include "parallel/team.h"

typedef struct Drill {
    Host host;
    Team team;
    Device device;
    int64_t victim; /* the rank to which a mishap happens */
    bool settles;
    void *memory; /* two floats of the device's */
} Drill;

#define DRILL_CHECK(condition)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return th_fail(error, "%s:%d: not true: %s", __FILE__, __LINE__, #condition);          \
    } while (0)

/* Each fails unless every result has the bits that this rank works out alone. */
ThStatus drill_host_collectives(Drill *drill, ThError *error);
ThStatus drill_device_collectives(Drill *drill, ThError *error);
ThStatus drill_huge_broadcast(Drill *drill, ThError *error);

#endif
