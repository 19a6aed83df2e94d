/* Compares the results of one pass with those of another program. */
#ifndef CORE_MODEL_COMPARISON_H
#define CORE_MODEL_COMPARISON_H

#include "data/batch.h"

/* Both hold "loss", "grad.*", "metric.*" and "out.*"; `ours` in the order of the forward pass.
 * Prints the worst errors. Fails, naming the first module that differs, if one is too large. */
ThStatus compare_results(const Batch *ours, const Batch *expected, ThError *error);

#endif
