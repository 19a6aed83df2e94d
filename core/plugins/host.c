#include "plugins/host.h"

#include <sched.h>

#include "data/borrowed.h"
#include "formats/json_records.h"
#include "formats/tar.h"
#include "formats/tensor_file.h"
#include "formats/tensor_listing.h"
#include "formats/text.h"
#include "formats/utf8.h"
#include "model/frozen.h"
#include "support/message.h"
#include "support/walk.h"

/* ---- Services ---- */

static void show_message(const ThHost *services, ThLevel level, const char *text) {
    (void)services;
    message(level, "%s", text);
}

static ThStatus read_tensors(const ThHost *services, const char *path, ThBatch *batch,
                             ThError *error) {
    (void)services;
    return tensor_file_read_all(path, batch, error);
}

static ThStatus read_tensor(const ThHost *services, const char *path, const char *name,
                            const ThArray *to, ThError *error) {
    (void)services;
    TensorFile file;
    ThStatus status = tensor_file_open(&file, path, error);
    const TensorEntry *entry = status == TH_OK ? tensor_file_find(&file, name) : NULL;
    if (entry && th_shape_count(&entry->shape) == th_shape_count(&to->shape))
        status = tensor_file_read(&file, entry, to->dtype, to->data, error);
    else if (status == TH_OK)
        status = th_refuse(error, "%s has no tensor \"%s\" of the size of %s", path, name,
                           th_shape_text(&to->shape).text);
    tensor_file_close(&file);
    return status;
}

static ThStatus list_tensors(const ThHost *services, const char *path, ThStoredVisitor visit,
                             void *context, ThError *error) {
    (void)services;
    return tensor_file_list(path, visit, context, error);
}

static ThStatus set_fact(const ThHost *services, const char *name, const char *text,
                         ThError *error) {
    if (text && !is_utf8(text))
        return th_refuse(error, "the fact \"%s\" is not UTF-8 text", name);
    if (json_object_set_new(((const Host *)services)->facts, name, json_string(text)) != 0)
        return th_fail(error, "the fact \"%s\" has no text, or memory ran out", name);
    return TH_OK;
}

static const char *get_fact(const ThHost *services, const char *name) {
    return json_string_value(json_object_get(((const Host *)services)->facts, name));
}

static const void *get_extension(const ThHost *services, const char *name) {
    (void)services;
    (void)name;
    return NULL;
}

static ThStatus walk_folder(const ThHost *services, const char *path, ThFileVisitor visit,
                            void *context, ThError *error) {
    (void)services;
    return folder_walk(path, visit, context, error);
}

static ThStatus walk_tar(const ThHost *services, const char *path, ThMemberVisitor visit,
                         void *context, ThError *error) {
    (void)services;
    return tar_walk(path, visit, context, error);
}

static ThStatus read_text(const ThHost *services, const char *path, int64_t most_bytes, char **text,
                          ThError *error) {
    (void)services;
    return text_file_read(path, most_bytes, text, error);
}

static ThStatus read_member_text(const ThHost *services, const ThLocation *member, char **text,
                                 ThError *error) {
    (void)services;
    return text_member_read(member, text, error);
}

static void free_text(const ThHost *services, char *text) {
    (void)services;
    memory_free(text);
}

static void shed_text(const ThHost *services, char **kept, const char *cursor) {
    (void)services;
    text_shed(kept, cursor);
}

static ThStatus visit_records(const ThHost *services, char *text, int64_t *line,
                              ThJsonVisitor visit, void *context, ThError *error) {
    (void)services;
    return json_records_visit(text, line, visit, context, error);
}

static int64_t allowed_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

ThStatus host_open(Host *host, const char *config_path, ThError *error) {
    *host = (Host){.services = {.size = sizeof(ThHost),
                                .abi_major = TH_ABI_MAJOR,
                                .abi_minor = TH_ABI_MINOR,
                                .threads = allowed_cores(),
                                .message = show_message,
                                .read_tensors = read_tensors,
                                .read_tensor = read_tensor,
                                .list_tensors = list_tensors,
                                .set_fact = set_fact,
                                .fact = get_fact,
                                .extension = get_extension,
                                .rank_count = 1,
                                .local_rank_count = 1,
                                .walk_folder = walk_folder,
                                .walk_tar = walk_tar,
                                .read_text = read_text,
                                .read_member_text = read_member_text,
                                .free_text = free_text,
                                .shed_text = shed_text,
                                .visit_records = visit_records,
                                .read_sample = borrowed_read_sample,
                                .open_frozen = frozen_open},
                   .facts = json_object()};
    return host->facts ? config_load(&host->config, config_path, error) : th_out_of_memory(error);
}

ThStatus host_open_within(Host *host, Host *parent, ThError *error) {
    json_t *backend;
    TH_TRY(host_open(host, NULL, error));
    host->services = parent->services;
    host->registry.lender = parent->registry.lender ? parent->registry.lender : &parent->registry;
    host->device = parent->device;
    host->frozen_dtype = parent->frozen_dtype;
    TH_TRY(config_section(&parent->config, "backend", &backend, error));
    return json_object_set(host->config.root, "backend", backend) ? th_out_of_memory(error) : TH_OK;
}

void host_close(Host *host) {
    config_free(&host->config);
    registry_free(&host->registry);
    json_decref(host->facts);
    pool_free(&host->pool);
}

/* ---- The top level of the config ---- */

typedef struct Settings {
    const char *output, *device;
    int64_t seed;
} Settings;

static const ThOption options[] = {
    TH_PATH(Settings, output, NULL, "The run's folder; runs/<model> in the working directory"),
    TH_INT(Settings, seed, 0, "Decides the initial weights, the order of samples and every draw"),
    TH_STRING(Settings, device, "auto", "auto, cpu, cuda, reference, or another back end's name"),
};
const ThOptionTable host_options = TH_OPTION_TABLE(Settings, options);

ThStatus host_read_settings(Host *host, ThError *error) {
    static const char *const sections[] = {
        "model",      "dataset", "optimizer",  "scheduler", "averaging", "loggers",
        "train",      "backend", "validation", "parallel",  "predict",   "metadata",
        "checkpoint", "log",     "lora",       "$schema",   NULL};
    Settings settings = {0};
    TH_TRY(options_read((Section){&host->config, host->config.root, "", sections}, &host_options,
                        &settings, &host->pool, error));
    host->services.output = settings.output;
    host->services.seed = (uint64_t)settings.seed;
    host->device = settings.device;
    return options_write(host->config.root, &host_options, &settings, error);
}

static ThStatus name_in_section(Host *host, const char *name, const Plugin *plugin,
                                ThError *error) {
    json_t *section;
    TH_TRY(config_section(&host->config, name, &section, error));
    if (json_object_get(section, "plugin"))
        return TH_OK;
    return json_object_set_new(section, "plugin", json_string(plugin->name))
               ? th_out_of_memory(error)
               : TH_OK;
}

static ThStatus name_in_list(Host *host, const char *name, const Plugin *plugin, ThError *error) {
    json_t *list;
    TH_TRY(config_list(&host->config, name, &list, error));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *listed = json_string_value(json_object_get(json_array_get(list, i), "plugin"));
        if (listed && !strcmp(listed, plugin->name))
            return TH_OK;
    }
    return json_array_append_new(list, json_pack("{s:s}", "plugin", plugin->name))
               ? th_out_of_memory(error)
               : TH_OK;
}

ThStatus host_default_loggers(Host *host, ThError *error) {
    json_t *given = json_object_get(host->config.root, "loggers");
    if (given && !json_is_null(given))
        return TH_OK;
    json_t *defaults = json_pack("[{s:s}, {s:s}]", "plugin", "console", "plugin", "csv");
    return json_object_set_new(host->config.root, "loggers", defaults) ? th_out_of_memory(error)
                                                                       : TH_OK;
}

ThStatus host_add_plugin(Host *host, const char *argument, ThError *error) {
    const Plugin *plugin;
    TH_TRY(registry_load_argument(&host->registry, argument, &plugin, error));
    switch (plugin->kind) {
    case TH_KIND_MODEL:
    case TH_KIND_DATASET:
    case TH_KIND_OPTIMIZER:
    case TH_KIND_SCHEDULER: return name_in_section(host, kind_name(plugin->kind), plugin, error);
    case TH_KIND_AVERAGER: return name_in_list(host, "averaging", plugin, error);
    case TH_KIND_LOGGER: return name_in_list(host, "loggers", plugin, error);
    case TH_KIND_BACKEND:
        return json_object_get(host->config.root, "device")
                   ? TH_OK
                   : config_set_text(&host->config, "device", plugin->name, error);
    default: return TH_OK;
    }
}
