#include "formats/tensor_file.h"

#include "formats/convert.h"
#include "formats/safetensors.h"

ThStatus tensor_file_open(TensorFile *file, const char *path, ThError *error) {
    *file = (TensorFile){0};
    TH_TRY(input_open(&file->input, path, error));
    return safetensors_read_index(file, error);
}

void tensor_file_close(TensorFile *file) {
    input_close(&file->input);
    LIST_FREE(file->entries);
    name_map_free(&file->by_name);
    json_decref(file->metadata);
    pool_free(&file->pool);
    *file = (TensorFile){0};
}

ThStatus tensor_file_add(TensorFile *file, TensorEntry entry, ThError *error) {
    if (!(entry.name = pool_copy_text(&file->pool, entry.name)) ||
        !name_map_put(&file->by_name, entry.name, file->entries.count) ||
        !LIST_PUSH(file->entries, entry))
        return th_out_of_memory(error);
    return TH_OK;
}

const TensorEntry *tensor_file_find(const TensorFile *file, const char *name) {
    int64_t index = name_map_find(&file->by_name, name);
    return index < 0 ? NULL : &file->entries.items[index];
}

ThStatus tensor_file_read(const TensorFile *file, const TensorEntry *entry, ThDtype dtype, void *to,
                          ThError *error) {
    int64_t count = th_shape_count(&entry->shape), size = th_dtype_size(entry->dtype);
    if (dtype == entry->dtype)
        return input_read(&file->input, entry->offset, to, count * size, error);
    double piece[4096];
    for (int64_t done = 0; done < count; done += TH_COUNT(piece)) {
        int64_t now = th_min_int(count - done, TH_COUNT(piece));
        TH_TRY(input_read(&file->input, entry->offset + done * size, piece, now * size, error));
        elements_convert((char *)to + done * th_dtype_size(dtype), dtype, piece, entry->dtype, now);
    }
    return TH_OK;
}

ThStatus tensor_file_read_all(const char *path, ThBatch *batch, ThError *error) {
    TensorFile file;
    ThStatus status = tensor_file_open(&file, path, error);
    for (int64_t i = 0; status == TH_OK && i < file.entries.count; i++) {
        const TensorEntry *entry = &file.entries.items[i];
        void *data = th_batch_add(batch, entry->name, entry->dtype, entry->shape, error);
        status = data ? tensor_file_read(&file, entry, entry->dtype, data, error) : TH_FAILED;
    }
    tensor_file_close(&file);
    return status;
}
