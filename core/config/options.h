/* Between a section of the config and the struct that a table of declared options describes. */
#ifndef CORE_CONFIG_OPTIONS_H
#define CORE_CONFIG_OPTIONS_H

#include <trainhost/options.h>

#include "config/config.h"
#include "support/memory.h"

typedef struct Section {
    const Config *config;
    json_t *json;
    const char *name;              /* "loggers.0", or "" for the top level */
    const char *const *other_keys; /* read by someone else; NULL-terminated, or NULL */
    bool waives_required;
} Section;

/* An option of a table, whichever version of ThOption the table was built with. */
ThOption option_at(const ThOptionTable *table, int64_t index);
bool option_is_list(const ThOption *option);
/* Its own type, or that of its items; but TH_OPTION_FLAGS for theirs. */
ThOptionType option_item_type(const ThOption *option);
/* Of its field. */
size_t option_size(const ThOption *option);
/* Whether the table can be trusted to fill its struct. */
ThStatus options_check_table(const ThOptionTable *table, ThError *error);

/* Checks the section and fills `target`. Strings and lists go into the pool. */
ThStatus options_read(Section section, const ThOptionTable *table, void *target, Pool *pool,
                      ThError *error);
/* Writes every value of `source` into `json`, so that it shows the defaults too. */
ThStatus options_write(json_t *json, const ThOptionTable *table, const void *source,
                       ThError *error);
/* Both, for a top-level section that the host itself reads. */
ThStatus options_bind(Config *config, const char *name, const ThOptionTable *table, void *target,
                      Pool *pool, ThError *error);

/* A line for each option: its name, type, default, range and help. */
void options_print(const ThOptionTable *table);

#endif
