/* A thread that ends the job when a wait lasts too long, and says which rank is late. Being a
 * thread, it also bounds the calls that block in a library. */
#ifndef CORE_RANKS_WATCHDOG_H
#define CORE_RANKS_WATCHDOG_H

#include <pthread.h>

#include "plugins/instance.h"
#include "ranks/pulse.h"

typedef struct Watchdog {
    int64_t rank, rank_count;
    int descriptor; /* of the pulse */
    pthread_t thread;
    bool is_running;
    bool has_heard_verdict; /* of another rank's watchdog, which has printed it */
    pthread_cond_t woken;
    struct Suspect *suspects; /* one for each rank; the thread's own */

    pthread_mutex_t lock; /* guards the rest */
    bool must_stop, is_waiting, is_guarding;
    double timeout, waited;
    Pulse pulse;
    Roster roster;            /* empty until the ranks have met */
    Path folder;              /* of the logs; empty until there is one */
    const Instance *links[2]; /* the communicators to abandon, or NULL */
    ThStatus status;          /* to exit with */
    ThError cause;            /* if not empty, it is said in place of who is late */
} Watchdog;

/* Call watchdog_stop whatever the result. A watchdog must not move. */
ThStatus watchdog_start(Watchdog *dog, int64_t rank, int64_t rank_count, double timeout,
                        ThError *error);
void watchdog_stop(Watchdog *dog);

typedef enum LinkKind { LINK_OF_DEVICE, LINK_OF_HOST } LinkKind;

void watchdog_set_link(Watchdog *dog, LinkKind kind, const Instance *communicator);
void watchdog_set_roster(Watchdog *dog, Roster roster);
ThStatus watchdog_set_folder(Watchdog *dog, const char *folder, ThError *error);
/* How the job ends if a wait runs out from now on, and after how many seconds at most. */
void watchdog_set_cause(Watchdog *dog, ThStatus status, const char *cause, double timeout);
void watchdog_note(Watchdog *dog, int64_t step, const char *phase);

/* Starts the clock, also anew. */
void watchdog_arm(Watchdog *dog);
void watchdog_disarm(Watchdog *dog);
/* While a device's collectives are under way, any call of its back end may wait for another rank.
 * So the clock runs on, and each call of the watchdog starts it anew. */
void watchdog_guard(Watchdog *dog, int64_t collectives_begun, bool are_under_way);

/* Says what is known of a rank whose link has failed. */
ThStatus watchdog_explain_loss(Watchdog *dog, int64_t rank, ThError *error);

#endif
