/* Finding out on the validation data how far back an average should reach. */
#ifndef CORE_CLI_BEST_AVERAGE_H
#define CORE_CLI_BEST_AVERAGE_H

#include "plugins/host.h"
#include "weights/average.h"

typedef struct Contest {
    const char *figure; /* as `eval` names it */
    bool wants_highest;
    bool is_interval;
    int64_t period; /* as for average_interval */
} Contest;

/* Tries the average from each of the snapshots, oldest first, to the newest. Then it removes those
 * before the best start. Ties go to the lower loss. Of `averaging`, the snapshots are not used. */
ThStatus keep_best_average(Snapshots *snapshots, Averaging averaging, Contest contest, Host *host,
                           ThError *error);

#endif
