#include "runtime/variables.h"

enum { ALIGNMENT = 256 };

struct Slab {
    struct Slab *next;
    void *memory;
};

Store store_new(const Device *device) {
    return (Store){.device = device};
}

void store_free(Store *store) {
    for (struct Slab *slab = store->slabs; slab; slab = slab->next)
        device_release(store->device, slab->memory);
    LIST_FREE(store->variables);
    name_map_free(&store->by_name);
    pool_free(&store->pool);
    store->slabs = NULL;
}

Variable *store_find(const Store *store, const char *name) {
    int64_t index = name_map_find(&store->by_name, name);
    return index < 0 ? NULL : store->variables.items[index];
}

Variable *store_declare(Store *store, const char *name, ThDtype dtype, ThShape shape) {
    Variable *variable = POOL_NEW(&store->pool, Variable, 1);
    if (!variable || !(name = pool_copy_text(&store->pool, name)))
        return NULL;
    *variable = (Variable){.name = name,
                           .role = TH_STATE,
                           .declared_dtype = dtype,
                           .dtype = device_dtype(store->device, dtype),
                           .shape = shape,
                           .block = ""};
    bool is_added = LIST_PUSH(store->variables, variable) &&
                    name_map_put(&store->by_name, name, store->variables.count - 1);
    return is_added ? variable : NULL;
}

bool store_move_newest(Store *store, const Variable *earlier) {
    Variable **items = store->variables.items, *newest = items[store->variables.count - 1];
    int64_t place = name_map_find(&store->by_name, earlier->name) + 1;
    for (int64_t i = store->variables.count - 1; i >= place; i--) {
        items[i] = i > place ? items[i - 1] : newest;
        if (!name_map_put(&store->by_name, items[i]->name, i))
            return false;
    }
    return true;
}

int64_t variable_count(const Variable *variable) {
    return th_shape_count(&variable->shape);
}

Span variable_own(const Variable *variable) {
    return variable->holding == HOLDS_ALL ? (Span){0, variable_count(variable)} : variable->own;
}

Span variable_held(const Variable *variable) {
    return variable->holding == HOLDS_OWN_PART ? variable->own
                                               : (Span){0, variable_count(variable)};
}

int64_t variable_bytes(const Variable *variable) {
    return variable_held(variable).count * th_dtype_size(variable->dtype);
}

void variable_split_like(Variable *variable, const Variable *parameter) {
    variable->holding = parameter->holding == HOLDS_ALL ? HOLDS_ALL : HOLDS_OWN_PART;
    variable->own = parameter->own;
}

static int64_t padded_bytes(const Variable *variable) {
    return th_ceil_div(th_max_int(variable_bytes(variable), 1), ALIGNMENT) * ALIGNMENT;
}

int64_t store_bytes(const Store *store) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < store->variables.count; i++)
        bytes += padded_bytes(store->variables.items[i]);
    return bytes;
}

ThStatus store_allocate(Store *store, ThError *error) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < store->variables.count; i++)
        bytes += store->variables.items[i]->data ? 0 : padded_bytes(store->variables.items[i]);
    if (!bytes)
        return TH_OK;
    struct Slab *slab = POOL_NEW(&store->pool, struct Slab, 1);
    if (!slab)
        return th_out_of_memory(error);
    TH_TRY(device_allocate(store->device, bytes, &slab->memory, error));
    slab->next = store->slabs;
    store->slabs = slab;
    char *next = slab->memory;
    for (int64_t i = 0; i < store->variables.count; i++) {
        Variable *variable = store->variables.items[i];
        if (!variable->data) {
            variable->data = next;
            next += padded_bytes(variable);
        }
    }
    return TH_OK;
}

ThStatus variable_write(const Device *device, const Variable *variable, ThDtype dtype,
                        const void *from, ThError *error) {
    Span held = variable_held(variable);
    return device_upload(device, variable->data, variable->dtype,
                         (const char *)from + held.first * th_dtype_size(dtype), dtype, held.count,
                         error);
}

ThStatus variable_read(const Device *device, const Variable *variable, ThDtype dtype, void *to,
                       ThError *error) {
    Span own = variable_own(variable);
    int64_t skipped = (own.first - variable_held(variable).first) * th_dtype_size(variable->dtype);
    return device_download(device, to, dtype, (char *)variable->data + skipped, variable->dtype,
                           own.count, error);
}

ThStatus variable_load(const Device *device, const Variable *variable, const TensorFile *file,
                       const TensorEntry *entry, ThError *error) {
    Span held = variable_held(variable);
    void *data = NEW(char, variable_bytes(variable));
    ThStatus status = data ? tensor_file_read_span(file, entry, held, variable->dtype, data, error)
                           : th_out_of_memory(error);
    if (status == TH_OK)
        status = device_upload(device, variable->data, variable->dtype, data, variable->dtype,
                               held.count, error);
    memory_free(data);
    return status;
}

ThStatus variable_fetch(const void *device, const TensorToWrite *tensor, void *to, ThError *error) {
    return variable_read(device, tensor->origin, tensor->array.dtype, to, error);
}
