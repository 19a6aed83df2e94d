#include "lora/adapters.h"
#include "lora/assembly.h"
#include "lora/peft.h"

/* ---- The config ---- */

/* PEFT takes a listed name for every module whose own ends in it. */
static bool is_ambiguous(const Store *store, const char *module) {
    for (int64_t i = 0; i < store->variables.count; i++)
        if (strstr(store->variables.items[i]->name + 1, path_format("%s.", module).text))
            return true;
    return false;
}

/* A regular expression for exactly these modules. Takes over the list; NULL without memory. */
static json_t *as_expression(json_t *modules) {
    LIST(char) text = {0};
    bool has_memory = modules != NULL;
    for (size_t i = 0; has_memory && i < json_array_size(modules); i++) {
        has_memory = i == 0 || LIST_PUSH(text, '|');
        for (const char *c = json_string_value(json_array_get(modules, i)); has_memory && *c; c++)
            has_memory =
                (!strchr(".^$*+?()[]{}|\\", *c) || LIST_PUSH(text, '\\')) && LIST_PUSH(text, *c);
    }
    json_t *expression = has_memory ? json_stringn(text.items, (size_t)text.count) : NULL;
    LIST_FREE(text);
    json_decref(modules);
    return expression;
}

/* Releases the list, and gives NULL, if there is no memory. */
static json_t *with_name(json_t *list, const char *name) {
    if (json_array_append_new(list, json_string(name)) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *list_targets(const Store *store) {
    json_t *modules = json_array();
    bool is_exact = true;
    for (int64_t i = 0; i < store->variables.count; i++) {
        if (!store->variables.items[i]->lora.down)
            continue;
        Path module = module_of(store->variables.items[i]->name);
        is_exact = is_exact && !is_ambiguous(store, module.text);
        modules = with_name(modules, module.text);
    }
    return is_exact ? modules : as_expression(modules);
}

/* Whether it is the first tensor of a module that has no others within it, and is saved whole. */
static bool begins_saved_module(const Store *store, const TensorFile *adapters, int64_t index) {
    Path module = module_of(store->variables.items[index]->name);
    Path prefix = path_format("%s.", module.text);
    size_t length = strlen(prefix.text);
    for (int64_t i = 0; i < store->variables.count; i++) {
        const char *name = store->variables.items[i]->name;
        if (!strncmp(name, prefix.text, length) &&
            (i < index || strchr(name + length, '.') || !tensor_file_find(adapters, name)))
            return false;
    }
    return module.text[0] && !is_ambiguous(store, module.text);
}

/* PEFT keeps a copy of these beside the base's. It loads any other tensor into the base itself. */
static json_t *list_saved_modules(const Store *store, const TensorFile *adapters) {
    json_t *modules = json_array();
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        if (!variable->lora.is_base && !variable->lora.is_adapter && is_model_weight(variable) &&
            begins_saved_module(store, adapters, i))
            modules = with_name(modules, module_of(variable->name).text);
    }
    return modules;
}

/* NULL without memory. */
static json_t *make_config(const Model *model, const TensorFile *adapters, const char *base) {
    const LoraSettings *lora = &model->lora;
    bool is_whole = lora->alpha == floor(lora->alpha) && lora->alpha < 0x1p53;
    return json_pack("{s:s, s:s?, s:I, s:o, s:f, s:o, s:o, s:s, s:b}", "peft_type", "LORA",
                     "base_model_name_or_path", base, "r", (json_int_t)lora->rank, "lora_alpha",
                     is_whole ? json_integer((json_int_t)lora->alpha) : json_real(lora->alpha),
                     "lora_dropout", lora->dropout, "target_modules", list_targets(&model->store),
                     "modules_to_save", list_saved_modules(&model->store, adapters), "bias", "none",
                     "inference_mode", true);
}

static ThStatus attach_config(const Model *model, const TensorFile *adapters, Adaptation *result,
                              ThError *error) {
    json_t *record;
    ThStatus status = lora_read_record(adapters, &record, error);
    json_t *config = make_config(model, adapters, base_path(json_object_get(record, "base")));
    char *text = config ? json_to_text(config) : NULL;
    Attachment attachment = {PEFT_CONFIG, text ? pool_copy_text(&result->file.pool, text) : NULL};
    if (status == TH_OK && !(attachment.text && LIST_PUSH(result->attachments, attachment)))
        status = th_out_of_memory(error);
    memory_free(text);
    json_decref(config);
    json_decref(record);
    return status;
}

/* ---- The tensors ---- */

static Path their_name(const Store *store, const char *name) {
    Path module = module_of(name);
    const Variable *weight = store_find(store, path_format("%s.weight", module.text).text);
    return path_format(PEFT_PREFIX "%s%s%s", module.text,
                       weight && weight->lora.down ? PEFT_INNER_LAYER : "",
                       name + strlen(module.text));
}

static ThStatus check_layers(const Store *store, ThError *error) {
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *weight = store->variables.items[i];
        if (weight->lora.down && weight->lora.is_input_first)
            return th_refuse(error,
                             "%s is [inputs, outputs], which PEFT would take the other way round; "
                             "export it merged, with --format upstream",
                             weight->name);
    }
    return TH_OK;
}

ThStatus peft_export(const Model *model, const TensorFile *adapters, Adaptation *result,
                     ThError *error) {
    *result = (Adaptation){.file.input.path = adapters->input.path};
    TH_TRY(adapters_check(model, adapters, error));
    TH_TRY(check_layers(&model->store, error));
    json_t *metadata = result->file.metadata = json_pack("{s:s}", "format", "pt");
    if (!metadata || !json_add_missing(metadata, adapters->metadata))
        return th_out_of_memory(error);
    json_object_del(metadata, LORA_KEY);
    for (int64_t i = 0; i < adapters->entries.count; i++) {
        TensorEntry entry = adapters->entries.items[i];
        Path name = their_name(&model->store, entry.name);
        entry.name = name.text;
        entry.shard = entry.shard ? entry.shard : adapters;
        TH_TRY(tensor_file_add(&result->file, entry, error));
    }
    return attach_config(model, adapters, result, error);
}
