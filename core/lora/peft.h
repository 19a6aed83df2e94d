/* The folder that Hugging Face's PEFT keeps an adapter in. */
#ifndef CORE_LORA_PEFT_H
#define CORE_LORA_PEFT_H

#include "lora/settings.h"

#define PEFT_CONFIG "adapter_config.json"
#define PEFT_WEIGHTS "adapter_model.safetensors"
#define PEFT_OLDER_WEIGHTS "adapter_model.bin"
/* Before every name, and between an adapted layer and its own tensors. */
#define PEFT_PREFIX "base_model.model."
#define PEFT_INNER_LAYER ".base_layer"

/* If the file is the weights of such a folder, makes it appear as a run's adapters do. */
ThStatus peft_import(TensorFile *file, ThError *error);

struct Model;
struct Adaptation;

/* Makes the adapters appear as PEFT's, with their config attached. They must stay open. Call
 * adaptation_free whatever the result. */
ThStatus peft_export(const struct Model *model, const TensorFile *adapters,
                     struct Adaptation *result, ThError *error);

#endif
