/* Declared options as JSON Schema, draft 7. */
#ifndef CORE_CONFIG_SCHEMA_H
#define CORE_CONFIG_SCHEMA_H

#include "config/options.h"

/* Adds a property for each option. No key is required, since --set may give it. False if there is
 * no memory. */
bool schema_add_options(json_t *properties, const ThOptionTable *table);

#endif
