#include "model/weights.h"

#include "formats/safetensors.h"
#include "lora/assembly.h"
#include "plugins/pretrained.h"
#include "support/message.h"
#include "weights/locate.h"

#define FACTS_KEY "trainhost.facts"
#define MODEL_KEY "trainhost.model"

static ThStatus read_facts(const TensorFile *file, Host *host, ThError *error) {
    const char *text = json_string_value(json_object_get(file->metadata, FACTS_KEY));
    if (!text)
        return TH_OK;
    json_t *facts = json_loads(text, 0, NULL);
    bool failed = !json_add_missing(host->facts, facts);
    json_decref(facts);
    return failed ? th_refuse(error, "%s: its stored facts cannot be read", file->input.path)
                  : TH_OK;
}

/* Another program's adapters have no facts, but their base may. */
static ThStatus read_facts_of_base(Host *host, ThError *error) {
    Path path = starting_weights(host);
    if (!path.text[0])
        return TH_OK;
    TensorFile base;
    ThStatus status = weights_open_whole(&base, path.text, NULL, error);
    if (status == TH_OK)
        status = read_facts(&base, host, error);
    tensor_file_close(&base);
    return th_within("the base", status, error);
}

ThStatus weights_read_facts(const TensorFile *file, Host *host, ThError *error) {
    return has_adapters(file) && !json_object_get(file->metadata, FACTS_KEY)
               ? read_facts_of_base(host, error)
               : read_facts(file, host, error);
}

ThStatus weights_read_setup(const TensorFile *file, Host *host, ThError *error) {
    TH_TRY(lora_adopt(file, host, error));
    return weights_read_facts(file, host, error);
}

ThStatus weights_read_model(const TensorFile *file, Host *host, ThError *error) {
    const char *text = json_string_value(json_object_get(file->metadata, MODEL_KEY));
    json_t *section;
    TH_TRY(config_section(&host->config, "model", &section, error));
    const json_t *named = json_object_get(section, "plugin");
    json_t *stored = text ? json_loads(text, 0, NULL) : NULL;
    bool applies = text && (!named || json_equal(named, json_object_get(stored, "plugin")));
    bool failed = applies && !json_add_missing(section, stored);
    json_decref(stored);
    return failed ? th_refuse(error, "%s: its stored options cannot be read", file->input.path)
                  : TH_OK;
}

/* ---- Loading ---- */

/* Whose tensors a file holds: the model's own, or those of the sub-model `only`. */
typedef struct Owner {
    const Submodels *submodels;
    const Submodel *only;
    const Adaptation *adaptation; /* or NULL */
} Owner;

/* The variable's name in its owner's file; NULL if it has another owner or starts afresh. */
static const char *name_in_file(Owner owner, const Variable *variable) {
    if (owner.adaptation &&
        (variable->lora.is_adapter || adaptation_is_fresh(owner.adaptation, variable)))
        return NULL;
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

enum { MISSHAPEN, MISSING, EXTRA, KINDS_OF_MISFIT };

typedef struct Misfits {
    int64_t fitting, counts[KINDS_OF_MISFIT];
    LIST(const char *) texts;
    bool is_cut;
    Pool pool;
} Misfits;

static void note(Misfits *misfits, int kind, const char *text) {
    misfits->counts[kind]++;
    misfits->is_cut |= !text || !LIST_PUSH(misfits->texts, text);
}

static void find_misfits(const Store *store, Owner owner, const TensorFile *file,
                         Misfits *misfits) {
    Pool *pool = &misfits->pool;
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        const char *name = name_in_file(owner, variable);
        const TensorEntry *entry = name ? tensor_file_find(file, name) : NULL;
        if (name && !entry)
            note(misfits, MISSING, pool_format(pool, "%s is missing", name));
        else if (entry && !th_shape_equal(&entry->shape, &variable->shape))
            note(misfits, MISSHAPEN,
                 pool_format(pool, "%s is %s but should be %s", name,
                             th_shape_text(&entry->shape).text,
                             th_shape_text(&variable->shape).text));
        else
            misfits->fitting += entry != NULL;
    }
    for (int64_t i = 0; i < file->entries.count; i++) {
        const char *name = file->entries.items[i].name;
        const Variable *variable = store_find(
            store, owner.only ? path_format("%s.%s", owner.only->path, name).text : name);
        if (!variable || !name_in_file(owner, variable))
            note(misfits, EXTRA, pool_format(pool, "%s is extra", name));
    }
}

/* A few fit into the one line of a refusal; more get a line each. */
static ThStatus report_misfits(const Misfits *misfits, const char *path, bool is_strict,
                               ThError *error) {
    int64_t count = misfits->texts.count;
    bool is_fatal = is_strict || misfits->fitting == 0;
    Path summary = path_format(
        "%lld of another shape, %lld missing and %lld extra", (long long)misfits->counts[MISSHAPEN],
        (long long)misfits->counts[MISSING], (long long)misfits->counts[EXTRA]);
    if (misfits->is_cut)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < count; i++) {
        if (is_fatal && count <= 4)
            summary = path_format("%s%s%s", i ? summary.text : "", i ? ", " : "",
                                  misfits->texts.items[i]);
        else
            message(TH_WARNING, "%s: %s", path_file_name(path), misfits->texts.items[i]);
    }
    if (count && is_fatal)
        return th_refuse(error, "%s does not fit the model as configured: %s", path, summary.text);
    if (count)
        message(TH_WARNING, "took %lld tensors from %s, and passed over %s",
                (long long)misfits->fitting, path, summary.text);
    return TH_OK;
}

static ThStatus check(const Store *store, Owner owner, const TensorFile *file, bool is_strict,
                      ThError *error) {
    Misfits misfits = {0};
    find_misfits(store, owner, file, &misfits);
    ThStatus status = report_misfits(&misfits, file->input.path, is_strict, error);
    LIST_FREE(misfits.texts);
    pool_free(&misfits.pool);
    return status;
}

static ThStatus load(const Store *store, Owner owner, const TensorFile *file, bool is_strict,
                     ThError *error) {
    ThStatus status = check(store, owner, file, is_strict, error);
    for (int64_t i = 0; status == TH_OK && i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        const char *name = name_in_file(owner, variable);
        const TensorEntry *entry = name ? tensor_file_find(file, name) : NULL;
        if (entry && th_shape_equal(&entry->shape, &variable->shape))
            status = variable_load(store->device, variable, file, entry, error);
    }
    return status;
}

ThStatus weights_load(const Store *store, const TensorFile *file, bool is_strict, ThError *error) {
    return load(store, (Owner){0}, file, is_strict, error);
}

static ThStatus start_afresh(const Adaptation *adaptation, uint64_t seed, ThError *error) {
    Path names = {""};
    for (int64_t i = 0; i < adaptation->fresh.count; i++) {
        const Variable *variable = adaptation->fresh.items[i];
        TH_TRY(variable_initialise(adaptation->store->device, variable, seed, error));
        names = path_format("%s%s%s", names.text, i ? ", " : "", variable->name);
    }
    if (adaptation->fresh.count)
        message(TH_INFO, "not taken from %s, and starting afresh: %s",
                path_file_name(adaptation->file.input.path), names.text);
    return TH_OK;
}

/* Call adaptation_free whatever the result. */
static ThStatus adapt(const Model *model, const TensorFile *file, Fit fit, Adaptation *adaptation,
                      ThError *error) {
    *adaptation =
        (Adaptation){{.starts_training = fit != FIT_WHOLE}, &model->instance, &model->store, ""};
    return adaptation_import(adaptation, file, error);
}

ThStatus weights_import(Model *model, const TensorFile *file, Fit fit, ThError *error) {
    if (lora_is_on(&model->lora))
        return lora_load(model, file, error);
    if (has_adapters(file))
        return th_refuse(error,
                         "%s holds only adapters; give it as lora.init, or merge it first with "
                         "`trainhost weights export`",
                         file->input.path);
    Adaptation adaptation;
    ThStatus status = adapt(model, file, fit, &adaptation, error);
    if (status == TH_OK)
        status = load(&model->store, (Owner){.adaptation = &adaptation}, &adaptation.file,
                      fit != FIT_PARTLY, error);
    if (status == TH_OK)
        status = start_afresh(&adaptation, model->host->services.seed, error);
    adaptation_free(&adaptation);
    return status;
}

ThStatus weights_import_path(Model *model, const char *path, const char *key, Fit fit,
                             ThError *error) {
    TensorFile file;
    ThStatus status = weights_open(&file, path, NULL, key, error);
    if (status == TH_OK)
        status = weights_import(model, &file, fit, error);
    tensor_file_close(&file);
    return status;
}

ThStatus weights_adapt(const Model *model, const TensorFile *file, Fit fit, Adaptation *adaptation,
                       ThError *error) {
    TH_TRY(adapt(model, file, fit, adaptation, error));
    return check(&model->store, (Owner){.adaptation = adaptation}, &adaptation->file,
                 fit != FIT_PARTLY, error);
}

static ThStatus load_submodel(const Store *store, Owner owner, ThError *error) {
    Path scope = path_format("%s.", owner.only->path);
    Adaptation adaptation = {.model = &owner.only->instance, .store = store, .scope = scope.text};
    TensorFile file;
    ThStatus status = weights_open(&file, owner.only->weights, NULL, NULL, error);
    if (status == TH_OK)
        status = adaptation_import(&adaptation, &file, error);
    if (status == TH_OK)
        status = load(store, owner, &adaptation.file, true, error);
    adaptation_free(&adaptation);
    tensor_file_close(&file);
    return status;
}

ThStatus weights_load_submodels(const Store *store, const Submodels *submodels, ThError *error) {
    for (int64_t i = 0; i < submodels->started.count; i++) {
        const Submodel *submodel = &submodels->started.items[i];
        TH_TRY(th_within(submodel->path, load_submodel(store, (Owner){submodels, submodel}, error),
                         error));
    }
    return TH_OK;
}

/* ---- Saving ---- */

int64_t weights_list(const Store *store, const Store *averages, bool is_exact,
                     TensorToWrite *tensors) {
    int64_t count = 0;
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *own = store->variables.items[i];
        const Variable *average = averages ? store_find(averages, own->name) : NULL;
        const Variable *listed = average ? average : own;
        if (is_saved_weight(own))
            tensors[count++] =
                (TensorToWrite){own->name,
                                {NULL, is_exact ? listed->dtype : own->declared_dtype, own->shape},
                                listed};
    }
    return count;
}

json_t *weights_metadata(const Model *model) {
    const Host *host = model->host;
    char *facts = json_to_text(host->facts);
    char *options = json_to_text(json_object_get(host->config.root, "model"));
    json_t *metadata =
        facts && options ? json_pack("{s:s, s:s}", FACTS_KEY, facts, MODEL_KEY, options) : NULL;
    memory_free(options);
    memory_free(facts);
    if (!lora_is_on(&model->lora) || lora_describe(metadata, host, model->base_identity))
        return metadata;
    json_decref(metadata);
    return NULL;
}
