/* Finding plugin files, loading them and checking their versions. */
#ifndef CORE_PLUGINS_REGISTRY_H
#define CORE_PLUGINS_REGISTRY_H

#include <trainhost/averager.h>
#include <trainhost/backend.h>
#include <trainhost/communicator.h>
#include <trainhost/dataset.h>
#include <trainhost/logger.h>
#include <trainhost/media.h>
#include <trainhost/model.h>
#include <trainhost/optimizer.h>

#include "plugins/crashes.h"
#include "support/memory.h"
#include "support/paths.h"

typedef struct Plugin {
    ThKind kind;
    const char *name;
    const char *path;
    void *library; /* NULL for one that is part of the host */
    Suspect *suspect;
    uint32_t abi_minor;
    ThOptionTable options;
    union { /* a copy at this host's size: what an older plugin lacks is zero */
        ThTableHead head;
        ThModel model;
        ThDataset dataset;
        ThOptimizer optimizer;
        ThScheduler scheduler;
        ThAverager averager;
        ThLogger logger;
        ThBackend backend;
        ThCommunicator communicator;
        ThMedia media;
    };
} Plugin;

/* Zero is an empty registry. Plugins live until it is freed. */
typedef struct Registry {
    LIST(Plugin *) plugins;
    struct Registry *lender; /* if set, searches by name or kind go to this one */
    Pool pool;
} Registry;

void registry_free(Registry *registry);

ThStatus registry_load_file(Registry *registry, const char *path, const Plugin **plugin,
                            ThError *error);
/* As --plugin does: a path, or a bare name in the working directory or the search folders. */
ThStatus registry_load_argument(Registry *registry, const char *argument, const Plugin **plugin,
                                ThError *error);
/* One that is loaded, else NAME.so in the search folders. A kind of 0 takes any. */
ThStatus registry_find(Registry *registry, ThKind kind, const char *name, const Plugin **plugin,
                       ThError *error);
/* Among those that are loaded; NULL if there is none. */
const Plugin *registry_first_of_kind(const Registry *registry, ThKind kind);
bool registry_has(const Registry *registry, const char *name);
/* For a name that was stored in a file, which has no say in what code runs. It passes if the plugin
 * is loaded already or is one of the host's own, in its lib/trainhost. */
ThStatus registry_check_stored(const Registry *registry, const char *name, ThError *error);
/* Loads all that the search folders hold, and may warn of each file that will not load. */
void registry_load_all(Registry *registry, bool warns);

const char *kind_name(ThKind kind);

#endif
