/* JSON as Python writes it, with the bare words NaN, Infinity and -Infinity. Jansson has no such
 * numbers, so in memory they are strings that begin with a zero byte, as no text of ours can. */
#ifndef WANDB_PYTHON_JSON_H
#define WANDB_PYTHON_JSON_H

#include <jansson.h>

json_t *python_number(double value);
/* NULL if `text` is NULL or no such JSON. */
json_t *python_load(const char *text);
/* One line, as a JSON string. */
json_t *python_dump(const json_t *value);

#endif
