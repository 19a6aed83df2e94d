#include "model/adaptation.h"

#include "formats/convert.h"

/* ---- Derived tensors ---- */

typedef struct Recipe {
    ThDerivation derivation;
    const TensorEntry *sources; /* as they were when it was derived */
} Recipe;

static ThStatus read_run(const TensorEntry *source, int64_t first, int64_t count, ThDtype dtype,
                         void *to, ThError *error) {
    int64_t size = th_dtype_size(dtype), total = th_shape_count(&source->shape);
    if (count == total)
        return tensor_file_read(NULL, source, dtype, to, error);
    char *whole = memory_allocate(total, (size_t)size);
    ThStatus status =
        whole ? tensor_file_read(NULL, source, dtype, whole, error) : th_out_of_memory(error);
    if (status == TH_OK)
        memcpy(to, whole + first * size, (size_t)(count * size));
    memory_free(whole);
    return status;
}

static ThStatus read_end_to_end(const TensorEntry *entry, ThDtype dtype, void *to, ThError *error) {
    const Recipe *recipe = entry->recipe;
    int64_t count = th_shape_count(&entry->shape), size = th_dtype_size(dtype);
    int64_t start = -recipe->derivation.first; /* of each source, within the result */
    memset(to, 0, (size_t)(count * size));
    for (int64_t i = 0; i < recipe->derivation.source_count; i++) {
        int64_t end = start + th_shape_count(&recipe->sources[i].shape);
        int64_t from = th_max_int(start, 0), taken = th_min_int(end, count) - from;
        if (taken > 0)
            TH_TRY(read_run(&recipe->sources[i], from - start, taken, dtype,
                            (char *)to + from * size, error));
        start = end;
    }
    return TH_OK;
}

static ThStatus compute(const TensorEntry *entry, ThDtype dtype, void *to, Pool *pool,
                        ThError *error) {
    const Recipe *recipe = entry->recipe;
    int64_t count = th_shape_count(&entry->shape);
    ThArray *sources = POOL_NEW(pool, ThArray, recipe->derivation.source_count);
    ThArray result = {POOL_NEW(pool, double, count), TH_F64, entry->shape};
    if (!sources || !result.data)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < recipe->derivation.source_count; i++) {
        const TensorEntry *source = &recipe->sources[i];
        sources[i] = (ThArray){POOL_NEW(pool, double, th_shape_count(&source->shape)), TH_F64,
                               source->shape};
        if (!sources[i].data)
            return th_out_of_memory(error);
        TH_TRY(tensor_file_read(NULL, source, TH_F64, sources[i].data, error));
    }
    recipe->derivation.compute(recipe->derivation.context, sources, &result);
    elements_convert(to, dtype, result.data, TH_F64, count);
    return TH_OK;
}

static ThStatus read_computed(const TensorEntry *entry, ThDtype dtype, void *to, ThError *error) {
    Pool pool = {0};
    ThStatus status = compute(entry, dtype, to, &pool, error);
    pool_free(&pool);
    return status;
}

/* ---- The edits. A dropped entry has no name until the list is closed ---- */

static TensorEntry *find(const Adaptation *a, const char *name) {
    int64_t index = name_map_find(&a->file.by_name, name);
    TensorEntry *entry = index < 0 ? NULL : &a->file.entries.items[index];
    return entry && entry->name && !strcmp(entry->name, name) ? entry : NULL;
}

static const Variable *find_wanted(const Adaptation *a, const char *name) {
    const Variable *variable = store_find(a->store, path_format("%s%s", a->scope, name).text);
    return variable && variable->role != TH_STATE && (a->scope[0] || !variable->is_borrowed)
               ? variable
               : NULL;
}

static ThStatus set_name(Adaptation *a, int64_t index, const char *name) {
    if (!(name = pool_copy_text(&a->file.pool, name)) ||
        !name_map_put(&a->file.by_name, name, index))
        return th_out_of_memory(&a->error);
    a->file.entries.items[index].name = name;
    return TH_OK;
}

static int64_t count_places(const ThWeights *handle) {
    return ((const Adaptation *)handle)->file.entries.count;
}

static const char *name_at(const ThWeights *handle, int64_t index) {
    const TensorFile *file = &((const Adaptation *)handle)->file;
    return index >= 0 && index < file->entries.count ? file->entries.items[index].name : NULL;
}

static bool find_shape(const ThWeights *handle, const char *name, bool in_model, ThShape *shape) {
    const Adaptation *a = (const Adaptation *)handle;
    const Variable *variable = in_model ? find_wanted(a, name) : NULL;
    const TensorEntry *entry = in_model ? NULL : find(a, name);
    if (shape && (variable || entry))
        *shape = variable ? variable->shape : entry->shape;
    return variable || entry;
}

static void rename_tensor(ThWeights *handle, const char *from, const char *to) {
    Adaptation *a = (Adaptation *)handle;
    TensorEntry *entry = find(a, from);
    if (a->status != TH_OK || !entry || (to && !strcmp(from, to)))
        return;
    if (!to)
        entry->name = NULL;
    else if (find(a, to))
        a->status = th_refuse(&a->error, "it has both %s and %s, which are one tensor", from, to);
    else
        a->status = set_name(a, entry - a->file.entries.items, to);
}

static ThStatus add_derived(Adaptation *a, const char *name, const ThDerivation *derivation) {
    Recipe *recipe = POOL_NEW(&a->file.pool, Recipe, 1);
    TensorEntry *sources = POOL_NEW(&a->file.pool, TensorEntry, derivation->source_count);
    int64_t available = 0, bytes;
    if (!recipe || !sources)
        return th_out_of_memory(&a->error);
    for (int64_t i = 0; i < derivation->source_count; i++) {
        const TensorEntry *source = find(a, derivation->sources[i]);
        if (!source)
            return th_refuse(&a->error, "it lacks %s, from which %s is made",
                             derivation->sources[i], name);
        sources[i] = *source;
        available += th_shape_count(&source->shape);
    }
    if (!tensor_bytes(&derivation->shape, TH_F64, &bytes) ||
        (!derivation->compute && derivation->source_count &&
         (derivation->first < 0 ||
          derivation->first + th_shape_count(&derivation->shape) > available)))
        return th_refuse(&a->error, "%s of shape %s cannot be made from %lld values", name,
                         th_shape_text(&derivation->shape).text, (long long)available);
    *recipe = (Recipe){*derivation, sources};
    TensorEntry entry = {.dtype = derivation->source_count ? sources[0].dtype : TH_F32,
                         .shape = derivation->shape,
                         .make = derivation->compute ? read_computed : read_end_to_end,
                         .recipe = recipe};
    rename_tensor(&a->handle, name, NULL);
    return LIST_PUSH(a->file.entries, entry) ? set_name(a, a->file.entries.count - 1, name)
                                             : th_out_of_memory(&a->error);
}

static void derive(ThWeights *handle, const char *name, const ThDerivation *derivation) {
    Adaptation *a = (Adaptation *)handle;
    if (a->status == TH_OK)
        a->status = add_derived(a, name, derivation);
}

bool adaptation_is_fresh(const Adaptation *a, const Variable *variable) {
    for (int64_t i = 0; i < a->fresh.count; i++)
        if (a->fresh.items[i] == variable)
            return true;
    return false;
}

static void start_afresh(ThWeights *handle, const char *name) {
    Adaptation *a = (Adaptation *)handle;
    const Variable *variable = find_wanted(a, name);
    if (!handle->starts_training || !variable || adaptation_is_fresh(a, variable))
        return;
    rename_tensor(handle, name, NULL);
    if (!LIST_PUSH(a->fresh, variable))
        a->status = th_out_of_memory(&a->error);
}

static void attach(ThWeights *handle, const char *file_name, const char *text) {
    Adaptation *a = (Adaptation *)handle;
    Attachment attachment = {pool_copy_text(&a->file.pool, path_file_name(file_name)),
                             pool_copy_text(&a->file.pool, text)};
    if (!attachment.file_name || !attachment.text || !LIST_PUSH(a->attachments, attachment))
        a->status = th_out_of_memory(&a->error);
}

/* ---- The list ---- */

/* Leaves an ordinary index, without the gaps of what was dropped. */
static ThStatus close_list(Adaptation *a, ThStatus status, ThError *error) {
    TensorFile *file = &a->file;
    if (a->status != TH_OK) {
        status = a->status;
        *error = a->error;
    }
    int64_t count = file->entries.count;
    file->entries.count = 0;
    name_map_free(&file->by_name);
    for (int64_t i = 0; status == TH_OK && i < count; i++)
        if (file->entries.items[i].name)
            status = tensor_file_add(file, file->entries.items[i], error);
    return th_within(file->input.path, status, error);
}

ThStatus adaptation_import(Adaptation *a, const TensorFile *original, ThError *error) {
    const ThModel *table = &a->model->plugin->model;
    a->handle = (ThWeights){sizeof a->handle,
                            a->handle.starts_training,
                            count_places,
                            name_at,
                            find_shape,
                            rename_tensor,
                            derive,
                            start_afresh,
                            attach};
    a->file.input.path = original->input.path;
    a->file.metadata = json_copy(original->metadata);
    if (original->metadata && !a->file.metadata)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < original->entries.count; i++) {
        TensorEntry entry = original->entries.items[i];
        entry.shard = entry.shard ? entry.shard : original;
        TH_TRY(tensor_file_add(&a->file, entry, error));
    }
    if (!table->import_weights)
        return TH_OK;
    return close_list(a, table->import_weights(a->model->self, &a->handle, error), error);
}

ThStatus adaptation_export(Adaptation *a, const char *format, ThError *error) {
    const ThModel *table = &a->model->plugin->model;
    return close_list(a, table->export_weights(a->model->self, format, &a->handle, error), error);
}

void adaptation_free(Adaptation *a) {
    a->file.input.path = NULL; /* the original's */
    tensor_file_close(&a->file);
    LIST_FREE(a->fresh);
    LIST_FREE(a->attachments);
}
