/* The weights that adapters are trained on, and how they are known again. */
#ifndef CORE_LORA_BASE_H
#define CORE_LORA_BASE_H

#include "lora/settings.h"

typedef struct Base {
    TensorFile file;  /* not open if the base is the model's initial weights */
    uint64_t seed;    /* of those */
    bool is_strict;   /* the file may have nothing that the model lacks */
    json_t *identity; /* for the record of the adapters */
} Base;

/* Opens the base that the settings name, else the `stored` one, else takes the initial weights of
 * `seed`. `stored` is an earlier identity or NULL, and any other base is refused. Call base_close
 * whatever the result. */
ThStatus base_open(Base *base, const LoraSettings *settings, const json_t *stored, uint64_t seed,
                   ThError *error);
void base_close(Base *base);

/* Whether the path leads to the open file of the base. */
bool base_is_at(const Base *base, const char *path);
/* Of an identity; NULL if it has none. */
const char *base_path(const json_t *identity);
/* Refuses a run's folder if the run would replace, prune or hide its own base there. */
ThStatus base_check_output(const json_t *identity, const char *output, ThError *error);

#endif
