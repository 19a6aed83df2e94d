#include "checkpoint/bundle.h"

#include "formats/parts.h"
#include "formats/safetensors.h"

void bundle_free(Bundle *bundle) {
    json_decref(bundle->manifest);
    json_decref(bundle->metadata);
    for (int64_t i = 0; i < bundle->files.count; i++)
        json_decref(bundle->files.items[i].metadata);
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

static json_t *shape_as_json(const ThShape *shape) {
    json_t *dims = json_array();
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (json_array_append_new(dims, json_integer(shape->dims[axis])) != 0) {
            json_decref(dims);
            return NULL;
        }
    return dims;
}

/* Split tensors become this rank's runs, and `shapes` gets their whole ones. The others are rank
 * 0's. */
static bool keep_runs(BundleFile *file, int64_t rank, json_t *shapes) {
    int64_t kept = 0;
    for (int64_t i = 0; i < file->count; i++) {
        TensorToWrite tensor = file->tensors[i];
        const Variable *variable = tensor.origin;
        if (variable->holding != HOLDS_ALL) {
            if (json_object_set_new(shapes, tensor.name, shape_as_json(&tensor.array.shape)) != 0)
                return false;
            tensor.array.shape = TH_SHAPE(variable->own.count);
        }
        if (variable->holding != HOLDS_ALL || rank == 0)
            file->tensors[kept++] = tensor;
    }
    file->count = kept;
    return true;
}

static bool make_part(Bundle *bundle, BundleFile *file, int64_t rank, int64_t parts) {
    json_t *shapes = json_object();
    char *text = shapes && keep_runs(file, rank, shapes) ? json_to_text(shapes) : NULL;
    if (text && rank == 0)
        file->metadata =
            json_pack("{s:s, s:s}", PART_COUNT_KEY, path_format("%lld", (long long)parts).text,
                      PART_SHAPES_KEY, text);
    bool is_made = text && (rank > 0 || json_add_missing(file->metadata, bundle->metadata));
    memory_free(text);
    json_decref(shapes);
    return is_made &&
           (file->name = pool_copy_text(&bundle->pool, part_path(file->name, rank).text));
}

ThStatus bundle_keep_own(Bundle *bundle, int64_t rank, int64_t writers, ThError *error) {
    bundle->is_idle = rank >= writers;
    for (int64_t i = 0; i < bundle->files.count; i++) {
        BundleFile *file = &bundle->files.items[i];
        if (bundle->is_idle)
            file->count = 0;
        else if (writers > 1 && !make_part(bundle, file, rank, writers))
            return th_out_of_memory(error);
    }
    return TH_OK;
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

static Path aside_of(const char *folder) {
    return path_format("%s" PARTIAL_ENDING, folder);
}

ThStatus bundle_make_folder(const char *folder, ThError *error) {
    TH_TRY(file_remove(aside_of(folder).text, error));
    return folder_make(aside_of(folder).text, error);
}

ThStatus bundle_write_files(Bundle *bundle, const char *folder, ThError *error) {
    Path aside = aside_of(folder);
    bundle->record_count = bundle->files.count;
    if (!(bundle->records = POOL_NEW(&bundle->pool, FileRecord, bundle->record_count)))
        return th_out_of_memory(error);
    for (int64_t i = 0; !bundle->is_idle && i < bundle->files.count; i++) {
        const BundleFile *file = &bundle->files.items[i];
        TensorSource source = {file->tensors, file->count, variable_fetch, bundle->device,
                               file->metadata ? file->metadata : bundle->metadata};
        TH_TRY(
            safetensors_write(path_format("%s/%s", aside.text, file->name).text, &source, error));
        TH_TRY(manifest_measure(aside.text, file->name, &bundle->records[i], error));
    }
    return TH_OK;
}

ThStatus bundle_commit(const Bundle *bundle, const char *folder, ThStatus status, ThError *error) {
    Path aside = aside_of(folder);
    if (status == TH_OK)
        status = manifest_write(aside.text, bundle->manifest, bundle->records, bundle->record_count,
                                error);
    if (status == TH_OK)
        status = file_rename(aside.text, folder, error);
    if (status == TH_OK)
        return TH_OK;
    ThError ignored; /* what stays is removed when the run next starts */
    file_remove(aside.text, &ignored);
    return th_fail(error, "%s was not saved: %s", path_file_name(folder), error->message);
}
