#include "weights/save.h"

const char *entry_title(const TensorEntry *entry) {
    return entry->name[0] ? entry->name : "tensor";
}

ThStatus weights_write_like(const TensorFile *pattern, TensorSource values, Destination to,
                            ThError *error) {
    if (tensor_file_find(pattern, "") && tensor_file_find(pattern, "tensor"))
        return th_refuse(error, "%s: two tensors would be named \"tensor\"", pattern->input.path);
    TH_TRY(folder_make(path_folder(to.path).text, error));
    TensorToWrite *tensors = NEW(TensorToWrite, pattern->entries.count);
    if (!tensors)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < pattern->entries.count; i++) {
        const TensorEntry *entry = &pattern->entries.items[i];
        bool changes = to.float_dtype && th_dtype_is_float(entry->dtype);
        tensors[i] = (TensorToWrite){entry_title(entry),
                                     {NULL, changes ? to.float_dtype : entry->dtype, entry->shape},
                                     entry};
    }
    TensorSource source = {tensors, pattern->entries.count, values.fetch, values.context,
                           pattern->metadata};
    ThStatus status = tensor_file_write(to.path, &source, error);
    memory_free(tensors);
    return status;
}

static ThStatus fetch_copy(const void *file, const TensorToWrite *tensor, void *to,
                           ThError *error) {
    return tensor_file_read(file, tensor->origin, tensor->array.dtype, to, error);
}

ThStatus weights_copy(const TensorFile *from, Destination to, ThError *error) {
    return weights_write_like(from, (TensorSource){.fetch = fetch_copy, .context = from}, to,
                              error);
}
