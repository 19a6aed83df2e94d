/* A run's configuration: the JSON document, with the command line's changes. */
#ifndef CORE_CONFIG_CONFIG_H
#define CORE_CONFIG_CONFIG_H

#include "formats/json.h"
#include "support/paths.h"

typedef struct Config {
    json_t *root;
    Path folder;   /* of the file */
    json_t *typed; /* [value, text] for each change from the command line */
} Config;

/* A NULL path gives an empty config. Call config_free whatever the result. */
ThStatus config_load(Config *config, const char *path, ThError *error);
void config_free(Config *config);

/* Applies "a.b.0.c=VALUE". VALUE is JSON, or else a string. */
ThStatus config_override(Config *config, const char *assignment, ThError *error);
/* Sets "a.b" to a string from the command line. */
ThStatus config_set_text(Config *config, const char *key, const char *text, ThError *error);

/* The object under a top-level key, made empty if it was missing. Borrowed. */
ThStatus config_section(Config *config, const char *name, json_t **section, ThError *error);
/* Likewise for a list of objects. */
ThStatus config_list(Config *config, const char *name, json_t **list, ThError *error);

/* Whether the value came from the command line. */
bool config_was_typed(const Config *config, const json_t *value);
/* A value as text: a string, or a number typed on the command line, such as a folder named 2024.
 * NULL for anything else. */
const char *config_text(const Config *config, const json_t *value);
/* The absolute path that such a value names: from the file, or from where it was typed. */
Path config_path(const Config *config, const json_t *value);

#endif
