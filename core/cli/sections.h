/* The layout of the config, for the commands that describe it. */
#ifndef CORE_CLI_SECTIONS_H
#define CORE_CLI_SECTIONS_H

#include <trainhost/plugin.h>

/* One that the host reads itself. It can be looked up as a plugin can. */
typedef struct HostSection {
    const char *name, *summary;
    const ThOptionTable *options;
    bool is_key; /* of the top level */
} HostSection;

/* One that names a plugin, and holds that plugin's options. */
typedef struct PluginSection {
    const char *name;
    ThKind kind;
    const char *fallback; /* the plugin where none is named, or NULL */
    bool is_list;
} PluginSection;

/* Both end with a zeroed entry. */
extern const HostSection host_sections[];
extern const PluginSection plugin_sections[];

/* What the host adds to the options of every plugin of a kind. */
const ThOptionTable *added_options(ThKind kind);

#endif
