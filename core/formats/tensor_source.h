/* Tensors to be written, handed over one at a time so that they need not all be in memory. */
#ifndef CORE_FORMATS_TENSOR_SOURCE_H
#define CORE_FORMATS_TENSOR_SOURCE_H

#include <jansson.h>
#include <trainhost/base.h>

typedef struct TensorToWrite {
    const char *name;
    ThArray array;      /* without data, `fetch` supplies it */
    const void *origin; /* for `fetch` */
} TensorToWrite;

/* What surrounds the tensors in a PyTorch file. Zero gives a bare state dict. */
typedef struct Wrapping {
    const char *key; /* the tensors go under this */
    /* Beside them, under this key, an object that has the members of `attributes` as its own. */
    const char *object_key;
    const json_t *attributes;
    bool is_bare; /* the one tensor stands alone, in no dictionary */
} Wrapping;

typedef struct TensorSource {
    const TensorToWrite *tensors;
    int64_t count;
    /* Fills `to` with the tensor, in the type of its array. */
    ThStatus (*fetch)(const void *context, const TensorToWrite *tensor, void *to, ThError *error);
    const void *context;
    const json_t *metadata; /* an object of strings, or NULL */
    Wrapping wrapping;
} TensorSource;

/* For the writers of the formats. `*fetched` is NULL if the tensor has its own data; free it with
 * memory_free whatever the result. */
ThStatus tensor_source_fetch(const TensorSource *source, const TensorToWrite *tensor,
                             void **fetched, ThError *error);

#endif
