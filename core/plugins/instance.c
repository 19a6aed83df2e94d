#include "plugins/instance.h"

#include "plugins/pretrained.h"

static ThStatus find_plugin(Host *host, ThKind kind, Section section, const char *fallback,
                            const Plugin **plugin, ThError *error) {
    json_t *given = json_object_get(section.json, "plugin");
    if (given && !json_is_string(given))
        return th_refuse(error, "%s.plugin: expected a name in quotes, but found %s", section.name,
                         json_brief(given).text);
    if (!given && !fallback)
        return th_refuse(error, "%s.plugin: no %s is named; `trainhost plugins` lists them",
                         section.name, kind_name(kind));
    const char *name = given ? json_string_value(given) : fallback;
    return th_within(section.name, registry_find(&host->registry, kind, name, plugin, error),
                     error);
}

const char *const *host_keys_of(ThKind kind) {
    static const char *const of_model[] = {"plugin", PRETRAINED_KEY, NULL};
    static const char *const of_optimizer[] = {"plugin", "groups", "layer_decay", NULL};
    static const char *const of_others[] = {"plugin", NULL};
    return kind == TH_KIND_MODEL ? of_model : kind == TH_KIND_OPTIMIZER ? of_optimizer : of_others;
}

ThStatus instance_configure(Instance *instance, Host *host, ThKind kind, Section section,
                            const char *fallback, ThError *error) {
    *instance = (Instance){0};
    TH_TRY(find_plugin(host, kind, section, fallback, &instance->plugin, error));
    const Plugin *plugin = instance->plugin;
    if (!(instance->self = pool_allocate(&instance->pool, 1, plugin->options.struct_size)) ||
        json_object_set_new(section.json, "plugin", json_string(plugin->name)) != 0)
        return th_out_of_memory(error);
    if (!section.other_keys)
        section.other_keys = host_keys_of(kind);
    return options_read(section, &plugin->options, instance->self, &instance->pool, error);
}

ThStatus instance_start(Instance *instance, Host *host, ThKind kind, Section section,
                        const char *fallback, ThError *error) {
    TH_TRY(instance_configure(instance, host, kind, section, fallback, error));
    const Plugin *plugin = instance->plugin;
    instance->is_started = true;
    if (plugin->head.start)
        TH_TRY(th_within(section.name, plugin->head.start(instance->self, &host->services, error),
                         error));
    return options_write(section.json, &plugin->options, instance->self, error);
}

ThStatus instance_start_section(Instance *instance, Host *host, ThKind kind, const char *fallback,
                                ThError *error) {
    Section section = {.config = &host->config, .name = kind_name(kind)};
    *instance = (Instance){0};
    TH_TRY(config_section(&host->config, section.name, &section.json, error));
    return instance_start(instance, host, kind, section, fallback, error);
}

ThStatus instance_start_named(Instance *instance, Host *host, ThKind kind, const char *name,
                              const char *options, ThError *error) {
    Section section = {&host->config, json_loads(options ? options : "{}", 0, NULL), name, NULL};
    *instance = (Instance){0};
    ThStatus status = json_is_object(section.json)
                          ? instance_start(instance, host, kind, section, name, error)
                          : th_refuse(error, "the options of %s are not a JSON object", name);
    json_decref(section.json);
    return status;
}

void instance_stop(Instance *instance) {
    if (instance->is_started && instance->plugin->head.stop) {
        /* A closing free() is compiled as a jump, which takes the plugin off the stack. */
        const Suspect *employer = suspect_employ(instance->plugin->suspect);
        instance->plugin->head.stop(instance->self);
        suspect_employ(employer);
    }
    pool_free(&instance->pool);
    *instance = (Instance){0};
}

ThStatus instances_start(Instances *instances, Host *host, ThKind kind, const char *list_name,
                         ThError *error) {
    json_t *list;
    *instances = (Instances){0};
    TH_TRY(config_list(&host->config, list_name, &list, error));
    if (!(instances->items = NEW(Instance, (int64_t)json_array_size(list))))
        return th_out_of_memory(error);
    for (size_t i = 0; i < json_array_size(list); i++) {
        Path name = path_format("%s.%zu", list_name, i);
        Section section = {&host->config, json_array_get(list, i), name.text, NULL};
        TH_TRY(instance_start(&instances->items[instances->count++], host, kind, section, NULL,
                              error));
    }
    return TH_OK;
}

void instances_stop(Instances *instances) {
    for (int64_t i = 0; i < instances->count; i++)
        instance_stop(&instances->items[i]);
    memory_free(instances->items);
    *instances = (Instances){0};
}
