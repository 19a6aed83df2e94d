/* One use of a plugin: its options read, and started. */
#ifndef CORE_PLUGINS_INSTANCE_H
#define CORE_PLUGINS_INSTANCE_H

#include "plugins/host.h"

/* Zero is a stopped instance. */
typedef struct Instance {
    const Plugin *plugin;
    void *self;
    bool is_started;
    Pool pool;
} Instance;

/* The keys that the host reads itself in the section of such a plugin. They end with NULL. */
const char *const *host_keys_of(ThKind kind);

/* Starts the plugin that the section's "plugin" key names, else `fallback` if that is not NULL.
 * Afterwards the section shows every option. Call instance_stop whatever the result. */
ThStatus instance_start(Instance *instance, Host *host, ThKind kind, Section section,
                        const char *fallback, ThError *error);
/* Only reads its options. */
ThStatus instance_configure(Instance *instance, Host *host, ThKind kind, Section section,
                            const char *fallback, ThError *error);
/* Starts it from the top-level section that is named after the kind. */
ThStatus instance_start_section(Instance *instance, Host *host, ThKind kind, const char *fallback,
                                ThError *error);
/* With the options in the JSON object `options`, or all defaults for NULL. */
ThStatus instance_start_named(Instance *instance, Host *host, ThKind kind, const char *name,
                              const char *options, ThError *error);
void instance_stop(Instance *instance);

typedef struct Instances {
    Instance *items;
    int64_t count;
} Instances;

/* One for each item of a top-level list. Call instances_stop whatever the result. */
ThStatus instances_start(Instances *instances, Host *host, ThKind kind, const char *list_name,
                         ThError *error);
void instances_stop(Instances *instances);

#endif
