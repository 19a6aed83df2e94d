/* Requests to stop, from a person or a job scheduler. */
#ifndef CORE_TRAIN_SIGNALS_H
#define CORE_TRAIN_SIGNALS_H

/* From now on SIGINT, SIGTERM, SIGUSR1 and SIGHUP are only noted; a second SIGINT ends the process.
 * A closed pipe or a limit on file sizes becomes an ordinary failure to write. Call it
 * before a back end starts its threads. */
void signals_catch(void);
/* The first such signal, or 0. */
int signal_received(void);

#endif
