/* Named tensors that stay on the device from one graph to the next: weights, gradients, optimizer
 * state, results. Declaring one takes no device memory; stores allocate when asked. */
#ifndef CORE_RUNTIME_VARIABLES_H
#define CORE_RUNTIME_VARIABLES_H

#include "formats/tensor_file.h"
#include "formats/tensor_source.h"
#include "runtime/device.h"
#include "support/names.h"

/* What a rank has of a variable. The part that it owns is the one that it updates and saves. */
typedef enum Holding { HOLDS_ALL, HOLDS_ALL_OWNS_PART, HOLDS_OWN_PART } Holding;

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
    Holding holding;
    Span own; /* unless it HOLDS_ALL */

    /* Of a model's own tensors. */
    const char *block; /* the innermost th_block around it, or "" */
    bool is_frozen;
    bool is_borrowed;   /* belongs to a sub-model: not saved */
    Variable *gradient; /* of a parameter that trains */
    Variable *pending;  /* of a buffer: its value with this step's updates so far */
    bool is_used;       /* a loss has depended on it in this step */
    int64_t updates;    /* steps in which it was used and that were not skipped */

    /* Under LoRA. */
    struct {
        bool is_base;        /* it is read from the base, and saved only if a run changes it */
        bool is_adapter;     /* one of the two below */
        Variable *down, *up; /* of an adapted weight: PEFT's A and B */
        /* What the declaration found of a weight. */
        bool is_multiplied, is_input_first;
        const char *other_use; /* an op that an adapter could not follow it through */
    } lora;

    /* On several ranks. */
    struct Unit *unit; /* of a parameter or a gradient that they exchange */
    int64_t unit_offset;
    struct {
        Variable *keep, *add;
    } change; /* of a buffer: all of one micro-batch's updates, as one */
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
/* Puts the newest variable right after `earlier` in the order. False without memory. */
bool store_move_newest(Store *store, const Variable *earlier);
/* Gives memory, in one piece, to all variables that have none. Their contents are undefined. */
ThStatus store_allocate(Store *store, ThError *error);
/* Allocates, and sets every variable to its initial value. */
ThStatus store_initialise(Store *store, uint64_t seed, ThError *error);
int64_t store_bytes(const Store *store);

int64_t variable_count(const Variable *variable);
/* Of what this rank holds. */
int64_t variable_bytes(const Variable *variable);
Span variable_own(const Variable *variable);
/* The elements that `data` holds. */
Span variable_held(const Variable *variable);
/* Makes it hold only the part that this rank owns of `parameter`, if that is split. */
void variable_split_like(Variable *variable, const Variable *parameter);

ThStatus variable_initialise(const Device *device, const Variable *variable, uint64_t seed,
                             ThError *error);
/* The whole tensor's, into the host's memory. */
void variable_initial_values(const Variable *variable, uint64_t seed, ThDtype dtype, void *to);
/* Both convert from or to `dtype`. Writing takes the whole tensor and keeps what this rank holds;
 * reading gives what it owns. */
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
