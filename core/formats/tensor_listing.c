#include "formats/tensor_listing.h"

#include "formats/tensor_file.h"

static ThStored describe_tensor(const TensorEntry *entry) {
    ThStored item = {sizeof item,  entry->name,   entry->dtype,
                     entry->shape, entry->offset, .is_big_endian = entry->is_big_endian};
    if (entry->shard || (entry->member && entry->member->offset < 0))
        item.offset = -1;
    else if (entry->member)
        item.offset += entry->member->offset;
    const ThShape *shape = &entry->shape;
    for (int64_t axis = 0; th_shape_count(shape) && axis < shape->rank; axis++) {
        /* A file may give any stride for an axis that is never stepped along. */
        bool is_given = entry->strides && shape->dims[axis] > 1;
        item.strides[axis] =
            th_dtype_size(entry->dtype) *
            (is_given ? entry->strides[axis] : th_shape_span(shape, axis + 1, shape->rank));
    }
    return item;
}

static ThStatus visit_all(const TensorFile *file, ThStoredVisitor visit, void *context,
                          ThError *error) {
    for (int64_t i = 0; i < file->entries.count; i++) {
        ThStored item = describe_tensor(&file->entries.items[i]);
        TH_TRY(visit(context, &item, error));
    }
    const char *name;
    json_t *value;
    json_object_foreach(file->values, name, value) {
        ThStored item = {sizeof item, name, .text = json_string_value(value),
                         .number = json_is_true(value) ? 1 : json_number_value(value)};
        TH_TRY(visit(context, &item, error));
    }
    return TH_OK;
}

ThStatus tensor_file_list(const char *path, ThStoredVisitor visit, void *context, ThError *error) {
    TensorFile file;
    ThStatus status = tensor_file_open(&file, path, error);
    if (status == TH_OK)
        status = visit_all(&file, visit, context, error);
    tensor_file_close(&file);
    return status;
}
