#include "formats/safetensors.h"

#include <stdlib.h>

#include "formats/convert.h"
#include "formats/json.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensor data is stored little-endian");

enum { MOST_HEADER_BYTES = 100000000 };

static const char *const dtype_names[] = {
    [TH_BOOL] = "BOOL", [TH_U8] = "U8",   [TH_I32] = "I32",   [TH_I64] = "I64", [TH_F32] = "F32",
    [TH_F64] = "F64",   [TH_F16] = "F16", [TH_BF16] = "BF16", [TH_I8] = "I8",   [TH_I16] = "I16",
    [TH_U16] = "U16",   [TH_U32] = "U32", [TH_U64] = "U64",
};

/* ---- Reading ---- */

static ThStatus parse_entry(json_t *description, int64_t data_bytes, TensorEntry *entry,
                            ThError *error) {
    const char *type = json_string_value(json_object_get(description, "dtype"));
    const json_t *dims = json_object_get(description, "shape"),
                 *offsets = json_object_get(description, "data_offsets");
    json_int_t begin = json_integer_value(json_array_get(offsets, 0)),
               end = json_integer_value(json_array_get(offsets, 1));
    if (!type || !json_is_array(dims) || json_array_size(offsets) != 2 ||
        !json_is_integer(json_array_get(offsets, 0)) ||
        !json_is_integer(json_array_get(offsets, 1)))
        return th_refuse(error, "it lacks a dtype, a shape or data_offsets");
    for (ThDtype dtype = TH_BOOL; dtype < TH_COUNT(dtype_names); dtype++)
        if (!strcmp(type, dtype_names[dtype]))
            entry->dtype = dtype;
    if (!entry->dtype)
        return th_refuse(error, "the type %s is not supported", type);
    if ((entry->shape.rank = (int64_t)json_array_size(dims)) > TH_MAX_RANK)
        return th_refuse(error, "it has too many axes (the limit is %d)", TH_MAX_RANK);
    for (int64_t axis = 0; axis < entry->shape.rank; axis++) {
        json_t *size = json_array_get(dims, (size_t)axis);
        entry->shape.dims[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    }
    int64_t bytes;
    if (!tensor_bytes(&entry->shape, entry->dtype, &bytes) || begin < 0 || end < begin ||
        end - begin != bytes)
        return th_refuse(error, "its shape and its data_offsets disagree");
    if (end > data_bytes)
        return th_refuse(error, "its data lies past the end: the file is truncated");
    entry->offset = begin;
    return TH_OK;
}

static ThStatus add_entries(TensorFile *file, json_t *header, int64_t data_start, ThError *error) {
    const char *name;
    json_t *description;
    int64_t data_bytes = file->input.size - data_start, claimed = 0;
    json_object_foreach(header, name, description) {
        if (!strcmp(name, "__metadata__")) {
            if (!json_is_null(description))
                TH_TRY(tensor_file_set_metadata(file, description, error));
            continue;
        }
        TensorEntry entry = {.name = name};
        TH_TRY(th_within(name, parse_entry(description, data_bytes, &entry, error), error));
        entry.offset += data_start;
        if ((claimed += th_shape_count(&entry.shape) * th_dtype_size(entry.dtype)) > data_bytes)
            return th_refuse(error, "its tensors overlap");
        TH_TRY(tensor_file_add(file, entry, error));
    }
    if (claimed < data_bytes)
        return th_refuse(error, "%lld bytes belong to no tensor",
                         (long long)(data_bytes - claimed));
    return TH_OK;
}

static ThStatus parse_header(TensorFile *file, const char *text, int64_t length, ThError *error) {
    json_error_t fault = {0};
    json_t *header = json_loadb(text, (size_t)length, JSON_REJECT_DUPLICATES, &fault);
    ThStatus status = header ? add_entries(file, header, 8 + length, error)
                      : json_ran_out(&fault)
                          ? th_out_of_memory(error)
                          : th_refuse(error, "its header is not valid JSON: %s", fault.text);
    json_decref(header);
    return th_within(file->input.path, status, error);
}

ThStatus safetensors_read_index(TensorFile *file, ThError *error) {
    const InputFile *input = &file->input;
    char start[9] = {0};
    uint64_t length;
    TH_TRY(input_read(input, 0, start, th_min_int(input->size, sizeof start), error));
    memcpy(&length, start, sizeof length);
    if (start[8] != '{')
        return th_refuse(error, "%s is not a safetensors file", input->path);
    if (length > MOST_HEADER_BYTES)
        return th_refuse(error, "%s has a header larger than the limit of 100 MB", input->path);
    if ((int64_t)length > input->size - 8)
        return th_refuse(error, "%s ends within its header: it is truncated", input->path);
    char *text = NEW(char, (int64_t)length);
    if (!text)
        return th_out_of_memory(error);
    ThStatus status = input_read(input, 8, text, (int64_t)length, error);
    if (status == TH_OK)
        status = parse_header(file, text, (int64_t)length, error);
    memory_free(text);
    return status;
}

/* ---- Writing ---- */

static json_t *describe(const ThArray *array, int64_t offset) {
    json_t *dims = json_array();
    for (int64_t axis = 0; axis < array->shape.rank; axis++)
        if (json_array_append_new(dims, json_integer(array->shape.dims[axis])) != 0) {
            json_decref(dims);
            return NULL;
        }
    return json_pack("{s:s, s:o, s:[II]}", "dtype", dtype_names[array->dtype], "shape", dims,
                     "data_offsets", (json_int_t)offset,
                     (json_int_t)offset + th_array_bytes(array));
}

/* NULL without memory. */
static json_t *make_header(const TensorSource *source, const TensorToWrite *const *order) {
    json_t *header = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    bool is_whole =
        header && (!source->metadata || json_object_update(json_object_get(header, "__metadata__"),
                                                           (json_t *)source->metadata) == 0);
    for (int64_t i = 0, offset = 0; is_whole && i < source->count; i++) {
        is_whole = !json_object_set_new(header, order[i]->name, describe(&order[i]->array, offset));
        offset += th_array_bytes(&order[i]->array);
    }
    if (!is_whole)
        json_decref(header);
    return is_whole ? header : NULL;
}

static ThStatus write_header(OutputFile *file, const json_t *header, ThError *error) {
    size_t length = header ? json_dumpb(header, NULL, 0, JSON_COMPACT) : 0;
    uint64_t padded = (length + 7) / 8 * 8;
    char *bytes = length ? NEW(char, 8 + (int64_t)padded) : NULL;
    ThStatus status;
    if (bytes && json_dumpb(header, bytes + 8, length, JSON_COMPACT) == length) {
        memcpy(bytes, &padded, 8);
        memset(bytes + 8 + length, ' ', padded - length);
        status = output_write(file, bytes, 8 + (int64_t)padded, error);
    } else {
        status = th_out_of_memory(error);
    }
    memory_free(bytes);
    return status;
}

static ThStatus write_tensor(OutputFile *file, const TensorSource *source,
                             const TensorToWrite *tensor, ThError *error) {
    void *fetched;
    ThStatus status = tensor_source_fetch(source, tensor, &fetched, error);
    if (status == TH_OK)
        status = output_write(file, fetched ? fetched : tensor->array.data,
                              th_array_bytes(&tensor->array), error);
    memory_free(fetched);
    return status;
}

static ThStatus write_contents(OutputFile *file, const TensorSource *source, ThError *error) {
    const TensorToWrite **order = NEW(const TensorToWrite *, source->count);
    if (!order)
        return th_out_of_memory(error);
    /* Wider types first, so that every tensor is aligned for programs that map the file. */
    int64_t placed = 0;
    for (int64_t size = 8; size >= 1; size /= 2)
        for (int64_t i = 0; i < source->count; i++)
            if (th_dtype_size(source->tensors[i].array.dtype) == size)
                order[placed++] = &source->tensors[i];
    json_t *header = placed == source->count ? make_header(source, order) : NULL;
    ThStatus status = write_header(file, header, error);
    json_decref(header);
    for (int64_t i = 0; status == TH_OK && i < placed; i++)
        status = write_tensor(file, source, order[i], error);
    memory_free(order);
    return status;
}

ThStatus safetensors_write(const char *path, const TensorSource *source, ThError *error) {
    for (int64_t i = 0; i < source->count; i++)
        if (!strcmp(source->tensors[i].name, "__metadata__"))
            return th_refuse(error, "cannot write %s: no tensor may be named __metadata__", path);
    OutputFile file;
    TH_TRY(output_open(&file, path, error));
    return output_finish(&file, write_contents(&file, source, error), error);
}

ThStatus safetensors_write_batch(const char *path, const ThBatch *batch, ThError *error) {
    LIST(TensorToWrite) tensors = {0};
    ThStatus status = TH_OK;
    for (const char *name; status == TH_OK && (name = th_batch_name(batch, tensors.count));)
        if (!LIST_PUSH(tensors, (TensorToWrite){name, *th_batch_find(batch, name), NULL}))
            status = th_out_of_memory(error);
    if (status == TH_OK)
        status = safetensors_write(
            path, &(TensorSource){.tensors = tensors.items, .count = tensors.count}, error);
    LIST_FREE(tensors);
    return status;
}
