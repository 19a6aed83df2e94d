#include "check/stage.h"

#include "check/specimens.h"

json_t *stage_copy(const json_t *value) {
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref((json_t *)value);
    json_t *copy = json_is_array(value) ? json_array() : json_object(), *item;
    const char *key;
    int failures = 0;
    for (size_t i = 0; i < json_array_size(value); i++)
        failures |= json_array_append_new(copy, stage_copy(json_array_get(value, i)));
    json_object_foreach((json_t *)value, key, item) {
        failures |= json_object_set_new(copy, key, stage_copy(item));
    }
    if (failures)
        json_decref(copy);
    return failures ? NULL : copy;
}

bool stage_has_data(const Check *check) {
    return check->plugin->kind == TH_KIND_MODEL &&
           json_object_size(json_object_get(check->host->config.root, "dataset"));
}

/* `keys` ends with NULL. */
static ThStatus take_over(Host *stage, const Host *host, const char *const *keys, ThError *error) {
    for (; *keys; keys++) {
        const json_t *value = json_object_get(host->config.root, *keys);
        if (value && json_object_set_new(stage->config.root, *keys, stage_copy(value)) != 0)
            return th_out_of_memory(error);
    }
    return TH_OK;
}

static ThStatus place_plugin(Host *stage, const Check *check, ThError *error) {
    json_t *section = stage_copy(check->section);
    const char *key = kind_name(check->plugin->kind);
    if (check->plugin->kind == TH_KIND_AVERAGER) {
        key = "averaging";
        section = json_pack("[o]", section);
    } else if (check->plugin->kind == TH_KIND_BACKEND) {
        key = "backend";
        json_object_del(section, "plugin");
    } else if (check->plugin->kind == TH_KIND_OPTIMIZER) { /* these name another's parameters */
        json_object_del(section, "groups");
        json_object_del(section, "layer_decay");
    }
    if (json_object_set_new(stage->config.root, key, section) != 0)
        return th_out_of_memory(error);
    return check->plugin->kind == TH_KIND_BACKEND
               ? config_set_text(&stage->config, "device", check->plugin->name, error)
               : TH_OK;
}

static ThStatus fill_config(Host *stage, const Check *check, ThError *error) {
    static const char *const of_all[] = {"seed", "device", "backend", NULL};
    static const char *const of_model[] = {"dataset", "optimizer", "scheduler", "train",
                                           "predict", "lora",      NULL};
    Config *config = &stage->config;
    TH_TRY(take_over(stage, check->host, of_all, error));
    if (check->plugin->kind == TH_KIND_MODEL)
        TH_TRY(take_over(stage, check->host, of_model, error));
    else
        TH_TRY(config_set_text(config, "model.plugin", SPECIMEN_MODEL, error));
    if (!stage_has_data(check))
        TH_TRY(config_set_text(config, "dataset.plugin", SPECIMEN_DATASET, error));
    TH_TRY(config_override(config, "loggers=[]", error));
    TH_TRY(config_override(
        config, "log={\"level\": \"error\", \"report\": false, \"samples_every\": 0}", error));
    TH_TRY(config_override(config, "checkpoint.every=0", error));
    return place_plugin(stage, check, error);
}

ThStatus stage_open(Host *stage, const Check *check, ThError *error) {
    Host *host = check->host;
    TH_TRY(host_open_within(stage, host, error));
    TH_TRY(specimens_register(&host->registry, error));
    stage->config.folder = host->config.folder;
    if (json_array_extend(stage->config.typed, host->config.typed) != 0 ||
        json_object_update(stage->facts, host->facts) != 0)
        return th_out_of_memory(error);
    TH_TRY(fill_config(stage, check, error));
    return host_read_settings(stage, error);
}
