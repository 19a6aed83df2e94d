#include "weights/save.h"

#include <math.h>

#include "formats/convert.h"

enum { LARGEST_HALF = 65504 }; /* no float type overflows up to here */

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
    TensorSource source = {tensors,        pattern->entries.count, values.fetch,
                           values.context, pattern->metadata,      to.wrapping};
    ThStatus status = tensor_file_write(to.path, &source, error);
    memory_free(tensors);
    return status;
}

ThStatus weights_store_rounded(const TensorToWrite *tensor, const double *values, void *to,
                               ThError *error) {
    ThDtype dtype = tensor->array.dtype;
    int64_t count = th_shape_count(&tensor->array.shape);
    elements_convert(to, dtype, values, TH_F64, count);
    for (int64_t i = 0; i < count; i++)
        if (fabs(values[i]) > LARGEST_HALF && isfinite(values[i]) &&
            isinf(element_load(to, dtype, i)))
            return th_refuse(error, "%s has the value %g, which %s cannot hold", tensor->name,
                             values[i], th_dtype_name(dtype));
    return TH_OK;
}

static ThStatus fetch_copy(const void *file, const TensorToWrite *tensor, void *to,
                           ThError *error) {
    const TensorEntry *entry = tensor->origin;
    if (entry->dtype == tensor->array.dtype)
        return tensor_file_read(file, entry, entry->dtype, to, error);
    double *values = NEW(double, th_shape_count(&entry->shape));
    ThStatus status =
        values ? tensor_file_read(file, entry, TH_F64, values, error) : th_out_of_memory(error);
    if (status == TH_OK)
        status = weights_store_rounded(tensor, values, to, error);
    memory_free(values);
    return status;
}

ThStatus weights_copy(const TensorFile *from, Destination to, ThError *error) {
    return weights_write_like(from, (TensorSource){.fetch = fetch_copy, .context = from}, to,
                              error);
}
