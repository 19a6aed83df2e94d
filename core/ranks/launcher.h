/* `trainhost --ranks N`: starts the ranks on this machine, and stands for them until they end. */
#ifndef CORE_RANKS_LAUNCHER_H
#define CORE_RANKS_LAUNCHER_H

#include "plugins/host.h"

enum { MOST_LAUNCHED_RANKS = 256 };

/* Not for one rank, nor in a process that is one of so many already. */
ThStatus launcher_is_needed(int64_t ranks, bool *is_needed, ThError *error);
/* `words` are this program's arguments, and end with NULL. Returns the job's status; `error` is
 * empty if the ranks have said why. */
ThStatus launch_ranks(Host *host, int64_t ranks, char **words, ThError *error);

#endif
