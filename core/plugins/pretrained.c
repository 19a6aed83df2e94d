#include "plugins/pretrained.h"

static Path config_file(const char *folder) {
    return path_format("%s/config.json", folder);
}

static bool is_unset(const json_t *value) {
    return !value || json_is_null(value);
}

/* A published folder may hold several models, each in a folder of its own. */
static ThStatus find_part(const Plugin *model, Path *folder, ThError *error) {
    const char *parts = model->model.pretrained_parts;
    if (path_exists(config_file(folder->text).text))
        return TH_OK;
    for (const char *at = parts; at && *at;) {
        int length = (int)strcspn(at, "|");
        Path part = path_format("%s/%.*s", folder->text, length, at);
        if (path_exists(config_file(part.text).text)) {
            *folder = part;
            return TH_OK;
        }
        at += length + (at[length] == '|');
    }
    if (!path_is_folder(folder->text))
        return th_refuse(error, "there is no folder %s", folder->text);
    return th_refuse(error, "%s has no config.json%s%s", folder->text,
                     parts ? ", of its own or in " : "", parts ? parts : "");
}

/* As in a run's config.json, which must go on working when the folder is gone. */
static bool lists_every_option(const json_t *section, const ThOptionTable *table) {
    for (int64_t i = 0; i < table->count; i++)
        if (option_at(table, i).name && !json_object_get(section, option_at(table, i).name))
            return false;
    return true;
}

/* The values are checked apart from the user's own, so that a message names the right file. A
 * downloaded file has no say in which other files are read, so its paths are passed over. */
static ThStatus take_options(Host *host, json_t *section, const ThOptionTable *table,
                             const json_t *published, json_t *taken, ThError *error) {
    if (!json_is_object(published))
        return th_refuse(error, "expected an object, {...}");
    for (int64_t i = 0; i < table->count; i++) {
        ThOption option = option_at(table, i);
        json_t *value = option.name ? json_object_get(published, option.name) : NULL;
        if (!is_unset(value) && option_item_type(&option) != TH_OPTION_PATH &&
            is_unset(json_object_get(section, option.name)) &&
            json_object_set(taken, option.name, value) != 0)
            return th_out_of_memory(error);
    }
    void *scratch = pool_allocate(&host->pool, 1, table->struct_size);
    if (!scratch)
        return th_out_of_memory(error);
    TH_TRY(options_read((Section){&host->config, taken, "", .waives_required = true}, table,
                        scratch, &host->pool, error));
    return json_object_update(section, taken) != 0 ? th_out_of_memory(error) : TH_OK;
}

static ThStatus read_options(Host *host, json_t *section, const Plugin *model, Path *folder,
                             ThError *error) {
    TH_TRY(find_part(model, folder, error));
    Path path = config_file(folder->text);
    json_t *published, *taken;
    TH_TRY(json_read_file(path.text, &published, error));
    ThStatus status = (taken = json_object())
                          ? take_options(host, section, &model->options, published, taken, error)
                          : th_out_of_memory(error);
    json_decref(taken);
    json_decref(published);
    return th_within(path.text, status, error);
}

static ThStatus apply(Host *host, json_t *section, const Plugin *model, bool may_be_absent,
                      ThError *error) {
    const json_t *given = json_object_get(section, PRETRAINED_KEY);
    const char *text = config_text(&host->config, given);
    if (!text || !text[0])
        return th_refuse(error, "expected a path in quotes, but found %s", json_brief(given).text);
    Path folder = config_path(&host->config, given);
    if (path_exists(folder.text) ||
        !(may_be_absent || lists_every_option(section, &model->options)))
        TH_TRY(read_options(host, section, model, &folder, error));

    if (!(host->pretrained = pool_copy_text(&host->pool, folder.text)))
        return th_out_of_memory(error);
    TH_TRY(config_set_text(&host->config, "model." PRETRAINED_KEY, folder.text, error));
    return host->services.set_fact(&host->services, PRETRAINED_KEY, folder.text, error);
}

bool pretrained_is_named(const Host *host) {
    return !is_unset(json_object_get(json_object_get(host->config.root, "model"), PRETRAINED_KEY));
}

ThStatus pretrained_apply(Host *host, bool may_be_absent, ThError *error) {
    json_t *section = json_object_get(host->config.root, "model");
    const char *name = json_string_value(json_object_get(section, "plugin"));
    const Plugin *model;
    if (!pretrained_is_named(host))
        return TH_OK;
    if (!name)
        return th_refuse(error, "model.plugin: name the model that reads model." PRETRAINED_KEY);
    TH_TRY(th_within("model", registry_find(&host->registry, TH_KIND_MODEL, name, &model, error),
                     error));
    return th_within("model." PRETRAINED_KEY, apply(host, section, model, may_be_absent, error),
                     error);
}

Path starting_weights(const Host *host) {
    const json_t *init = json_object_get(json_object_get(host->config.root, "train"), "init");
    return config_text(&host->config, init)
               ? config_path(&host->config, init)
               : path_format("%s", host->pretrained ? host->pretrained : "");
}
