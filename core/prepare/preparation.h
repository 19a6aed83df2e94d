/* The host's side of ThPreparation. */
#ifndef CORE_PREPARE_PREPARATION_H
#define CORE_PREPARE_PREPARATION_H

#include "parallel/team.h"

/* Has the config's model prepare its dataset. A clean stop gives 128 + the signal. */
ThStatus prepare_dataset(Host *host, Team *team, const char *folder, double most_bad_share,
                         ThError *error);

#endif
