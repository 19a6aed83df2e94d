/* Fingerprints of named tensors, to find the first that differs between two tries. */
#ifndef CORE_CHECK_PRINTS_H
#define CORE_CHECK_PRINTS_H

#include "data/batch.h"
#include "runtime/variables.h"

typedef struct Print {
    const char *name;
    uint64_t digest; /* of its type, shape and bytes */
    bool has_nan, has_infinity;
} Print;

/* Zero is an empty list. */
typedef struct Prints {
    LIST(Print) list;
    Pool pool;
} Prints;

void prints_free(Prints *prints);

ThStatus prints_add_number(Prints *prints, const char *name, double value, ThError *error);
ThStatus prints_add_batch(Prints *prints, const Batch *batch, ThError *error);
/* Those of its variables that a step can change, as `what "name"`. */
ThStatus prints_add_store(Prints *prints, const char *what, const Store *store, ThError *error);
/* Those that the last pass reached. */
ThStatus prints_add_gradients(Prints *prints, const Store *store, ThError *error);

/* Each gives a name, or NULL if there is no such tensor. */
const char *prints_first_difference(const Prints *a, const Prints *b);
const char *prints_first_not_finite(const Prints *prints);

#endif
