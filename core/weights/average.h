/* Weighted sums of saved weights, in double precision and one tensor at a time. */
#ifndef CORE_WEIGHTS_AVERAGE_H
#define CORE_WEIGHTS_AVERAGE_H

#include "weights/save.h"
#include "weights/snapshots.h"

typedef struct Averaging {
    const Snapshots *snapshots;
    const char *use, *key; /* as for weights_open */
    Destination to;
    bool is_quiet; /* the inputs and their factors are not printed */
} Averaging;

/* A coefficient for each snapshot, or NULL for their mean. Types, metadata and integer tensors are
 * those of the newest snapshot, or of the first if none has a step. */
ThStatus average_snapshots(const Averaging *averaging, const double *coefficients, ThError *error);

/* The mean over the steps between the first snapshot and the last, from their running means. A
 * `period` of 0 means the one that they record. */
ThStatus average_interval(const Averaging *averaging, int64_t period, ThError *error);

/* Settles `period` as average_interval does. */
ThStatus average_find_period(const Averaging *averaging, int64_t *period, ThError *error);

#endif
