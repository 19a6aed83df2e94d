#include "formats/tensor_file.h"

#include <trainhost/text.h>

#include "formats/numpy.h"
#include "formats/parts.h"
#include "formats/safetensors.h"
#include "formats/shards.h"
#include "formats/torch.h"
#include "formats/utf8.h"

/* ---- Opening ---- */

enum { HEAD_BYTES = 64 };

static ThStatus read_zip_index(TensorFile *file, ThError *error) {
    TH_TRY(zip_open(&file->zip, &file->input, error));
    return torch_find_pickle(file->zip) ? torch_read_zip_index(file, error)
                                        : npz_read_index(file, error);
}

static const char *describe_unknown(const TensorFile *file, const char *head) {
    if (file->input.size == 0)
        return "it is empty";
    if (th_starts_with(head, "version https://git-lfs"))
        return "it is a Git LFS pointer; fetch the real file with git lfs pull";
    if (th_starts_with(head, "\x80"))
        return "it may be a plain pickle, but torch.save did not write it";
    return "it is not safetensors, torch.save, npy, npz or an index of shards";
}

static ThStatus read_index(TensorFile *file, bool may_have_shards, ThError *error) {
    char head[HEAD_BYTES + 1] = {0};
    TH_TRY(input_read(&file->input, 0, head, th_min_int(file->input.size, HEAD_BYTES), error));
    /* First, since its length may begin like any other format. */
    if (head[8] == '{' && !memcmp(head + 4, "\0\0\0\0", 4))
        return safetensors_read_index(file, error);
    if (th_starts_with(head, "PK\3\4") || th_starts_with(head, "PK\5\6"))
        return read_zip_index(file, error);
    if (th_starts_with(head, NPY_MAGIC))
        return npy_read_index(file, error);
    if (torch_is_legacy(head))
        return torch_read_legacy_index(file, error);
    if (may_have_shards && head[strspn(head, " \t\r\n")] == '{')
        return shards_read_index(file, error);
    return th_refuse(error, "%s is not a tensor file: %s", file->input.path,
                     describe_unknown(file, head));
}

static ThStatus open_file(TensorFile *file, const char *path, bool may_have_shards,
                          ThError *error) {
    *file = (TensorFile){0};
    TH_TRY(input_open(&file->input, path, error));
    ThStatus status = read_index(file, may_have_shards, error);
    if (status == TH_OK || th_starts_with(error->message, path))
        return status;
    return th_within(path, status, error);
}

ThStatus tensor_file_open(TensorFile *file, const char *path, ThError *error) {
    Path first_part = part_path(path, 0);
    if (path_exists(path) || !path_exists(first_part.text))
        return open_file(file, path, true, error);
    *file = (TensorFile){0};
    TH_TRY(input_open(&file->input, first_part.text, error));
    return th_within(path, parts_read_index(file, path, error), error);
}

ThStatus tensor_file_open_shard(TensorFile *file, const char *path, ThError *error) {
    return open_file(file, path, false, error);
}

void tensor_file_close(TensorFile *file) {
    for (int64_t i = 0; i < file->shards.count; i++)
        tensor_file_close(file->shards.items[i]);
    LIST_FREE(file->shards);
    zip_close(file->zip);
    input_close(&file->input);
    LIST_FREE(file->entries);
    LIST_FREE(file->unreadable);
    name_map_free(&file->by_name);
    json_decref(file->metadata);
    json_decref(file->values);
    pool_free(&file->pool);
    *file = (TensorFile){0};
}

/* ---- The index ---- */

static bool is_row_major(const ThShape *shape, const int64_t *strides) {
    for (int64_t axis = 0; th_shape_count(shape) && axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && strides[axis] != th_shape_span(shape, axis + 1, shape->rank))
            return false;
    return true;
}

ThStatus tensor_file_add(TensorFile *file, TensorEntry entry, ThError *error) {
    if (strlen(entry.name) > MOST_TENSOR_NAME_BYTES)
        return th_refuse(error, "a tensor has a name longer than the limit of %d bytes",
                         MOST_TENSOR_NAME_BYTES);
    if (!is_utf8(entry.name))
        return th_refuse(error, "the name of a tensor is not UTF-8 text");
    if (tensor_file_find(file, entry.name))
        return th_refuse(error, "two tensors have the name \"%s\"", entry.name);
    if (!entry.strides || is_row_major(&entry.shape, entry.strides))
        entry.strides = NULL;
    else if (!(entry.strides =
                   pool_copy(&file->pool, entry.strides, entry.shape.rank, sizeof(int64_t))))
        return th_out_of_memory(error);
    if (!(entry.name = pool_copy_text(&file->pool, entry.name)) ||
        !name_map_put(&file->by_name, entry.name, file->entries.count) ||
        !LIST_PUSH(file->entries, entry))
        return th_out_of_memory(error);
    return TH_OK;
}

ThStatus tensor_file_add_unreadable(TensorFile *file, Unreadable item, ThError *error) {
    if (!(item.name = pool_copy_text(&file->pool, item.name)) ||
        !(item.what = pool_copy_text(&file->pool, item.what)) || !LIST_PUSH(file->unreadable, item))
        return th_out_of_memory(error);
    return TH_OK;
}

ThStatus tensor_file_set_metadata(TensorFile *file, json_t *metadata, ThError *error) {
    const char *key;
    json_t *value;
    bool is_valid = json_is_object(metadata);
    json_object_foreach(metadata, key, value) {
        is_valid &= json_is_string(value);
    }
    if (!is_valid)
        return th_refuse(error, "its metadata is not a map of strings");
    file->metadata = json_incref(metadata);
    return TH_OK;
}

const TensorEntry *tensor_file_find(const TensorFile *file, const char *name) {
    int64_t index = name_map_find(&file->by_name, name);
    return index < 0 ? NULL : &file->entries.items[index];
}

/* ---- Writing ---- */

static bool has_torch_ending(const char *path) {
    static const char *const endings[] = {".pt", ".pth", ".ckpt", ".bin", ".pth.tar"};
    for (int64_t i = 0; i < TH_COUNT(endings); i++)
        if (path_has_ending(path, endings[i]))
            return true;
    return false;
}

ThStatus tensor_file_check_ending(const char *path, ThError *error) {
    if (has_torch_ending(path) || path_has_ending(path, ".safetensors"))
        return TH_OK;
    return th_refuse(error, "cannot tell the format of %s; end its name in .safetensors or .pt",
                     path);
}

ThStatus tensor_file_write(const char *path, const TensorSource *source, ThError *error) {
    TH_TRY(tensor_file_check_ending(path, error));
    return has_torch_ending(path) ? torch_write(path, source, error)
                                  : safetensors_write(path, source, error);
}
