/* A few steps of real training: once, once more, and once with a checkpoint halfway. */
#ifndef CORE_CHECK_REHEARSAL_H
#define CORE_CHECK_REHEARSAL_H

#include "check/check.h"

typedef struct Rehearsal {
    int64_t steps;
    bool must_learn;
    const char *state_advice; /* where a plugin of this kind keeps what must last */
} Rehearsal;

/* Tries the rules "training", "the same run twice" and "save and load". */
ThStatus rehearse(Check *check, Rehearsal rehearsal, ThError *error);

#endif
