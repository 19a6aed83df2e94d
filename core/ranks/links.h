/* What a team of several ranks holds, for the files that implement parallel/team.h. */
#ifndef CORE_RANKS_LINKS_H
#define CORE_RANKS_LINKS_H

#include "parallel/team.h"
#include "ranks/exchange.h"
#include "ranks/farewells.h"
#include "ranks/watchdog.h"

typedef struct Links {
    Host *host;
    double timeout;
    Instance communicator;
    Exchange exchange;
    Farewells farewells;
    Watchdog dog;
    Roster roster;
    bool has_met;
    bool is_crowded; /* there are more ranks than cores */
    Fate breakdown;  /* what every collective returns, once one has failed */
    double note_is_due_at;

    const Device *device;
    Instance device_communicator;    /* stopped if the device's memory is the host's */
    int64_t begun, awaited, settled; /* counts of its collectives */
} Links;

/* Passes a status on. A failure is the team's last, and abandons the device's collectives. */
ThStatus links_break(Links *links, ThStatus status, ThError *error);
/* Fails if the team is broken. */
ThStatus links_check(const Links *links, ThError *error);
ThStatus links_advance(Links *links, ThError *error);
/* For a collective in the host's memory. */
ThStatus links_await(Links *links, int64_t ticket, ThError *error);
/* For all that were awaited on the device. */
ThStatus links_settle(Links *links, ThError *error);
/* Says this rank's farewell, and waits for those of the others. */
void links_part(Links *links, const Farewell *own);

#endif
