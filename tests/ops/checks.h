/* What is demanded of a case. Each check fails with the first thing that is wrong. */
#ifndef TESTS_OPS_CHECKS_H
#define TESTS_OPS_CHECKS_H

#include "trial.h"

enum { THREAD_COUNTS = 3 };

typedef struct Rigs {
    Rig reference;
    Rig tested[THREAD_COUNTS]; /* one back end with 1, 2 and 3 threads */
    int count; /* of those in use; an emulated GPU runs the second one's threads in reverse */
} Rigs;

typedef ThStatus Check(const Case *test, Rigs *rigs, ThError *error);

/* On `reference` alone: the worked values or the refusal, and the gradients. */
Check check_stated_result, check_finite_differences;
/* The tested back end agrees with `reference`, and gives the same bits on any number of threads. */
Check check_against_reference;
/* Each launch gives in 16 bits what it gives in float32, if the back end has such types. */
Check check_narrow_types;

/* The root mean square of the finite values, but at least the size of the usual inputs. */
double typical_size(const Numbers *numbers);

#endif
