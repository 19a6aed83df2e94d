/* A tiny run of every model, on a real loader with its augmentation and dropout on. The tests of
 * resuming, sharding and precision all go through this list. */
#ifndef TESTS_SUPPORT_MODELS_H
#define TESTS_SUPPORT_MODELS_H

#include "support/runs.h"

/* Gets the run's arguments, all but its output and length, in an empty folder. */
typedef void ModelCheck(const char *arguments);

/* Runs a test for each model, and returns how many failed. MODELS, such as "dit*", chooses some.
 * Under the sanitizers only a few run unless it is set. */
int test_every_model(const char *group_name, ModelCheck *check);
/* The name of each of those tests; NULL past the last. */
const char *model_run_name(int64_t index);

#endif
