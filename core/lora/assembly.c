#include "lora/assembly.h"

#include "formats/convert.h"
#include "support/message.h"
#include "weights/locate.h"

/* ---- Checking the adapters ---- */

static ThStatus check_entry(const Store *store, const TensorEntry *entry, ThError *error) {
    const Variable *variable = store_find(store, entry->name);
    if (!variable || !is_model_weight(variable) ||
        (variable->lora.is_base && variable->role == TH_PARAMETER))
        return th_refuse(error, "it has %s, which lora.targets and lora.train_in_full leave out",
                         entry->name);
    if (!th_shape_equal(&entry->shape, &variable->shape))
        return th_refuse(error, "its %s is %s, but the model and lora.rank make that %s",
                         entry->name, th_shape_text(&entry->shape).text,
                         th_shape_text(&variable->shape).text);
    return TH_OK;
}

/* At a start, what trains in full may come from the base instead. */
static ThStatus check_tensors(const Store *store, const TensorFile *adapters, bool is_start,
                              ThError *error) {
    for (int64_t i = 0; i < adapters->entries.count; i++)
        TH_TRY(check_entry(store, &adapters->entries.items[i], error));
    for (int64_t i = 0; i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        bool is_needed = is_start ? variable->lora.is_adapter : !variable->lora.is_base;
        if (is_needed && is_model_weight(variable) && !tensor_file_find(adapters, variable->name))
            return th_refuse(error, "it lacks %s, which the section \"lora\" asks for",
                             variable->name);
    }
    return TH_OK;
}

ThStatus adapters_check(const Model *model, const TensorFile *adapters, ThError *error) {
    return th_within(adapters->input.path, check_tensors(&model->store, adapters, false, error),
                     error);
}

static ThStatus read_adapters(Assembly *a, const TensorFile *adapters, bool is_start,
                              ThError *error) {
    const char *path = adapters->input.path;
    if (!has_adapters(adapters))
        return th_refuse(error, "%s holds no adapters; give it as train.init to train some on it",
                         path);
    TH_TRY(lora_read_record(adapters, &a->record, error));
    TH_TRY(th_within(path, check_tensors(&a->model->store, adapters, is_start, error), error));
    double alpha = json_number_value(json_object_get(a->record, "alpha"));
    if (alpha != a->model->lora.alpha)
        return th_refuse(error, "%s was trained with another alpha; set lora.alpha to %.17g", path,
                         alpha);
    if (!json_is_object(json_object_get(a->record, "base")) && !a->model->lora.base)
        return th_refuse(error,
                         "%s does not say what its base is; give that as train.init or "
                         "model.pretrained",
                         path);
    return TH_OK;
}

/* ---- The whole ---- */

typedef struct Initial {
    const Variable *variable;
    uint64_t seed;
} Initial;

static ThStatus make_initial(const TensorEntry *entry, ThDtype dtype, void *to, ThError *error) {
    (void)error;
    const Initial *initial = entry->recipe;
    variable_initial_values(initial->variable, initial->seed, dtype, to);
    return TH_OK;
}

static ThStatus add_initial(Assembly *a, const Variable *variable, ThError *error) {
    Initial initial = {variable,
                       variable->lora.is_base ? a->base.seed : a->model->host->services.seed};
    TensorEntry entry = {variable->name, variable->declared_dtype, variable->shape,
                         .make = make_initial,
                         .recipe = pool_copy(&a->whole.pool, &initial, 1, sizeof initial)};
    return entry.recipe ? tensor_file_add(&a->whole, entry, error) : th_out_of_memory(error);
}

static ThStatus add_weight(Assembly *a, const Variable *variable, const TensorFile *adapters,
                           ThError *error) {
    const TensorFile *holder =
        adapters && tensor_file_find(adapters, variable->name) ? adapters : &a->fitted.file;
    const TensorEntry *found = tensor_file_find(holder, variable->name);
    if (found && th_shape_equal(&found->shape, &variable->shape)) {
        TensorEntry entry = *found;
        entry.shard = entry.shard ? entry.shard : holder;
        return tensor_file_add(&a->whole, entry, error);
    }
    if (a->base.file.input.path && variable->lora.is_base && variable->role == TH_PARAMETER)
        return th_refuse(error,
                         "%s has no %s that fits, and a frozen one would stay as it starts; add it "
                         "to lora.train_in_full",
                         a->base.file.input.path, variable->name);
    return add_initial(a, variable, error);
}

/* `adapters` may be NULL at a start. */
static ThStatus assemble(Assembly *a, const Model *model, const TensorFile *adapters, bool is_start,
                         ThError *error) {
    *a = (Assembly){model};
    if (adapters)
        TH_TRY(read_adapters(a, adapters, is_start, error));
    const json_t *stored = json_object_get(a->record, "base");
    TH_TRY(base_open(&a->base, &model->lora, json_is_object(stored) ? stored : NULL,
                     model->host->services.seed, error));
    if (a->base.file.input.path)
        TH_TRY(weights_adapt(model, &a->base.file, a->base.is_strict ? FIT_START : FIT_PARTLY,
                             &a->fitted, error));
    for (int64_t i = 0; i < model->store.variables.count; i++)
        if (is_model_weight(model->store.variables.items[i]))
            TH_TRY(add_weight(a, model->store.variables.items[i], adapters, error));
    return TH_OK;
}

void assembly_close(Assembly *a) {
    tensor_file_close(&a->whole);
    a->merged.input.path = NULL; /* the adapters' */
    tensor_file_close(&a->merged);
    adaptation_free(&a->fitted);
    base_close(&a->base);
    json_decref(a->record);
    a->record = NULL;
}

/* ---- Loading ---- */

static ThStatus load(Model *model, const TensorFile *adapters, bool is_start, ThError *error) {
    Assembly assembly;
    ThStatus status = assemble(&assembly, model, adapters, is_start, error);
    if (status == TH_OK)
        status = weights_load(&model->store, &assembly.whole, true, error);
    json_decref(model->base_identity);
    model->base_identity = json_incref(assembly.base.identity);
    assembly_close(&assembly);
    return status;
}

ThStatus lora_load(Model *model, const TensorFile *adapters, ThError *error) {
    return load(model, adapters, false, error);
}

ThStatus lora_start(Model *model, ThError *error) {
    const LoraSettings *settings = &model->lora;
    if (!settings->init) {
        if (!settings->base)
            message(TH_WARNING, "with no train.init or model.pretrained, the adapters are trained "
                                "on the model's initial weights");
        return load(model, NULL, true, error);
    }
    TensorFile adapters;
    ThStatus status = weights_open(&adapters, settings->init, NULL, NULL, error);
    if (status == TH_OK)
        status = load(model, &adapters, true, error);
    tensor_file_close(&adapters);
    return th_within("lora.init", status, error);
}

/* ---- Merging ---- */

typedef struct Merge {
    const TensorEntry *weight, *down, *up;
    double scale;
} Merge;

static void add_product(double *sum, const double *up, const double *down, ThShape sizes,
                        double scale) {
    int64_t rows = sizes.dims[0], rank = sizes.dims[1], columns = sizes.dims[2];
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = 0; k < rank; k++) {
            double factor = scale * up[row * rank + k];
            for (int64_t column = 0; column < columns; column++)
                sum[row * columns + column] += factor * down[k * columns + column];
        }
}

static ThStatus merge_in(Pool *pool, const Merge *merge, ThDtype dtype, void *to, ThError *error) {
    const TensorEntry *entries[] = {merge->weight, merge->up, merge->down};
    double *values[TH_COUNT(entries)];
    for (int64_t i = 0; i < TH_COUNT(entries); i++) {
        if (!(values[i] = POOL_NEW(pool, double, th_shape_count(&entries[i]->shape))))
            return th_out_of_memory(error);
        TH_TRY(tensor_file_read(NULL, entries[i], TH_F64, values[i], error));
    }
    int64_t count = th_shape_count(&merge->weight->shape), rows = merge->weight->shape.dims[0];
    add_product(values[0], values[1], values[2],
                TH_SHAPE(rows, merge->down->shape.dims[0], count / rows), merge->scale);
    elements_convert(to, dtype, values[0], TH_F64, count);
    return TH_OK;
}

static ThStatus make_merged(const TensorEntry *entry, ThDtype dtype, void *to, ThError *error) {
    Pool pool = {0};
    ThStatus status = merge_in(&pool, entry->recipe, dtype, to, error);
    pool_free(&pool);
    return status;
}

static ThStatus add_merged(Assembly *a, const TensorEntry *entry, ThError *error) {
    const Variable *variable = store_find(&a->model->store, entry->name);
    if (!variable->lora.down)
        return variable->lora.is_adapter ? TH_OK : tensor_file_add(&a->merged, *entry, error);
    Merge merge = {entry, tensor_file_find(&a->whole, variable->lora.down->name),
                   tensor_file_find(&a->whole, variable->lora.up->name),
                   lora_scale(&a->model->lora)};
    TensorEntry sum = {entry->name, entry->dtype, entry->shape, .make = make_merged,
                       .recipe = pool_copy(&a->merged.pool, &merge, 1, sizeof merge)};
    return sum.recipe ? tensor_file_add(&a->merged, sum, error) : th_out_of_memory(error);
}

ThStatus assembly_merge(Assembly *a, const Model *model, const TensorFile *adapters,
                        ThError *error) {
    TH_TRY(assemble(a, model, adapters, false, error));
    a->merged.input.path = adapters->input.path;
    if (!(a->merged.metadata = json_copy(adapters->metadata)))
        return th_out_of_memory(error);
    json_object_del(a->merged.metadata, LORA_KEY);
    for (int64_t i = 0; i < a->whole.entries.count; i++)
        TH_TRY(add_merged(a, &a->whole.entries.items[i], error));
    return TH_OK;
}
