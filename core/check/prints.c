#include "check/prints.h"

#include <xxhash.h>

#include "formats/convert.h"

void prints_free(Prints *prints) {
    LIST_FREE(prints->list);
    pool_free(&prints->pool);
}

static ThStatus prints_add(Prints *prints, const char *name, const ThArray *array, ThError *error) {
    uint64_t kind = XXH3_64bits_withSeed(
        array->shape.dims, (size_t)array->shape.rank * sizeof(int64_t), (uint64_t)array->dtype);
    Print print = {pool_copy_text(&prints->pool, name),
                   XXH3_64bits_withSeed(array->data, (size_t)th_array_bytes(array), kind)};
    int64_t count = th_dtype_is_float(array->dtype) ? th_shape_count(&array->shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        double value = element_load(array->data, array->dtype, i);
        print.has_nan |= isnan(value) != 0;
        print.has_infinity |= isinf(value) != 0;
    }
    return print.name && LIST_PUSH(prints->list, print) ? TH_OK : th_out_of_memory(error);
}

ThStatus prints_add_number(Prints *prints, const char *name, double value, ThError *error) {
    return prints_add(prints, name, &(ThArray){&value, TH_F64}, error);
}

ThStatus prints_add_batch(Prints *prints, const Batch *batch, ThError *error) {
    for (int64_t i = 0; i < batch->fields.count; i++) {
        const Field *field = &batch->fields.items[i];
        TH_TRY(prints_add(prints, path_format("the field \"%s\"", field->name).text, &field->array,
                          error));
    }
    return TH_OK;
}

static ThStatus add_variable(Prints *prints, const char *what, const Device *device,
                             const Variable *variable, ThError *error) {
    ThArray array = {memory_allocate(variable_bytes(variable), 1), variable->dtype,
                     variable->shape};
    ThStatus status = array.data ? variable_read(device, variable, array.dtype, array.data, error)
                                 : th_out_of_memory(error);
    if (status == TH_OK)
        status =
            prints_add(prints, path_format("%s \"%s\"", what, variable->name).text, &array, error);
    memory_free(array.data);
    return status;
}

ThStatus prints_add_store(Prints *prints, const char *what, const Store *store, ThError *error) {
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        if (!variable->data || variable->is_frozen)
            continue;
        TH_TRY(add_variable(prints, what, store->device, variable, error));
        if (variable->role != TH_PARAMETER) /* a running minimum, for one, starts there */
            prints->list.items[prints->list.count - 1].has_infinity = false;
    }
    return TH_OK;
}

ThStatus prints_add_gradients(Prints *prints, const Store *store, ThError *error) {
    for (int64_t i = 0; i < store->variables.count; i++)
        if (store->variables.items[i]->is_written)
            TH_TRY(add_variable(prints, "the tensor", store->device, store->variables.items[i],
                                error));
    return TH_OK;
}

const char *prints_first_difference(const Prints *a, const Prints *b) {
    for (int64_t i = 0; i < a->list.count; i++)
        if (i >= b->list.count || a->list.items[i].digest != b->list.items[i].digest ||
            strcmp(a->list.items[i].name, b->list.items[i].name) != 0)
            return a->list.items[i].name;
    return b->list.count > a->list.count ? b->list.items[a->list.count].name : NULL;
}

const char *prints_first_not_finite(const Prints *prints) {
    for (int64_t i = 0; i < prints->list.count; i++)
        if (prints->list.items[i].has_nan || prints->list.items[i].has_infinity)
            return prints->list.items[i].name;
    return NULL;
}
