/* Running the real program, within a SCRATCH_TEST. */
#ifndef TESTS_SUPPORT_COMMAND_H
#define TESTS_SUPPORT_COMMAND_H

#include <sys/types.h>

#include "support/testing.h"

typedef struct Outcome {
    int status; /* 128 + the signal, if one ended it */
    const char *out, *err;
    int64_t peak_bytes; /* of resident memory */
} Outcome;

/* The arguments are split at spaces; single quotes keep a word together. No shell is involved. The
 * plugins of tests/plugins can be named like the shipped ones. */
TH_PRINTF(1, 2) Outcome trainhost(const char *format, ...);
/* Fails the test unless the status is 0. */
TH_PRINTF(1, 2) Outcome trainhost_ok(const char *format, ...);
/* Fails the test unless it gives status 2 and one line with `cause`, and changes no file. */
TH_PRINTF(2, 3) void trainhost_refuses(const char *cause, const char *format, ...);

typedef struct Process {
    pid_t id;
    FILE *out, *err;
} Process;

TH_PRINTF(1, 2) Process trainhost_start(const char *format, ...);
/* Any program, named by the first word. */
TH_PRINTF(1, 2) Process program_start(const char *format, ...);
/* Runs it with bash, and gives its output. Fails the test if a command does. */
const char *shell(const char *script);
/* Both return once the file has so many lines; the second fails the test after a minute. */
bool has_lines_in_time(const char *path, int64_t lines);
void wait_for_lines(const char *path, int64_t lines);
/* A number of the JSON object that a command printed; "a.b" is one within an inner object. */
double printed_number(Outcome outcome, const char *key);
Outcome process_wait(Process process);

#endif
