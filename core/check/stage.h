/* A host of its own for one trial, whose config can be changed and filled in freely. */
#ifndef CORE_CHECK_STAGE_H
#define CORE_CHECK_STAGE_H

#include "check/check.h"

/* A model trains as the config says, on made-up batches if that names no dataset. A plugin of
 * another kind gets the specimen model. Call host_close whatever the result. */
ThStatus stage_open(Host *stage, const Check *check, ThError *error);
bool stage_has_data(const Check *check);

/* Its strings and numbers are shared, by which the config knows where a path was given. NULL
 * without memory. */
json_t *stage_copy(const json_t *value);

#endif
