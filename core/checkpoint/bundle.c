#include "checkpoint/bundle.h"

#include "checkpoint/manifest.h"
#include "formats/safetensors.h"

void bundle_free(Bundle *bundle) {
    json_decref(bundle->manifest);
    json_decref(bundle->metadata);
    LIST_FREE(bundle->files);
    pool_free(&bundle->pool);
    *bundle = (Bundle){0};
}

BundleFile *bundle_add_file(Bundle *bundle, const char *name, int64_t most) {
    BundleFile file = {pool_copy_text(&bundle->pool, name),
                       POOL_NEW(&bundle->pool, TensorToWrite, most), 0};
    return file.name && file.tensors && LIST_PUSH(bundle->files, file)
               ? &bundle->files.items[bundle->files.count - 1]
               : NULL;
}

static int64_t staged_bytes(const TensorToWrite *tensor) {
    return th_ceil_div(th_array_bytes(&tensor->array), 8) * 8;
}

int64_t bundle_bytes(const Bundle *bundle) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < bundle->files.count; i++)
        for (int64_t j = 0; j < bundle->files.items[i].count; j++)
            bytes += staged_bytes(&bundle->files.items[i].tensors[j]);
    return bytes;
}

ThStatus bundle_detach(Bundle *bundle, char *staging, ThError *error) {
    for (int64_t i = 0; i < bundle->files.count; i++)
        for (int64_t j = 0; j < bundle->files.items[i].count; j++) {
            TensorToWrite *tensor = &bundle->files.items[i].tensors[j];
            TH_TRY(variable_fetch(bundle->device, tensor, staging, error));
            tensor->array.data = staging;
            staging += staged_bytes(tensor);
        }
    return TH_OK;
}

static ThStatus write_contents(const Bundle *bundle, const char *aside, ThError *error) {
    TH_TRY(file_remove(aside, error));
    TH_TRY(folder_make(aside, error));
    for (int64_t i = 0; i < bundle->files.count; i++) {
        const BundleFile *file = &bundle->files.items[i];
        TensorSource source = {file->tensors, file->count, variable_fetch, bundle->device,
                               bundle->metadata};
        TH_TRY(safetensors_write(path_format("%s/%s", aside, file->name).text, &source, error));
    }
    return manifest_write(aside, bundle->manifest, error);
}

ThStatus bundle_write(const Bundle *bundle, const char *folder, ThError *error) {
    Path aside = path_format("%s" PARTIAL_ENDING, folder);
    ThStatus status = write_contents(bundle, aside.text, error);
    if (status == TH_OK)
        status = file_rename(aside.text, folder, error);
    if (status == TH_OK)
        return TH_OK;
    ThError ignored; /* what stays is removed when the run next starts */
    file_remove(aside.text, &ignored);
    return th_fail(error, "%s was not saved: %s", path_file_name(folder), error->message);
}
