#include "lora/adapters.h"
#include "lora/peft.h"

/* ---- The config ---- */

static bool is_set(const json_t *value) {
    return json_is_true(value) || json_object_size(value) || json_array_size(value);
}

/* These would change what the tensors mean. */
static ThStatus check_is_plain(const json_t *config, ThError *error) {
    static const char *const variants[] = {
        "use_dora",          "use_qalora",        "use_bdlora",
        "fan_in_fan_out",    "lora_bias",         "rank_pattern",
        "alpha_pattern",     "layer_replication", "alora_invocation_tokens",
        "target_parameters", "arrow_config",      "trainable_token_indices"};
    const char *type = json_string_value(json_object_get(config, "peft_type"));
    const char *start = json_string_value(json_object_get(config, "init_lora_weights"));
    if (!type || strcmp(type, "LORA") != 0)
        return th_refuse(error, "peft_type: only \"LORA\" can be read");
    for (int64_t i = 0; i < TH_COUNT(variants); i++)
        if (is_set(json_object_get(config, variants[i])))
            return th_refuse(error,
                             "%s is set, but only plain LoRA can be read; merge it with PEFT",
                             variants[i]);
    if (start && !strstr("|gaussian|eva|orthogonal|", path_format("|%s|", start).text))
        return th_refuse(error, "init_lora_weights \"%s\" changes the base; merge it with PEFT",
                         start);
    if (json_integer_value(json_object_get(config, "r")) < 1 ||
        json_number_value(json_object_get(config, "lora_alpha")) <= 0)
        return th_refuse(error, "r and lora_alpha must be positive numbers");
    return TH_OK;
}

/* The lists start empty. NULL without memory. */
static json_t *make_record(const json_t *config) {
    json_int_t rank = json_integer_value(json_object_get(config, "r"));
    double alpha = json_number_value(json_object_get(config, "lora_alpha"));
    if (json_is_true(json_object_get(config, "use_rslora")))
        alpha *= sqrt((double)rank);
    return json_pack("{s:I, s:f, s:[], s:[]}", "rank", rank, "alpha", alpha, "targets",
                     "train_in_full");
}

/* ---- The tensors ---- */

static Path own_name(const char *theirs) {
    const char *name = theirs + (strstr(theirs, PEFT_PREFIX) == theirs ? strlen(PEFT_PREFIX) : 0);
    const char *inner = strstr(name, PEFT_INNER_LAYER ".");
    return inner
               ? path_format("%.*s%s", (int)(inner - name), name, inner + strlen(PEFT_INNER_LAYER))
               : path_format("%s", name);
}

/* The tensors tell more exactly than the config's patterns what was adapted and trained. */
static bool note_tensor(json_t *record, const char *name) {
    if (path_has_ending(name, UP_ENDING))
        return true;
    bool is_adapter = path_has_ending(name, DOWN_ENDING);
    Path weight = path_format("%s.weight", module_of(module_of(name).text).text);
    return !json_array_append_new(json_object_get(record, is_adapter ? "targets" : "train_in_full"),
                                  json_string(is_adapter ? weight.text : name));
}

static ThStatus rename_tensors(TensorFile *file, json_t *record, ThError *error) {
    int64_t count = file->entries.count;
    file->entries.count = 0;
    name_map_free(&file->by_name);
    for (int64_t i = 0; i < count; i++) {
        TensorEntry entry = file->entries.items[i];
        Path name = own_name(entry.name);
        entry.name = name.text;
        TH_TRY(tensor_file_add(file, entry, error));
        if (!note_tensor(record, name.text))
            return th_out_of_memory(error);
    }
    if (!file->metadata)
        file->metadata = json_object();
    return lora_put_record(file->metadata, record) ? TH_OK : th_out_of_memory(error);
}

ThStatus peft_import(TensorFile *file, ThError *error) {
    const char *name = path_file_name(file->input.path);
    if (has_adapters(file) ||
        (strcmp(name, PEFT_WEIGHTS) != 0 && strcmp(name, PEFT_OLDER_WEIGHTS) != 0))
        return TH_OK;
    Path path = path_format("%s/" PEFT_CONFIG, path_folder(file->input.path).text);
    json_t *config = NULL, *record = NULL;
    ThStatus status = json_read_file(path.text, &config, error);
    if (status == TH_OK)
        status = th_within(path.text, check_is_plain(config, error), error);
    if (status == TH_OK)
        status = (record = make_record(config))
                     ? th_within(file->input.path, rename_tensors(file, record, error), error)
                     : th_out_of_memory(error);
    json_decref(record);
    json_decref(config);
    return status;
}
