/* The config's section "lora", and the record of it that a file of adapters carries. */
#ifndef CORE_LORA_SETTINGS_H
#define CORE_LORA_SETTINGS_H

#include "formats/tensor_file.h"
#include "plugins/host.h"

/* In a file's metadata: the section as JSON, with what identifies the base under "base". */
#define LORA_KEY "trainhost.lora"

enum { BASE_IN_BF16, BASE_IN_FP32 };

/* The rank is 0 without LoRA. */
typedef struct LoraSettings {
    int64_t rank;
    double alpha, dropout;
    ThStrings targets, train_in_full;
    int64_t base_dtype;
    const char *init;

    /* From the section "train". The path may be NULL. */
    const char *base, *base_key;
    bool is_base_strict;
} LoraSettings;

extern const ThOptionTable lora_options;

/* Leaves the base's fields to the caller. */
ThStatus lora_settings_read(Host *host, LoraSettings *settings, ThError *error);

static inline bool lora_is_on(const LoraSettings *settings) {
    return settings->rank > 0;
}

static inline double lora_scale(const LoraSettings *settings) {
    return lora_is_on(settings) ? settings->alpha / (double)settings->rank : 0;
}

bool has_adapters(const TensorFile *file);
/* Of a file that has adapters. Release it whatever the result. */
ThStatus lora_read_record(const TensorFile *file, json_t **record, ThError *error);
/* Both are false without memory. `base` may be NULL. */
bool lora_put_record(json_t *metadata, const json_t *record);
bool lora_describe(json_t *metadata, const Host *host, json_t *base);

/* For a command that uses the file as it is: the config gets its adapters' section, or none. */
ThStatus lora_adopt(const TensorFile *file, Host *host, ThError *error);

#endif
