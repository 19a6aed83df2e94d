/* Where the time of training steps goes: each launch, by op and by module, beside its floor. */
#ifndef CORE_PROFILE_PROFILE_H
#define CORE_PROFILE_PROFILE_H

#include "runtime/executor.h"

/* What the device reaches at best, a second. */
typedef struct Peaks {
    double operations, bytes;
} Peaks;

typedef struct Tally {
    const char *name;
    int64_t calls;
    double seconds;
    double arithmetic_floor, memory_floor; /* each call adds to the one that is larger for it */
} Tally;

typedef struct Tallies {
    LIST(Tally) list;
    NameMap by_name;
} Tallies;

typedef struct TraceEvent {
    const char *name, *module, *shapes;
    double began, seconds;
} TraceEvent;

typedef struct Profile {
    Peaks peaks;
    int64_t steps;
    double seconds, recording_seconds, planning_seconds;
    double own_seconds, last_launched; /* the first are spent on profiling itself */
    Tallies ops, modules;
    LIST(TraceEvent) trace; /* of the first few steps */
    Pool pool;
} Profile;

/* ---- peaks.c ---- */

/* Times a large product, and a sum of tensors too large for any cache. */
ThStatus peaks_measure(Peaks *peaks, const Device *device, ThDtype narrow, ThError *error);

/* ---- profile.c ---- */

void profile_free(Profile *profile);
/* Waits for the device to finish the launch. */
ThStatus profile_note_launch(Profile *profile, const Executor *executor, const Step *step,
                             double began, ThError *error);
void profile_note_plan(Profile *profile, double recording_began, double planning_began);
ThStatus profile_note_step(Profile *profile, double began, ThError *error);

/* ---- report.c ---- */

/* Prints the tables, and writes the trace in the form that Perfetto opens. */
ThStatus profile_report(Profile *profile, const char *trace_path, ThError *error);

#endif
