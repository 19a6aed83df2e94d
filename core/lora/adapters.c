#include "lora/adapters.h"

Path module_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return path_format("%.*s", dot ? (int)(dot - name) : 0, name);
}

/* ---- The patterns ---- */

typedef bool Choosable(const Variable *variable);

static bool is_own(const Variable *variable) {
    return !variable->is_borrowed;
}

static bool is_linear(const Variable *variable) {
    return variable->lora.is_multiplied;
}

static bool matches_any(ThStrings patterns, const Variable *variable) {
    for (int64_t i = 0; i < patterns.count; i++)
        if (name_matches(patterns.items[i], variable->name))
            return true;
    return false;
}

static bool finds_one(const Store *store, const char *pattern, Choosable *is_choosable) {
    for (int64_t i = 0; i < store->variables.count; i++)
        if (is_choosable(store->variables.items[i]) &&
            name_matches(pattern, store->variables.items[i]->name))
            return true;
    return false;
}

static ThStatus refuse_pattern(const Store *store, const char *pattern, Choosable *is_choosable,
                               ThError *error) {
    const char *kind = is_choosable == is_linear ? "linear layer" : "parameter";
    if (finds_one(store, path_format("*.%s", pattern).text, is_choosable)) /* as PEFT takes it */
        return th_refuse(error, "\"%s\" matches no %s; did you mean \"*.%s\"?", pattern, kind,
                         pattern);
    Suggestion suggestion = {.wrong = pattern};
    for (int64_t i = 0; i < store->variables.count; i++)
        if (is_choosable(store->variables.items[i]))
            suggestion_offer(&suggestion, module_of(store->variables.items[i]->name).text);
    const char *hint = suggestion_hint(&suggestion);
    return th_refuse(error, "\"%s\" matches no %s%s", pattern, kind,
                     hint[0] ? hint : "; `trainhost weights list` shows the names in a file");
}

static ThStatus check_patterns(const Store *store, ThStrings patterns, Choosable *is_choosable,
                               ThError *error) {
    for (int64_t i = 0; i < patterns.count; i++)
        if (!finds_one(store, patterns.items[i], is_choosable))
            return refuse_pattern(store, patterns.items[i], is_choosable, error);
    return TH_OK;
}

/* ---- The tensors ---- */

/* It goes next to its weight, since ranks gather the parameters in their order. */
static ThStatus declare_factor(Store *store, const Variable *weight, const char *ending,
                               ThShape shape, ThInit init, Variable **factor, ThError *error) {
    Path name = path_format("%s%s", module_of(weight->name).text, ending);
    if (store_find(store, name.text))
        return th_refuse(error, "the model has a %s of its own", name.text);
    if (!(*factor = store_declare(store, name.text, TH_F32, shape)) ||
        !store_move_newest(store, weight))
        return th_out_of_memory(error);
    (*factor)->role = TH_PARAMETER;
    (*factor)->init = init;
    (*factor)->block = weight->block;
    (*factor)->lora.is_adapter = true;
    return TH_OK;
}

/* Shaped and started as PEFT's are, for a convolution that the model computes as a product too. */
static ThStatus declare_adapter(Store *store, Variable *weight, int64_t rank, ThError *error) {
    if (weight->lora.other_use)
        return th_refuse(error,
                         "%s also goes into %s, where its adapter cannot follow; leave it out, or "
                         "put it in lora.train_in_full",
                         weight->name, weight->lora.other_use);
    ThShape down = weight->shape, up = {down.rank, {down.dims[0], rank, 1, 1, 1, 1, 1, 1}};
    ThInit uniform = TH_UNIFORM(1 / sqrt((double)th_shape_span(&down, 1, down.rank)));
    down.dims[0] = rank;
    TH_TRY(declare_factor(store, weight, UP_ENDING, up, TH_ZEROS, &weight->lora.up, error));
    return declare_factor(store, weight, DOWN_ENDING, down, uniform, &weight->lora.down, error);
}

static void make_base(Variable *variable, const LoraSettings *settings) {
    variable->lora.is_base = true;
    if (variable->role != TH_PARAMETER)
        return;
    variable->is_frozen = true;
    if (settings->base_dtype == BASE_IN_BF16 && variable->declared_dtype == TH_F32)
        variable->dtype = TH_BF16;
}

static ThStatus adapt_targets(Store *store, const LoraSettings *settings, ThError *error) {
    int64_t count = store->variables.count;
    TH_TRY(check_patterns(store, settings->targets, is_linear, error));
    for (int64_t i = 0; i < store->variables.count; i++) {
        Variable *variable = store->variables.items[i];
        if (!is_own(variable) || variable->lora.is_adapter ||
            (variable->role == TH_PARAMETER && matches_any(settings->train_in_full, variable)))
            continue;
        make_base(variable, settings);
        if (is_linear(variable) && matches_any(settings->targets, variable))
            TH_TRY(declare_adapter(store, variable, settings->rank, error));
    }
    if (store->variables.count == count)
        return th_refuse(error, "no layer is left to adapt; name one that is not in "
                                "lora.train_in_full");
    return TH_OK;
}

ThStatus adapters_declare(Store *store, const LoraSettings *settings, ThError *error) {
    if (settings->base_dtype == BASE_IN_BF16 && !device_holds_bfloat16(store->device))
        return th_refuse(error, "lora.base_dtype: the back end %s cannot hold bf16; use \"fp32\"",
                         store->device->name);
    TH_TRY(th_within("lora.train_in_full",
                     check_patterns(store, settings->train_in_full, is_own, error), error));
    return th_within("lora.targets", adapt_targets(store, settings, error), error);
}
