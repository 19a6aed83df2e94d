#include "config/config.h"

#include <stdlib.h>

#include "formats/utf8.h"

ThStatus config_load(Config *config, const char *path, ThError *error) {
    *config = (Config){.typed = json_array()};
    config->folder = path_folder(path_absolute(NULL, path ? path : "run.json").text);
    if (path)
        TH_TRY(json_read_file(path, &config->root, error));
    else
        config->root = json_object();
    if (!config->root || !config->typed)
        return th_out_of_memory(error);
    if (!json_is_object(config->root))
        return th_refuse(error, "%s must hold a JSON object, {...}, not %s", path,
                         json_brief(config->root).text);
    return TH_OK;
}

void config_free(Config *config) {
    json_decref(config->root);
    json_decref(config->typed);
    config->root = config->typed = NULL;
}

/* The position that `key` names in a list; one past the end appends. -1 if there is none. */
static int64_t list_position(const json_t *list, const char *key) {
    char *end;
    long position = strtol(key, &end, 10);
    return end != key && !*end && position >= 0 && (size_t)position <= json_array_size(list)
               ? position
               : -1;
}

static ThStatus find_child(json_t *parent, const char *key, json_t **child, ThError *error) {
    if (json_is_object(parent) && key[0]) {
        *child = json_object_get(parent, key);
        return TH_OK;
    }
    if (!json_is_array(parent))
        return th_refuse(error, "%s has no part \"%s\"", json_brief(parent).text, key);
    if (list_position(parent, key) < 0)
        return th_refuse(error, "\"%s\" is no position in a list of %zu; they count from 0", key,
                         json_array_size(parent));
    *child = json_array_get(parent, (size_t)list_position(parent, key));
    return TH_OK;
}

static ThStatus put_child(json_t *parent, const char *key, json_t *child, ThError *error) {
    size_t position = (size_t)list_position(parent, key);
    int failed = json_is_object(parent)               ? json_object_set(parent, key, child)
                 : position < json_array_size(parent) ? json_array_set(parent, position, child)
                                                      : json_array_append(parent, child);
    return failed ? th_out_of_memory(error) : TH_OK;
}

/* `keys` is cut up on the way. */
static ThStatus put_at(json_t *parent, char *keys, json_t *value, ThError *error) {
    char *rest = strchr(keys, '.');
    if (rest)
        *rest++ = '\0';
    json_t *child;
    TH_TRY(find_child(parent, keys, &child, error));
    if (!rest)
        return put_child(parent, keys, value, error);
    if (!child || json_is_null(child)) {
        child = rest[0] == '0' && (!rest[1] || rest[1] == '.') ? json_array() : json_object();
        ThStatus status = put_child(parent, keys, child, error);
        json_decref(child);
        TH_TRY(status);
    }
    return put_at(child, rest, value, error);
}

/* Takes over `value`. */
static ThStatus put_typed(Config *config, Path key, json_t *value, const char *text,
                          ThError *error) {
    if (!value)
        return th_refuse(error, "the value is not UTF-8 text");
    if (json_array_append_new(config->typed, json_pack("[os]", value, text)) != 0)
        return th_out_of_memory(error);
    return put_at(config->root, key.text, value, error);
}

ThStatus config_override(Config *config, const char *assignment, ThError *error) {
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return th_refuse(error, "--set %s: write KEY=VALUE, as in train.steps=100", assignment);
    Path key = path_format("%.*s", (int)(equals - assignment), assignment);
    if (!is_utf8(key.text))
        return th_refuse(error, "--set %s: the key is not UTF-8 text", key.text);
    json_t *value = json_loads(equals + 1, JSON_DECODE_ANY, NULL);
    ThStatus status =
        put_typed(config, key, value ? value : json_string(equals + 1), equals + 1, error);
    return th_within(path_format("--set %s", key.text).text, status, error);
}

ThStatus config_set_text(Config *config, const char *key, const char *text, ThError *error) {
    return th_within(key, put_typed(config, path_format("%s", key), json_string(text), text, error),
                     error);
}

static ThStatus get_or_make(Config *config, const char *name, json_t *(*make)(void), json_t **value,
                            ThError *error) {
    *value = json_object_get(config->root, name);
    if (*value && !json_is_null(*value))
        return TH_OK;
    return json_object_set_new(config->root, name, *value = make()) ? th_out_of_memory(error)
                                                                    : TH_OK;
}

ThStatus config_section(Config *config, const char *name, json_t **section, ThError *error) {
    TH_TRY(get_or_make(config, name, json_object, section, error));
    if (json_is_string(*section))
        return th_refuse(
            error, "%s: expected an object, but found %s; a plugin is chosen with {\"plugin\": %s}",
            name, json_brief(*section).text, json_brief(*section).text);
    if (!json_is_object(*section))
        return th_refuse(error, "%s: expected an object, {...}, but found %s", name,
                         json_brief(*section).text);
    return TH_OK;
}

ThStatus config_list(Config *config, const char *name, json_t **list, ThError *error) {
    TH_TRY(get_or_make(config, name, json_array, list, error));
    bool is_valid = json_is_array(*list);
    for (size_t i = 0; i < json_array_size(*list); i++)
        is_valid &= json_is_object(json_array_get(*list, i));
    if (!is_valid)
        return th_refuse(error, "%s: expected a list such as [{\"plugin\": ...}], but found %s",
                         name, json_brief(*list).text);
    return TH_OK;
}

static bool contains(const json_t *whole, const json_t *part) {
    const char *key;
    json_t *item;
    bool found = whole == part;
    for (size_t i = 0; i < json_array_size(whole); i++)
        found |= contains(json_array_get(whole, i), part);
    json_object_foreach((json_t *)whole, key, item) {
        found |= contains(item, part);
    }
    return found;
}

bool config_was_typed(const Config *config, const json_t *value) {
    return contains(config->typed, value);
}

const char *config_text(const Config *config, const json_t *value) {
    for (size_t i = 0; json_is_number(value) && i < json_array_size(config->typed); i++) {
        const json_t *pair = json_array_get(config->typed, i);
        if (json_array_get(pair, 0) == value)
            return json_string_value(json_array_get(pair, 1));
    }
    return json_string_value(value);
}

Path config_path(const Config *config, const json_t *value) {
    return path_absolute(config_was_typed(config, value) ? NULL : config->folder.text,
                         config_text(config, value));
}
