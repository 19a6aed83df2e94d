/* Jobs of several processes, within a SCRATCH_TEST. Their traffic stays on loopback, or in network
 * namespaces of the test's own. */
#ifndef TESTS_RANKS_JOBS_H
#define TESTS_RANKS_JOBS_H

#include "support/command.h"

/* Words to put before a command, so that its launcher uses this communicator. Skips the test if
 * that is not built. */
const char *through(const char *communicator);

/* One that is free, and that the kernel hands to no one else during the test. */
int free_port(void);
/* As a launcher that sets RANK and WORLD_SIZE would. The command may begin with more variables. */
Process rank_start(int rank, int size, int port, const char *command);

/* From the rank's log in this run's folder, once it has one. */
pid_t rank_process(const char *folder, int rank);
/* 0 if it has ended. */
pid_t parent_of(pid_t process);
/* These fail the test unless the processes have ended, or do so within seconds. */
void assert_process_ends(pid_t process, const char *name);
void assert_ranks_are_gone(const char *folder, int size);
/* Fails the test unless it has this status, and printed one line that holds `part`. */
void assert_one_line(Outcome outcome, int status, const char *part);
void assert_quiet_success(Outcome outcome);

/* A network namespace, with loopback and nothing else. */
typedef struct Machine {
    char path[48];
    char enter[64]; /* words to put before a command */
} Machine;

/* Skips the test where that is not permitted. */
Machine machine_new(void);
/* By an interface named cable, as 10.0.0.1 and 10.0.0.2. */
void machines_connect(const Machine machines[2]);

#endif
