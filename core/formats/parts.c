#include "formats/parts.h"

#include <stdlib.h>

#include "formats/convert.h"
#include "formats/json.h"

#define ENDING ".safetensors"

enum { MOST_PARTS = 1 << 20 };

Path part_path(const char *whole_path, int64_t part) {
    size_t stem = strlen(whole_path) - (path_has_ending(whole_path, ENDING) ? strlen(ENDING) : 0);
    return path_format("%.*s.part%lld" ENDING, (int)stem, whole_path, (long long)part);
}

bool is_file_or_part(const char *name, const char *whole) {
    const char *mark = strstr(name, ".part");
    return !strcmp(name, whole) ||
           (mark &&
            !strcmp(name, part_path(whole, strtoll(mark + strlen(".part"), NULL, 10)).text));
}

static ThStatus open_part(TensorFile *file, const char *whole_path, ThError *error) {
    Path path = part_path(whole_path, file->shards.count);
    TensorFile *part = POOL_NEW(&file->pool, TensorFile, 1);
    if (!part || !LIST_PUSH(file->shards, part))
        return th_out_of_memory(error);
    return tensor_file_open_shard(part, path.text, error);
}

static ThStatus add_joined(TensorFile *file, TensorEntry entry, const json_t *dims,
                           ThError *error) {
    TensorPiece *pieces = POOL_NEW(&file->pool, TensorPiece, file->shards.count + 1);
    if (!pieces)
        return th_out_of_memory(error);
    int64_t count = 0, bytes;
    for (int64_t i = 0; i < file->shards.count; i++) {
        const TensorFile *part = file->shards.items[i];
        pieces[i] = (TensorPiece){part, tensor_file_find(part, entry.name)};
        if (!pieces[i].entry || pieces[i].entry->dtype != entry.dtype)
            return th_refuse(error, "%s lacks its run of \"%s\"", part->input.path, entry.name);
        count += th_shape_count(&pieces[i].entry->shape);
    }
    entry.pieces = pieces;
    entry.shape.rank = th_min_int((int64_t)json_array_size(dims), TH_MAX_RANK);
    for (int64_t axis = 0; axis < entry.shape.rank; axis++)
        entry.shape.dims[axis] = json_integer_value(json_array_get(dims, (size_t)axis));
    if (!tensor_bytes(&entry.shape, entry.dtype, &bytes) || th_shape_count(&entry.shape) != count)
        return th_refuse(error, "the runs of \"%s\" do not add up to its shape", entry.name);
    return tensor_file_add(file, entry, error);
}

static ThStatus add_entries(TensorFile *file, const json_t *shapes, ThError *error) {
    const TensorFile *first = file->shards.items[0];
    for (int64_t i = 0; i < first->entries.count; i++) {
        TensorEntry entry = first->entries.items[i];
        const json_t *dims = json_object_get(shapes, entry.name);
        entry.shard = first;
        TH_TRY(dims ? add_joined(file, entry, dims, error) : tensor_file_add(file, entry, error));
    }
    return TH_OK;
}

ThStatus parts_read_index(TensorFile *file, const char *whole_path, ThError *error) {
    TH_TRY(open_part(file, whole_path, error));
    json_t *metadata = file->shards.items[0]->metadata;
    const char *count_text = json_string_value(json_object_get(metadata, PART_COUNT_KEY));
    const char *shapes_text = json_string_value(json_object_get(metadata, PART_SHAPES_KEY));
    int64_t count = count_text ? strtoll(count_text, NULL, 10) : 0;
    if (count < 1 || count > MOST_PARTS || !shapes_text)
        return th_refuse(error, "it does not say how many parts there are, and of what");
    while (file->shards.count < count)
        TH_TRY(open_part(file, whole_path, error));
    json_error_t fault = {0};
    json_t *shapes = json_loads(shapes_text, 0, &fault);
    ThStatus status = shapes                 ? add_entries(file, shapes, error)
                      : json_ran_out(&fault) ? th_out_of_memory(error)
                                             : th_refuse(error, "its shapes cannot be read");
    json_decref(shapes);
    file->metadata = json_incref(metadata);
    json_object_del(metadata, PART_COUNT_KEY);
    json_object_del(metadata, PART_SHAPES_KEY);
    return status;
}
