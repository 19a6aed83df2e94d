/* A config as a flat list. */
#ifndef CORE_CONFIG_LEAVES_H
#define CORE_CONFIG_LEAVES_H

#include <trainhost/logger.h>

#include "formats/json.h"
#include "support/memory.h"

/* Zero is empty. */
typedef struct Leaves {
    LIST(ThSetting) list;
    Pool pool;
} Leaves;

/* Goes into objects and lists of objects, and leaves out nulls. False without memory. */
bool leaves_add(Leaves *leaves, const json_t *config);
void leaves_free(Leaves *leaves);

#endif
