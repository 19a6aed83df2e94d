/* One run on different numbers of ranks. */
#ifndef TESTS_SUPPORT_LAYOUTS_H
#define TESTS_SUPPORT_LAYOUTS_H

#include "support/runs.h"

enum { MICRO_BATCHES = 12 }; /* of a step: 1, 2, 3 and 4 ranks can all share them */

/* Arguments for so many real processes, with each block in a bucket of its own. Hybrid has groups
 * of two, where the ranks make such. Skips the test without MPI. */
Path on_ranks(int ranks, const char *strategy);

/* Fails unless the folder `run` has the figures and the final weights of `expected`, within a
 * relative tolerance. That of the weights is on their change since `start`, a run of no steps. */
void assert_like_run(const char *run, const char *expected, const char *start, double tolerance);

#endif
