#include "plugins/registry.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "config/options.h"
#include "support/files.h"
#include "support/message.h"
#include "support/names.h"

const char *kind_name(ThKind kind) {
    static const char *const names[] = {"unknown",      "model",    "dataset", "optimizer",
                                        "scheduler",    "averager", "logger",  "back end",
                                        "communicator", "media"};
    return names[kind > 0 && kind < TH_COUNT(names) ? kind : 0];
}

void registry_free(Registry *registry) {
    for (int64_t i = 0; i < registry->plugins.count; i++)
        if (registry->plugins.items[i]->library)
            dlclose(registry->plugins.items[i]->library);
    LIST_FREE(registry->plugins);
    pool_free(&registry->pool);
}

static Path installed_folder(void) {
    Path program = path_of_program();
    if (!program.text[0])
        return path_format("../lib/trainhost");
    return path_format("%s/lib/trainhost", path_folder(path_folder(program.text).text).text);
}

/* ---- Loading ---- */

/* The functions that a plugin of this kind must have, if it lacks one of them; else NULL. */
static const char *missing_functions(const Plugin *p) {
    const ThBackend *backend = &p->backend;
    const ThCommunicator *ranks = &p->communicator;
    switch (p->kind) {
    case TH_KIND_MODEL: return p->model.forward ? NULL : "forward";
    case TH_KIND_DATASET: return p->dataset.count && p->dataset.read ? NULL : "count and read";
    case TH_KIND_OPTIMIZER:
        return p->optimizer.base_rates && p->optimizer.update ? NULL : "base_rates and update";
    case TH_KIND_SCHEDULER: return p->scheduler.schedule ? NULL : "schedule";
    case TH_KIND_AVERAGER:
        return p->averager.is_due && p->averager.blend ? NULL : "is_due and blend";
    case TH_KIND_LOGGER: return p->logger.log ? NULL : "log";
    case TH_KIND_BACKEND:
        return (backend->real == TH_F32 || backend->real == TH_F64) && backend->allocate &&
                       backend->release && backend->upload && backend->download &&
                       backend->prepare && backend->launch
                   ? NULL
                   : "real, allocate, release, upload, download, prepare and launch";
    case TH_KIND_COMMUNICATOR:
        return (ranks->meet && ranks->transfer) || (ranks->connect && ranks->split &&
                                                    ranks->begin && ranks->await && ranks->poll)
                   ? NULL
                   : "meet and transfer, or connect, split, begin, await and poll";
    default: return p->media.write_clip ? NULL : "write_clip";
    }
}

static ThStatus check_version(const ThPlugin *found, ThError *error) {
    if (!found || found->size < offsetof(ThPlugin, kind))
        return th_refuse(error, "not a trainhost plugin: it gives no version");
    if (found->abi_major != TH_ABI_MAJOR || found->abi_minor > TH_ABI_MINOR)
        return th_refuse(error,
                         "built for plugin ABI version %u.%u, but this host has %d.%d; rebuild it "
                         "with this host's SDK, or use a host of its version",
                         found->abi_major, found->abi_minor, TH_ABI_MAJOR, TH_ABI_MINOR);
    return TH_OK;
}

static ThStatus read_description(Plugin *plugin, ThError *error) {
    ThEntry entry;
    void *symbol = dlsym(plugin->library, TH_ENTRY_NAME);
    if (!symbol)
        return th_refuse(error, "not a trainhost plugin: it does not export " TH_ENTRY_NAME);
    memcpy(&entry, &symbol, sizeof entry);
    const ThPlugin *found = entry();
    TH_TRY(check_version(found, error));
    if (found->size < offsetof(ThPlugin, options) + sizeof found->options || !found->name ||
        !found->table || found->kind < TH_KIND_MODEL || found->kind > TH_KIND_MEDIA)
        return th_refuse(error, "its description is incomplete; use a TH_*_PLUGIN macro");
    plugin->kind = found->kind;
    plugin->name = found->name;
    plugin->abi_minor = found->abi_minor;
    plugin->options = found->options;
    suspect_identify(plugin->suspect, kind_name(found->kind), found->name, symbol);
    size_t given, room = sizeof *plugin - offsetof(Plugin, head);
    memcpy(&given, found->table, sizeof given);
    memcpy((char *)plugin + offsetof(Plugin, head), found->table, given < room ? given : room);
    if (missing_functions(plugin))
        return th_refuse(error, "a %s plugin must have %s", kind_name(plugin->kind),
                         missing_functions(plugin));
    if (plugin->kind == TH_KIND_MODEL)
        TH_TRY(options_check_table(&plugin->model.predict_options, error));
    return options_check_table(&plugin->options, error);
}

/* dlerror's text without the path that it starts with. */
static const char *load_failure(const char *path) {
    const char *text = dlerror();
    size_t length = strlen(path);
    return !strncmp(text, path, length) && text[length] == ':' ? text + length + 2 : text;
}

/* Never unmapped: libraries such as OpenMP leave threads and exit handlers behind. */
static ThStatus open_library(Plugin *plugin, ThError *error) {
    if (!(plugin->library = dlopen(plugin->path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)))
        return th_refuse(error, "cannot be loaded as a plugin: %s", load_failure(plugin->path));
    return read_description(plugin, error);
}

ThStatus registry_load_file(Registry *registry, const char *path, const Plugin **plugin,
                            ThError *error) {
    Plugin *loaded = POOL_NEW(&registry->pool, Plugin, 1);
    if (!loaded ||
        !(loaded->path = pool_copy_text(&registry->pool, path_absolute(NULL, path).text)))
        return th_out_of_memory(error);
    if (!path_exists(path))
        return th_refuse(error, "%s: no such plugin file", path);
    loaded->suspect =
        suspect_add(loaded->path, !strcmp(path_folder(loaded->path).text, installed_folder().text));
    const Suspect *employer = suspect_employ(loaded->suspect);
    ThStatus status = th_within(path, open_library(loaded, error), error);
    suspect_employ(employer);
    if (status == TH_OK && !LIST_PUSH(registry->plugins, loaded))
        status = th_out_of_memory(error);
    if (status != TH_OK && loaded->library)
        dlclose(loaded->library);
    *plugin = loaded;
    return status;
}

/* ---- Searching ---- */

/* Those of TRAINHOST_PLUGIN_PATH, then the host's own. False past the last. */
static bool search_folder(int64_t index, Path *folder) {
    const char *list = getenv("TRAINHOST_PLUGIN_PATH");
    for (list = list ? list : ""; *(list += strspn(list, ":")); list += strcspn(list, ":"))
        if (index-- == 0) {
            *folder = path_format("%.*s", (int)strcspn(list, ":"), list);
            return true;
        }
    *folder = installed_folder();
    return index == 0;
}

static Path stem(const char *file_name) {
    int length = (int)strlen(file_name) - (path_has_ending(file_name, ".so") ? 3 : 0);
    return path_format("%.*s", length, file_name);
}

static bool locate(const char *name, Path *path) {
    Path folder;
    for (int64_t i = 0; search_folder(i, &folder); i++) {
        *path = path_format("%s/%s.so", folder.text, name);
        if (path_exists(path->text))
            return true;
    }
    return false;
}

static void visit_installed(void (*visit)(void *context, const char *name), void *context) {
    Path folder;
    for (int64_t i = 0; search_folder(i, &folder); i++) {
        FolderListing listing;
        ThError ignored; /* as in PATH, a folder need not exist */
        folder_list(folder.text, &listing, &ignored);
        for (int64_t j = 0; j < listing.names.count; j++)
            if (path_has_ending(listing.names.items[j], ".so"))
                visit(context, stem(listing.names.items[j]).text);
        folder_listing_free(&listing);
    }
}

static void offer(void *suggestion, const char *name) {
    suggestion_offer(suggestion, name);
}

static ThStatus not_found(const char *name, const char *elsewhere, ThError *error) {
    Suggestion suggestion = {.wrong = name};
    visit_installed(offer, &suggestion);
    return th_refuse(error,
                     "plugin not found: there is no %s.so in %sTRAINHOST_PLUGIN_PATH or %s%s", name,
                     elsewhere, installed_folder().text, suggestion_hint(&suggestion));
}

static const Plugin *find_loaded(const Registry *registry, ThKind kind, const char *name) {
    for (int64_t i = 0; i < registry->plugins.count; i++) {
        const Plugin *plugin = registry->plugins.items[i];
        if ((!kind || plugin->kind == kind) && (!name || !strcmp(plugin->name, name)))
            return plugin;
    }
    return NULL;
}

ThStatus registry_load_argument(Registry *registry, const char *argument, const Plugin **plugin,
                                ThError *error) {
    if (strchr(argument, '/') || (path_exists(argument) && !path_is_folder(argument)))
        return registry_load_file(registry, argument, plugin, error);
    Path name = stem(argument), path = path_format("%s.so", name.text);
    if (!path_exists(path.text) && !locate(name.text, &path))
        return not_found(name.text, "the working directory, ", error);
    return registry_load_file(registry, path.text, plugin, error);
}

static ThStatus find_or_load(Registry *registry, ThKind kind, const char *name,
                             const Plugin **plugin, ThError *error) {
    Path bare = stem(name), path;
    if ((*plugin = find_loaded(registry, kind, bare.text)))
        return TH_OK;
    if (strchr(name, '/'))
        return th_refuse(error, "\"%s\" is a path, not a plugin's name; load it with --plugin",
                         name);
    if (!locate(bare.text, &path))
        return not_found(bare.text, "", error);
    TH_TRY(registry_load_file(registry, path.text, plugin, error));
    if (kind && (*plugin)->kind != kind)
        return th_refuse(error, "\"%s\" is a plugin of the kind %s, not %s", name,
                         kind_name((*plugin)->kind), kind_name(kind));
    return TH_OK;
}

/* Loader threads look plugins up too. */
static pthread_mutex_t search_lock = PTHREAD_MUTEX_INITIALIZER;

ThStatus registry_find(Registry *registry, ThKind kind, const char *name, const Plugin **plugin,
                       ThError *error) {
    pthread_mutex_lock(&search_lock);
    ThStatus status =
        find_or_load(registry->lender ? registry->lender : registry, kind, name, plugin, error);
    pthread_mutex_unlock(&search_lock);
    return status;
}

const Plugin *registry_first_of_kind(const Registry *registry, ThKind kind) {
    pthread_mutex_lock(&search_lock);
    const Plugin *plugin = find_loaded(registry->lender ? registry->lender : registry, kind, NULL);
    pthread_mutex_unlock(&search_lock);
    return plugin;
}

bool registry_has(const Registry *registry, const char *name) {
    Path path;
    pthread_mutex_lock(&search_lock);
    bool is_loaded = find_loaded(registry->lender ? registry->lender : registry, 0, name);
    pthread_mutex_unlock(&search_lock);
    return is_loaded || locate(name, &path);
}

ThStatus registry_check_stored(const Registry *registry, const char *name, ThError *error) {
    if (find_loaded(registry, 0, name) ||
        (!strchr(name, '/') &&
         path_exists(path_format("%s/%s.so", installed_folder().text, name).text)))
        return TH_OK;
    return th_refuse(
        error,
        "it names the plugin \"%s\", which is not one of trainhost's own; if you trust "
        "that, load it with --plugin",
        name);
}

static void load_or_warn(void *registry, const char *name) {
    const Plugin *plugin;
    ThError error;
    if (registry_find(registry, 0, name, &plugin, &error) != TH_OK)
        message(TH_WARNING, "%s", error.message);
}

static void load_if_possible(void *registry, const char *name) {
    const Plugin *plugin;
    ThError ignored;
    registry_find(registry, 0, name, &plugin, &ignored);
}

void registry_load_all(Registry *registry, bool warns) {
    visit_installed(warns ? load_or_warn : load_if_possible, registry);
}
