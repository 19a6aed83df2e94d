/* The processes of one job. Every rank makes the same calls in the same order, from one thread, and
 * no wait lasts beyond parallel.timeout. A team of one needs no communicator, and does nothing. */
#ifndef CORE_PARALLEL_TEAM_H
#define CORE_PARALLEL_TEAM_H

#include <trainhost/communicator.h>

#include "runtime/device.h"

typedef struct Team {
    int64_t rank, size;
    int64_t local_rank, local_size; /* among the ranks of this machine */
    struct Links *links;            /* NULL in a team of one */
} Team;

#define TEAM_OF_ONE ((Team){.size = 1, .local_size = 1})

/* The keys of the config's "parallel" section that the team reads. */
typedef struct TeamSettings {
    double timeout; /* seconds */
} TeamSettings;

/* Finds this process's place from what its launcher set, and meets the others. It also sets the
 * host's rank, and its threads unless the user chose them. It writes no file. Call team_leave
 * whatever the result. */
ThStatus team_join(Team *team, Host *host, const TeamSettings *settings, ThError *error);
/* Once the run's folder exists: from here on each rank has a text log, and a late one is named. */
ThStatus team_use_folder(Team *team, const char *folder, ThError *error);
/* Returns the job's outcome, the same on every rank. A failure that the others do not share ends
 * their waits too. One rank prints the message, and `error` is left empty. */
ThStatus team_leave(Team *team, ThStatus status, ThError *error);
/* Whether a rank has left or was lost, so that every further collective fails. */
bool team_is_broken(const Team *team);
/* For a command that failed before it could join: leaves it to one rank to say so. */
ThStatus team_share_failure(Host *host, ThStatus status, ThError *error);

/* ---- In the host's memory, among all ranks. Each returns with its result. ---- */

/* Every rank gets the same bits. With no values it is a barrier. */
ThStatus team_combine(Team *team, ThCombine combine, double *values, int64_t count, ThError *error);
/* From rank 0. */
ThStatus team_broadcast(Team *team, void *data, int64_t bytes, ThError *error);
/* `all` gets each rank's bytes, in the order of the ranks. */
ThStatus team_gather(Team *team, const void *own, void *all, int64_t bytes, ThError *error);
/* TH_OK if every rank passes that. Otherwise all get the status and the message of the lowest rank
 * that failed, with its number if not all did. */
ThStatus team_agree(Team *team, ThStatus status, ThError *error);
/* What this rank is about to do, for the message if it turns out late. `phase` is a literal. */
void team_note(Team *team, int64_t step, const char *phase);

/* ---- In the device's memory, ordered with its launches ---- */

/* Starts the communicator that the back end asks for. Call team_detach before the device closes. */
ThStatus team_attach(Team *team, const Device *device, ThError *error);
void team_detach(Team *team);
/* Ranks that pass the same `colour` form a group, in the order of their ranks. */
ThStatus team_split(Team *team, int64_t colour, int64_t *group, ThError *error);

/* Sees the results of all launches so far, and may overlap later ones. The stream is filled in. An
 * all-reduce may receive where it sends, and an all-gather send from its own place in `receive`. */
ThStatus team_begin(Team *team, ThCollective collective, int64_t *ticket, ThError *error);
/* Lets collectives under way advance. Cheap enough to call between any two launches. */
ThStatus team_progress(Team *team, ThError *error);
/* Later launches see its result and may reuse its buffers. Once for each ticket. */
ThStatus team_await(Team *team, int64_t ticket, ThError *error);
/* Returns when all that were awaited are really done, so that no download can hang on one. */
ThStatus team_settle(Team *team, ThError *error);

#endif
