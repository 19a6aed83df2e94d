#include "checkpoint/changes.h"

#include "lora/settings.h"
#include "support/message.h"

static const char *plugin_of(const json_t *section) {
    const char *name = json_string_value(json_object_get(section, "plugin"));
    return name ? name : "";
}

const json_t *item_for_plugin(const json_t *list, const char *plugin) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!strcmp(plugin_of(json_array_get(list, i)), plugin))
            return json_array_get(list, i);
    return NULL;
}

static ThStatus refuse(const char *section, const char *key, const json_t *saved, const json_t *now,
                       ThError *error) {
    return th_refuse(
        error,
        "%s.%s was %s and is now %s, which the saved state does not fit; change it back, or "
        "start a new run%s",
        section, key, json_brief(saved).text, json_brief(now).text,
        strcmp(section, "lora") != 0 ? " from these weights with train.init" : "");
}

/* An option that the checkpoint does not have came with a later version, and is let pass. */
static ThStatus check_options(const ThOptionTable *table, const char *name, const json_t *saved,
                              const json_t *now, ThError *error) {
    for (int64_t i = 0; i < table->count; i++) {
        ThOption option = option_at(table, i);
        const json_t *was = option.fixed ? json_object_get(saved, option.name) : NULL;
        if (was && !json_equal(was, json_object_get(now, option.name)))
            return refuse(name, option.name, was, json_object_get(now, option.name), error);
    }
    return TH_OK;
}

static ThStatus check_lora(const json_t *saved, const json_t *now, ThError *error) {
    if (json_is_object(saved) != json_is_object(now))
        return th_refuse(error,
                         "the checkpoint was trained %s the section \"lora\"; change that back, or "
                         "start a new run with another --output",
                         json_is_object(saved) ? "with" : "without");
    return check_options(&lora_options, "lora", saved, now, error);
}

static ThStatus check_plugin(Host *host, ThKind kind, const char *name, const json_t *saved,
                             const json_t *now, ThError *error) {
    const Plugin *plugin;
    if (strcmp(plugin_of(saved), plugin_of(now)) != 0)
        return refuse(name, "plugin", json_object_get(saved, "plugin"),
                      json_object_get(now, "plugin"), error);
    TH_TRY(registry_find(&host->registry, kind, plugin_of(now), &plugin, error));
    return check_options(&plugin->options, name, saved, now, error);
}

ThStatus changes_check(Host *host, const json_t *saved_config, ThError *error) {
    const ThKind kinds[] = {TH_KIND_MODEL, TH_KIND_OPTIMIZER};
    for (int64_t i = 0; i < TH_COUNT(kinds); i++) {
        const char *name = kind_name(kinds[i]);
        TH_TRY(check_plugin(host, kinds[i], name, json_object_get(saved_config, name),
                            json_object_get(host->config.root, name), error));
    }
    TH_TRY(check_lora(json_object_get(saved_config, "lora"),
                      json_object_get(host->config.root, "lora"), error));
    const json_t *averagers = json_object_get(host->config.root, "averaging");
    for (size_t i = 0; i < json_array_size(averagers); i++) {
        const json_t *now = json_array_get(averagers, i);
        const json_t *saved =
            item_for_plugin(json_object_get(saved_config, "averaging"), plugin_of(now));
        if (saved)
            TH_TRY(check_plugin(host, TH_KIND_AVERAGER, path_format("averaging.%zu", i).text, saved,
                                now, error));
    }
    return TH_OK;
}

static JsonBrief brief_or_unset(const json_t *value) {
    return value && !json_is_null(value) ? json_brief(value) : (JsonBrief){"unset"};
}

static void list_differences(const char *path, const json_t *saved, const json_t *now) {
    const char *key, *dot = path[0] ? "." : "";
    json_t *value;
    if (json_equal(saved ? saved : json_null(), now ? now : json_null()) || !strcmp(path, "output"))
        return;
    if (json_is_object(saved) && json_is_object(now)) {
        json_object_foreach((json_t *)now, key, value) {
            list_differences(path_format("%s%s%s", path, dot, key).text,
                             json_object_get(saved, key), value);
        }
        json_object_foreach((json_t *)saved, key, value) {
            if (!json_object_get(now, key))
                list_differences(path_format("%s%s%s", path, dot, key).text, value, NULL);
        }
    } else if (json_is_object(json_array_get(saved, 0)) &&
               json_array_size(saved) == json_array_size(now)) {
        for (size_t i = 0; i < json_array_size(now); i++)
            list_differences(path_format("%s.%zu", path, i).text, json_array_get(saved, i),
                             json_array_get(now, i));
    } else {
        message(TH_INFO, "changed: %s was %s, is now %s", path, brief_or_unset(saved).text,
                brief_or_unset(now).text);
    }
}

void changes_list(const Host *host, const json_t *saved_config) {
    list_differences("", saved_config, host->config.root);
}
