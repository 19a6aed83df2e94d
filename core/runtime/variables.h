/* Named tensors that stay on the device from one graph to the next: weights, gradients, optimizer
 * state, results. Declaring one takes no device memory; stores allocate when asked. */
#ifndef CORE_RUNTIME_VARIABLES_H
#define CORE_RUNTIME_VARIABLES_H

#include "formats/tensor_file.h"
#include "formats/tensor_source.h"
#include "runtime/device.h"
#include "support/names.h"

typedef struct Variable Variable;
struct Variable {
    const char *name;
    ThRole role;
    uint32_t flags;
    ThDtype declared_dtype; /* as in files */
    ThDtype dtype;          /* on the device */
    ThShape shape;
    ThInit init;
    void *data;      /* NULL until allocated */
    bool is_written; /* by a graph, since this was last cleared */

    /* Of a model's own tensors. */
    const char *block; /* the innermost th_block around it, or "" */
    bool is_frozen;
    bool is_borrowed;   /* belongs to a sub-model: not saved */
    Variable *gradient; /* of a parameter that trains */
    Variable *pending;  /* of a buffer: its value with this step's updates so far */
    bool is_used;       /* a loss has depended on it in this step */
    int64_t updates;    /* steps in which it was used and that were not skipped */
};

typedef struct Store {
    const Device *device;
    LIST(Variable *) variables; /* in the order of declaration */
    NameMap by_name;
    struct Slab *slabs;
    Pool pool;
} Store;

Store store_new(const Device *device);
void store_free(Store *store);

/* NULL if there is none. */
Variable *store_find(const Store *store, const char *name);
/* A new variable that starts as zeros. NULL without memory. */
Variable *store_declare(Store *store, const char *name, ThDtype dtype, ThShape shape);
/* Gives memory, in one piece, to all variables that have none. Their contents are undefined. */
ThStatus store_allocate(Store *store, ThError *error);
/* Allocates, and sets every variable to its initial value. */
ThStatus store_initialise(Store *store, uint64_t seed, ThError *error);
int64_t store_bytes(const Store *store);

int64_t variable_count(const Variable *variable);
int64_t variable_bytes(const Variable *variable);
ThStatus variable_initialise(const Device *device, const Variable *variable, uint64_t seed,
                             ThError *error);
/* Both convert from or to `dtype`. */
ThStatus variable_write(const Device *device, const Variable *variable, ThDtype dtype,
                        const void *from, ThError *error);
ThStatus variable_read(const Device *device, const Variable *variable, ThDtype dtype, void *to,
                       ThError *error);

/* From an entry of the same size. */
ThStatus variable_load(const Device *device, const Variable *variable, const TensorFile *file,
                       const TensorEntry *entry, ThError *error);
/* The `fetch` of a TensorSource whose context is a Device and whose origins are Variables. */
ThStatus variable_fetch(const void *device, const TensorToWrite *tensor, void *to, ThError *error);

#endif
