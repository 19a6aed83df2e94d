#include "lora/settings.h"

#include "config/options.h"
#include "support/message.h"

static const ThOption options[] = {
    TH_INT(LoraSettings, rank, 8, "Of each adapter", .range = "[1, 65536]", .fixed = true),
    TH_FLOAT(LoraSettings, alpha, 8, "An adapter's output is scaled by alpha / rank",
             .range = TH_POSITIVE, .fixed = true),
    TH_STRINGS(LoraSettings, targets, NULL,
               "The linear layers that get an adapter, with * and ? as in a shell",
               .required = true, .fixed = true),
    TH_FLOAT(LoraSettings, dropout, 0, "Share of an adapter's inputs dropped in training",
             .range = "[0, 1)"),
    TH_STRINGS(LoraSettings, train_in_full, "[]",
               "Parameters or modules that train beside the adapters, and get none", .fixed = true),
    TH_CHOICE(LoraSettings, base_dtype, "bf16", "The type that holds all other parameters",
              .range = "bf16|fp32"),
    TH_PATH(LoraSettings, init, NULL,
            "Adapters to start from: a run's folder, its weights or a PEFT folder"),
};
const ThOptionTable lora_options = TH_OPTION_TABLE(LoraSettings, options);

static bool is_wanted(const Host *host) {
    const json_t *section = json_object_get(host->config.root, "lora");
    return section && !json_is_null(section);
}

ThStatus lora_settings_read(Host *host, LoraSettings *settings, ThError *error) {
    *settings = (LoraSettings){0};
    return is_wanted(host)
               ? options_bind(&host->config, "lora", &lora_options, settings, &host->pool, error)
               : TH_OK;
}

bool has_adapters(const TensorFile *file) {
    return json_object_get(file->metadata, LORA_KEY) != NULL;
}

ThStatus lora_read_record(const TensorFile *file, json_t **record, ThError *error) {
    json_error_t fault = {0};
    *record = json_loads(json_string_value(json_object_get(file->metadata, LORA_KEY)), 0, &fault);
    if (json_is_object(*record))
        return TH_OK;
    return !*record && json_ran_out(&fault)
               ? th_out_of_memory(error)
               : th_refuse(error, "%s: its stored LoRA settings cannot be read", file->input.path);
}

bool lora_put_record(json_t *metadata, const json_t *record) {
    char *text = record ? json_to_text(record) : NULL;
    bool is_put = text && json_object_set_new(metadata, LORA_KEY, json_string(text)) == 0;
    memory_free(text);
    return is_put;
}

bool lora_describe(json_t *metadata, const Host *host, json_t *base) {
    json_t *record = json_pack("{s:O?}", "base", base);
    bool is_put = record && json_add_missing(record, json_object_get(host->config.root, "lora"));
    json_object_del(record, "init");
    is_put = is_put && lora_put_record(metadata, record);
    json_decref(record);
    return is_put;
}

/* What gives the tensors their meaning is the file's to say; the rest is the config's. */
static ThStatus take_record(Host *host, json_t *record, ThError *error) {
    json_t *section;
    TH_TRY(config_section(&host->config, "lora", &section, error));
    for (int64_t i = 0; i < TH_COUNT(options); i++)
        if (options[i].fixed)
            json_object_del(section, options[i].name);
    json_object_del(record, "base");
    return json_add_missing(section, record) ? TH_OK : th_out_of_memory(error);
}

ThStatus lora_adopt(const TensorFile *file, Host *host, ThError *error) {
    if (!has_adapters(file)) {
        if (is_wanted(host))
            message(TH_INFO, "%s has no adapters, so the section \"lora\" does not apply",
                    file->input.path);
        json_object_del(host->config.root, "lora");
        return TH_OK;
    }
    json_t *record;
    ThStatus status = lora_read_record(file, &record, error);
    if (status == TH_OK)
        status = take_record(host, record, error);
    json_decref(record);
    return status;
}
