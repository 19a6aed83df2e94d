/* Which of a model's tensors get an adapter, which train in full, and which are the base. */
#ifndef CORE_LORA_ADAPTERS_H
#define CORE_LORA_ADAPTERS_H

#include "lora/settings.h"
#include "runtime/variables.h"

/* PEFT's names, in place of the ".weight" of the layer. */
#define DOWN_ENDING ".lora_A.weight"
#define UP_ENDING ".lora_B.weight"

/* After a declaration that surveyed the weights, and before any has memory or a gradient. */
ThStatus adapters_declare(Store *store, const LoraSettings *settings, ThError *error);

/* A tensor's name without its last part; "" if it has only one. */
Path module_of(const char *name);

#endif
