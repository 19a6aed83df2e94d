/* A JSON Schema of the config, from the options that the host and the plugins at hand declare. */
#include "config/schema.h"

#include "cli/command.h"
#include "cli/sections.h"
#include "formats/json.h"
#include "train/groups.h"

/* Each function gives NULL if there is no memory, and takes over the values that it is given. */

/* An object with these properties and the table's, and no others. */
static json_t *closed_object(json_t *properties, const ThOptionTable *table) {
    if (!schema_add_options(properties, table)) {
        json_decref(properties);
        return NULL;
    }
    return json_pack("{s:[s,s], s:o, s:b}", "type", "object", "null", "properties", properties,
                     "additionalProperties", false);
}

static json_t *options_of(const Plugin *plugin) {
    json_t *others =
        plugin->kind == TH_KIND_BACKEND ? json_object() : json_pack("{s:{}}", "plugin");
    bool has_memory = schema_add_options(others, added_options(plugin->kind));
    if (plugin->kind == TH_KIND_OPTIMIZER)
        has_memory &=
            !json_object_set_new(others, "groups",
                                 json_pack("{s:[s,s], s:o}", "type", "array", "null", "items",
                                           closed_object(json_object(), &group_options)));
    if (has_memory)
        return closed_object(others, &plugin->options);
    json_decref(others);
    return NULL;
}

static json_t *having(const char *key, json_t *schema) {
    return json_pack("{s:{s:o}}", "properties", key, schema);
}

static json_t *needing(const char *key, json_t *schema) {
    return json_pack("{s:s, s:{s:o}, s:[s]}", "type", "object", "properties", key, schema,
                     "required", key);
}

static json_t *naming(const char *key, const Plugin *plugin) {
    return needing(key, json_pack("{s:s}", "const", plugin->name));
}

static bool add_rule(json_t *rules, json_t *condition, json_t *consequence) {
    return !json_array_append_new(rules,
                                  json_pack("{s:o, s:o}", "if", condition, "then", consequence));
}

/* A plugin that is not at hand may have any options. */
static json_t *plugin_section(const Registry *registry, const PluginSection *section) {
    json_t *schema = json_pack("{s:[s,s], s:{s:{s:s, s:[]}}, s:[{}]}", "type", "object", "null",
                               "properties", "plugin", "type", "string", "examples", "allOf");
    json_t *names = json_object_get(
        json_object_get(json_object_get(schema, "properties"), "plugin"), "examples");
    bool has_memory = schema != NULL;
    for (int64_t i = 0; has_memory && i < registry->plugins.count; i++) {
        const Plugin *plugin = registry->plugins.items[i];
        if (plugin->kind != section->kind)
            continue;
        bool is_fallback = section->fallback && !strcmp(section->fallback, plugin->name);
        json_t *is_meant = is_fallback ? having("plugin", json_pack("{s:s}", "const", plugin->name))
                                       : naming("plugin", plugin);
        has_memory = add_rule(json_object_get(schema, "allOf"), is_meant, options_of(plugin)) &&
                     !json_array_append_new(names, json_string(plugin->name));
    }
    if (!has_memory) {
        json_decref(schema);
        return NULL;
    }
    return section->is_list ? json_pack("{s:[s,s], s:o}", "type", "array", "null", "items", schema)
                            : schema;
}

static json_t *top_level(const Registry *registry) {
    json_t *keys =
        json_pack("{s:{}, s:{}, s:{}, s:{}}", "$schema", "metadata", "predict", "backend");
    bool has_memory = true;
    for (const PluginSection *section = plugin_sections; section->name; section++)
        has_memory &= !json_object_set_new(keys, section->name, plugin_section(registry, section));
    for (const HostSection *section = host_sections; section->name; section++) {
        if (!section->is_key)
            continue;
        json_t *others = strcmp(section->name, "validation") != 0
                             ? json_object()
                             : json_pack("{s:{s:s}}", "dataset", "$ref", "#/properties/dataset");
        has_memory &=
            !json_object_set_new(keys, section->name, closed_object(others, section->options));
    }
    if (has_memory)
        return closed_object(keys, &host_options);
    json_decref(keys);
    return NULL;
}

/* The model decides the keys of "predict", and the device those of "backend". */
static bool add_rules_across_sections(json_t *rules, const Registry *registry) {
    bool has_memory = true;
    for (int64_t i = 0; i < registry->plugins.count; i++) {
        const Plugin *plugin = registry->plugins.items[i];
        if (plugin->kind == TH_KIND_MODEL)
            has_memory &= add_rule(
                rules, needing("model", naming("plugin", plugin)),
                having("predict", closed_object(json_object(), &plugin->model.predict_options)));
        if (plugin->kind == TH_KIND_BACKEND)
            has_memory &=
                add_rule(rules, naming("device", plugin), having("backend", options_of(plugin)));
    }
    return has_memory;
}

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    (void)arguments;
    registry_load_all(&host->registry, true);
    json_t *schema = top_level(&host->registry);
    bool has_memory = !json_object_update_new(
                          schema, json_pack("{s:s, s:s, s:[{}]}", "$schema",
                                            "http://json-schema.org/draft-07/schema#", "title",
                                            "The config of a trainhost run", "allOf")) &&
                      add_rules_across_sections(json_object_get(schema, "allOf"), &host->registry);
    ThStatus status = has_memory ? json_print(schema, error) : th_out_of_memory(error);
    json_decref(schema);
    return status;
}

const Command schema_command = {
    .name = "schema",
    .summary = "Prints a JSON Schema of the config, for an editor to check and complete it",
    .example = "schema --plugin mine.so > run.schema.json",
    .flags =
        (const Flag[]){{"--plugin", "FILE", "Loads a further plugin", .repeatable = true}, {0}},
    .run = run,
};
