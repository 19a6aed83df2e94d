/* A rank's pulse is a line of text that the others can read even if it hangs or is stopped: its
 * step and phase, and a count that rises while it waits for them. It lies in log/rank-N.status, and
 * for the ranks of the same machine also behind /proc, which needs no folder. */
#ifndef CORE_RANKS_PULSE_H
#define CORE_RANKS_PULSE_H

#include "ranks/roster.h"
#include "support/paths.h"

typedef struct Pulse {
    char doing[96]; /* as "step 12, saving"; empty if the pulse cannot be read */
    int64_t beats;
    int64_t collectives; /* how many it has begun on its device */
    int64_t blamed;      /* the rank that it gave up on, or -1 */
} Pulse;

/* A descriptor for pulse_write, or -1. */
int pulse_open(void);
/* Moves it into the folder of logs. The descriptor keeps its number. */
ThStatus pulse_move(int descriptor, const char *folder, int64_t rank, ThError *error);
Path pulse_path(const char *folder, int64_t rank);

void pulse_write(int descriptor, int64_t rank, int64_t rank_count, const Pulse *pulse);
/* Makes it visible to other machines. */
void pulse_flush(int descriptor);
/* `folder` may be empty. */
Pulse pulse_read(const Roster *roster, const char *folder, int64_t rank);

/* Ends a rank's process, if it is on this machine. */
void pulse_kill(const Roster *roster, int64_t rank);

#endif
