/* The socket between `trainhost --ranks` and each rank that it starts. mpirun stands between them,
 * but it gives a signalled rank a second to end, hides the terminal, and buries a message under its
 * own. Through the tether a rank gets the launcher's output, hands back its status, and dies with
 * the launcher. */
#ifndef CORE_RANKS_TETHER_H
#define CORE_RANKS_TETHER_H

#include <sys/types.h>
#include <trainhost/base.h>

/* ---- The rank's end ---- */

/* Does nothing in a process that the launcher did not start. */
ThStatus tether_tie(ThError *error);
bool tether_is_tied(void);
/* Any thread. Returns the status to exit with: 0 if the launcher has been told. */
int tether_report(ThStatus status);
/* Safe in a signal handler. False if there is no launcher to take the message. */
bool tether_report_crash(ThStatus status, const char *text);

/* ---- The launcher's end ---- */

typedef struct Tether {
    int socket;
    pid_t process;
    int64_t rank;
} Tether;

/* Also names the socket in the environment. */
ThStatus tether_listen(int *listener, ThError *error);
/* False for a caller that is not a rank. */
bool tether_accept(int listener, Tether *tether);
/* For a readable socket. False if the rank has ended. `crash` is empty unless it crashed. */
bool tether_receive(const Tether *tether, ThStatus *status, ThError *crash);

#endif
