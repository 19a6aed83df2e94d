#include "data/batch.h"

#include "formats/convert.h"

static Field *find_field(const Batch *batch, const char *name) {
    for (int64_t i = 0; i < batch->fields.count; i++)
        if (!strcmp(batch->fields.items[i].name, name))
            return &batch->fields.items[i];
    return NULL;
}

static bool put_field(Batch *batch, const char *name, ThArray array) {
    Field *old = find_field(batch, name);
    if (old) {
        if (!LIST_PUSH(batch->replaced, old->array.data))
            return false;
        old->array = array;
        return true;
    }
    char *own_name = memory_copy_text(name);
    if (own_name && LIST_PUSH(batch->fields, (Field){own_name, array}))
        return true;
    memory_free(own_name);
    return false;
}

static void *add(ThBatch *handle, const char *name, ThDtype dtype, ThShape shape, ThError *error) {
    int64_t bytes;
    if (!tensor_bytes(&shape, dtype, &bytes)) {
        th_set_error(error, "field \"%s\" has an impossible type or shape", name);
        return NULL;
    }
    void *data = NEW(char, bytes);
    if (data && put_field((Batch *)handle, name, (ThArray){data, dtype, shape}))
        return data;
    memory_free(data);
    th_set_error(error, "out of memory for field \"%s\" %s", name, th_shape_text(&shape).text);
    return NULL;
}

static const ThArray *find(const ThBatch *handle, const char *name) {
    const Field *field = find_field((const Batch *)handle, name);
    return field ? &field->array : NULL;
}

static const char *name_at(const ThBatch *handle, int64_t index) {
    const Batch *batch = (const Batch *)handle;
    return index >= 0 && index < batch->fields.count ? batch->fields.items[index].name : NULL;
}

Batch batch_new(void) {
    static const ThBatchApi api = {sizeof api, add, find, name_at};
    return (Batch){.handle = {&api}};
}

void batch_clear(Batch *batch) {
    for (int64_t i = 0; i < batch->fields.count; i++) {
        memory_free(batch->fields.items[i].name);
        memory_free(batch->fields.items[i].array.data);
    }
    for (int64_t i = 0; i < batch->replaced.count; i++)
        memory_free(batch->replaced.items[i]);
    LIST_FREE(batch->fields);
    LIST_FREE(batch->replaced);
}

int64_t batch_sample_count(const Batch *batch) {
    for (int64_t i = 0; i < batch->fields.count; i++) {
        const Field *field = &batch->fields.items[i];
        if (field->array.shape.rank > 0 && strncmp(field->name, "random.", 7) != 0)
            return field->array.shape.dims[0];
    }
    return 0;
}

FieldNames batch_field_names(const Batch *batch) {
    FieldNames names = {"nothing"};
    size_t length = 0;
    for (int64_t i = 0; i < batch->fields.count && length < sizeof names.text; i++)
        length += (size_t)snprintf(names.text + length, sizeof names.text - length, "%s%s",
                                   i ? ", " : "", batch->fields.items[i].name);
    return names;
}
