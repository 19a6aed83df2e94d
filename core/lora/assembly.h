/* A model's weights under LoRA: a base and a file of adapters, seen as one file. No values are read
 * until a tensor is loaded or written. */
#ifndef CORE_LORA_ASSEMBLY_H
#define CORE_LORA_ASSEMBLY_H

#include "lora/base.h"
#include "model/weights.h"

typedef struct Assembly {
    const Model *model;
    json_t *record; /* of the adapters */
    Base base;
    Adaptation fitted; /* the base */
    TensorFile whole;  /* has all of the model's weights */
    TensorFile merged; /* has those of the model without LoRA */
} Assembly;

/* Refuses a file that is not what a run of this model saves. */
ThStatus adapters_check(const Model *model, const TensorFile *adapters, ThError *error);

/* Makes `merged`. The adapters must stay open, and the assembly must not move. Call assembly_close
 * whatever the result; it also takes a zeroed one. */
ThStatus assembly_merge(Assembly *assembly, const Model *model, const TensorFile *adapters,
                        ThError *error);
void assembly_close(Assembly *assembly);

/* Both fill a model that has its memory, and note its base in it: with a run's adapters, or for a
 * new run, with those of lora.init or fresh ones. */
ThStatus lora_load(Model *model, const TensorFile *adapters, ThError *error);
ThStatus lora_start(Model *model, ThError *error);

#endif
