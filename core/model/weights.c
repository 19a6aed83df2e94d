#include "model/weights.h"

#include "formats/safetensors.h"
#include "model/model.h"
#include "weights/locate.h"

#define FACTS_KEY "trainhost.facts"

ThStatus weights_read_facts(const TensorFile *file, Host *host, ThError *error) {
    const char *text = json_string_value(json_object_get(file->metadata, FACTS_KEY));
    if (!text)
        return TH_OK;
    json_t *facts = json_loads(text, 0, NULL);
    int failed = json_object_update_missing(host->facts, facts);
    json_decref(facts);
    return failed ? th_refuse(error, "%s: its stored facts cannot be read", file->input.path)
                  : TH_OK;
}

/* ---- Loading ---- */

/* Whose tensors a file holds: the model's own, or those of the sub-model `only`. */
typedef struct Owner {
    const Submodels *submodels;
    const Submodel *only;
} Owner;

/* The variable's name in its owner's file; NULL if it has another owner. */
static const char *name_in_file(Owner owner, const Variable *variable) {
    if (!owner.only)
        return is_model_weight(variable) ? variable->name : NULL;
    const Submodel *innermost = NULL;
    for (int64_t i = 0; variable->is_borrowed && i < owner.submodels->started.count; i++) {
        const Submodel *submodel = &owner.submodels->started.items[i]; /* outer ones come first */
        size_t length = strlen(submodel->path);
        if (!strncmp(variable->name, submodel->path, length) && variable->name[length] == '.')
            innermost = submodel;
    }
    return innermost == owner.only ? variable->name + strlen(owner.only->path) + 1 : NULL;
}

/* One kind of mismatch: how many there are, and the first few. */
typedef struct Mismatch {
    int64_t count;
    char examples[280];
} Mismatch;

static void note(Mismatch *mismatch, const char *text) {
    size_t used = strlen(mismatch->examples);
    if (mismatch->count++ < 3)
        snprintf(mismatch->examples + used, sizeof mismatch->examples - used, "%s%s",
                 used ? ", " : "", text);
}

static Path describe(const Mismatch *mismatch, const char *what) {
    if (!mismatch->count)
        return path_format("%s", "");
    return path_format("; %lld %s (%s%s)", (long long)mismatch->count, what, mismatch->examples,
                       mismatch->count > 3 ? ", ..." : "");
}

static ThStatus check_fit(const Store *store, Owner owner, const TensorFile *file, ThError *error) {
    Mismatch missing = {0}, extra = {0}, misshapen = {0};
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        const char *name = name_in_file(owner, variable);
        const TensorEntry *entry = name ? tensor_file_find(file, name) : NULL;
        if (name && !entry)
            note(&missing, name);
        else if (entry && !th_shape_equal(&entry->shape, &variable->shape))
            note(&misshapen,
                 path_format("%s is %s but should be %s", name, th_shape_text(&entry->shape).text,
                             th_shape_text(&variable->shape).text)
                     .text);
    }
    for (int64_t i = 0; i < file->entries.count; i++) {
        const char *name = file->entries.items[i].name;
        const Variable *variable = store_find(
            store, owner.only ? path_format("%s.%s", owner.only->path, name).text : name);
        if (!variable || !name_in_file(owner, variable))
            note(&extra, name);
    }
    if (!missing.count && !extra.count && !misshapen.count)
        return TH_OK;
    return th_refuse(error, "%s does not fit the model as configured%s%s%s", file->input.path,
                     describe(&misshapen, "of another shape").text,
                     describe(&missing, "missing").text, describe(&extra, "extra").text);
}

static ThStatus load(const Store *store, Owner owner, const TensorFile *file, ThError *error) {
    TH_TRY(check_fit(store, owner, file, error));
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        const char *name = name_in_file(owner, variable);
        if (name)
            TH_TRY(
                variable_load(store->device, variable, file, tensor_file_find(file, name), error));
    }
    return TH_OK;
}

ThStatus weights_load(const Store *store, const TensorFile *file, ThError *error) {
    return load(store, (Owner){0}, file, error);
}

static ThStatus open_and_load(const Store *store, Owner owner, const char *path, ThError *error) {
    TensorFile file;
    ThStatus status = weights_open(&file, path, NULL, NULL, error);
    if (status == TH_OK)
        status = load(store, owner, &file, error);
    tensor_file_close(&file);
    return status;
}

ThStatus weights_load_path(const Store *store, const char *path, ThError *error) {
    return open_and_load(store, (Owner){0}, path, error);
}

ThStatus weights_load_submodels(const Store *store, const Submodels *submodels, ThError *error) {
    for (int64_t i = 0; i < submodels->started.count; i++) {
        const Submodel *submodel = &submodels->started.items[i];
        ThStatus status =
            open_and_load(store, (Owner){submodels, submodel}, submodel->weights, error);
        TH_TRY(th_within(submodel->path, status, error));
    }
    return TH_OK;
}

/* ---- Saving ---- */

ThStatus weights_save(const char *path, const Store *store, const Store *averages, const Host *host,
                      ThError *error) {
    TensorToWrite *tensors = NEW(TensorToWrite, store->variables.count);
    char *facts = json_to_text(host->facts);
    json_t *metadata = facts ? json_pack("{s:s}", FACTS_KEY, facts) : NULL;
    TensorSource source = {tensors, 0, variable_fetch, store->device, metadata};
    for (int64_t i = 0; tensors && i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        const Variable *average = averages ? store_find(averages, variable->name) : NULL;
        if (is_model_weight(variable))
            tensors[source.count++] =
                (TensorToWrite){variable->name,
                                {NULL, variable->declared_dtype, variable->shape},
                                average ? average : variable};
    }
    ThStatus status =
        tensors && metadata ? safetensors_write(path, &source, error) : th_out_of_memory(error);
    json_decref(metadata);
    memory_free(facts);
    memory_free(tensors);
    return status;
}
