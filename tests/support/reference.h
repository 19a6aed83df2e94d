/* The cases of tests/reference, through the real command line. See the README there. */
#ifndef TESTS_SUPPORT_REFERENCE_H
#define TESTS_SUPPORT_REFERENCE_H

#include "support/command.h"

#define REFERENCE_CASES TEST_SOURCE_DIR "/tests/reference"

/* ‖ours − expected‖ / ‖expected − start‖ over the tensors of `expected` whose names start with
 * `prefix`. `start` may be NULL. */
double relative_error(const Batch *ours, const Batch *expected, const Batch *start,
                      const char *prefix);

/* A gradient, sampling or training case, with further arguments such as "--set device=cpu". */
void check_reference_case(const char *folder, const char *arguments);
/* For a run whose loss and gradient should be `loss_factor` times the case's. */
void check_training_case(const char *folder, const char *arguments, double loss_factor);
/* Every case that has a model. */
void check_reference_cases(const char *arguments);
/* A gradient case in bf16 and fp16; it passes over the others. The device that the arguments choose
 * must be about as far from the original's numbers as cpu is with the same rounding. */
void check_narrow_reference_case(const char *folder, const char *arguments);
void visit_reference_cases(void (*check)(const char *folder, const char *arguments),
                           const char *arguments);
/* The folder of each in turn; false past the last. */
bool reference_case_at(int64_t index, Path *folder);
/* The relative error of a case's gradients, samples or final weights, with no demand on it. */
double reference_case_error(const char *folder, const char *arguments);

#endif
