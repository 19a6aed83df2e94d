/* JSON files, on top of Jansson. */
#ifndef CORE_FORMATS_JSON_H
#define CORE_FORMATS_JSON_H

#include <jansson.h>
#include <trainhost/base.h>

/* Whether a parse failed for want of memory, and not for what it was given. Jansson
 * does not always say so, so start from a zeroed `fault`. */
bool json_ran_out(const json_error_t *fault);
/* Copies those keys of `from` that `to` lacks. Unlike Jansson's own, it tells when that fails. */
bool json_add_missing(json_t *to, const json_t *from);

/* Reads JSON as people write it: with comments, trailing commas and a byte-order mark. A key that
 * stands twice is an error. Messages give the line and column. */
ThStatus json_read_file(const char *path, json_t **value, ThError *error);

/* Indented, with numbers no longer than they need be. NULL without memory; use memory_free. */
char *json_to_text(const json_t *value);
ThStatus json_write_file(const char *path, const json_t *value, ThError *error);
/* On one line of standard output. */
ThStatus json_print(const json_t *value, ThError *error);

typedef struct JsonBrief {
    char text[96];
} JsonBrief;

/* The start of a value on one line, for messages. */
JsonBrief json_brief(const json_t *value);

#endif
