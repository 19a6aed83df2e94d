/* Going on from a checkpoint that a PyTorch program saved. Whatever is not certain is left out and
 * listed, since state on the wrong parameter would do harm without a sign. */
#include "support/message.h"
#include "train/trainer.h"

typedef struct Takeover {
    Trainer *trainer;
    TensorFile file;       /* whole, with every tensor under its full name */
    TensorFile weights;    /* the model's part, in the order of its state dict */
    const char *optimizer; /* the key of the optimizer's part, or NULL */
    Path taken, left;
} Takeover;

static void note(Path *list, const char *text) {
    *list = path_format("%s%s%s", list->text, list->text[0] ? "; " : "", text);
}

/* A plain number, or a tensor of one element. */
static bool find_number(const TensorFile *file, const char *name, double *number) {
    const json_t *value = json_object_get(file->values, name);
    const TensorEntry *entry = tensor_file_find(file, name);
    ThError unreadable;
    *number = json_number_value(value);
    return (json_is_number(value) ||
            (entry && th_shape_count(&entry->shape) == 1 &&
             tensor_file_read(file, entry, TH_F64, number, &unreadable) == TH_OK)) &&
           *number >= 0 && *number < 1e12;
}

static bool find_first_number(const TensorFile *file, const char *const *names, double *number) {
    while (*names && !find_number(file, *names, number))
        names++;
    return *names != NULL;
}

/* ---- The optimizer. PyTorch numbers parameters, group by group, and seldom names them ---- */

/* One of its parameters. */
typedef struct Slot {
    int64_t number, group;
    const char *name;     /* if the file says */
    const ThShape *shape; /* of its state; NULL if it has none */
} Slot;

typedef LIST(Slot) Slots;

static const TensorEntry *state_entry(const Takeover *t, int64_t number, const char *key) {
    return tensor_file_find(
        &t->file, path_format("%s/state/%lld/%s", t->optimizer, (long long)number, key).text);
}

static const ThShape *state_shape(const Takeover *t, int64_t number) {
    Path prefix = path_format("%s/state/%lld/", t->optimizer, (long long)number);
    for (int64_t i = 0; i < t->file.entries.count; i++) {
        const TensorEntry *entry = &t->file.entries.items[i];
        if (!strncmp(entry->name, prefix.text, strlen(prefix.text)) &&
            strcmp(entry->name + strlen(prefix.text), "step") != 0)
            return &entry->shape;
    }
    return NULL;
}

static const json_t *group_item(const Takeover *t, int64_t group, const char *list, int64_t at) {
    return json_object_get(t->file.values, path_format("%s/param_groups/%lld/%s/%lld", t->optimizer,
                                                       (long long)group, list, (long long)at)
                                               .text);
}

static bool list_slots(const Takeover *t, Slots *slots) {
    /* A group may be empty, so a few past the last one found are tried too. */
    for (int64_t group = 0, last_found = 0; group < last_found + 64; group++)
        for (int64_t at = 0; json_is_integer(group_item(t, group, "params", at)); at++) {
            int64_t number = json_integer_value(group_item(t, group, "params", at));
            if (!LIST_PUSH(*slots,
                           (Slot){number, group,
                                  json_string_value(group_item(t, group, "param_names", at)),
                                  state_shape(t, number)}))
                return false;
            last_found = group;
        }
    return true;
}

static const char *without_wrappers(const char *name) {
    while (!strncmp(name, "module.", 7) || !strncmp(name, "_orig_mod.", 10))
        name = strchr(name, '.') + 1;
    return name;
}

static bool has_shape_of(const Slot *slot, const Slot *other) {
    return other->shape && th_shape_equal(slot->shape, other->shape);
}

/* Within a group the parameters keep the state dict's order. So if all of one shape are in one
 * group, and as many as the model trains, they pair off in order. NULL if that does not hold. */
static Variable *owner_of(const Takeover *t, const Slots *slots, const Slot *slot) {
    const Store *model = &t->trainer->model.store;
    if (slot->name)
        return store_find(model, without_wrappers(slot->name));
    int64_t rank = 0, alike = 0, candidates = 0;
    for (const Slot *other = slots->items; other < slots->items + slots->count; other++) {
        if (has_shape_of(slot, other) && other->group != slot->group)
            return NULL;
        rank += has_shape_of(slot, other) && other < slot;
        alike += has_shape_of(slot, other);
    }
    Variable *owner = NULL;
    for (int64_t i = 0; i < t->weights.entries.count; i++) {
        Variable *variable = store_find(model, t->weights.entries.items[i].name);
        if (variable && variable->gradient && th_shape_equal(&variable->shape, slot->shape) &&
            candidates++ == rank)
            owner = variable;
    }
    return candidates == alike ? owner : NULL;
}

/* The name of a state tensor under its parameter, or NULL if it is another parameter's. */
static const char *state_key(const Variable *state, const Variable *parameter) {
    size_t length = strlen(parameter->name);
    return !strncmp(state->name, parameter->name, length) && state->name[length] == '.' &&
                   !strchr(state->name + length + 1, '.')
               ? state->name + length + 1
               : NULL;
}

/* All that the optimizer plugin keeps for the parameter, or none of it. */
static ThStatus take_state(const Takeover *t, const Slot *slot, Variable *parameter, bool *is_taken,
                           ThError *error) {
    const Store *state = &t->trainer->optimizer.state;
    double updates;
    *is_taken = false;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < state->variables.count; i++) {
            const Variable *variable = state->variables.items[i];
            const char *key = state_key(variable, parameter);
            const TensorEntry *entry = key ? state_entry(t, slot->number, key) : NULL;
            if (key && (!entry || !th_shape_equal(&entry->shape, &variable->shape)))
                return TH_OK;
            if (key && pass == 1)
                TH_TRY(variable_load(state->device, variable, &t->file, entry, error));
            *is_taken |= key && pass == 1;
        }
    bool has_count = find_number(
        &t->file, path_format("%s/state/%lld/step", t->optimizer, (long long)slot->number).text,
        &updates);
    parameter->updates = has_count ? (int64_t)updates : 1;
    t->trainer->optimizer.updates = th_max_int(t->trainer->optimizer.updates, parameter->updates);
    return TH_OK;
}

static ThStatus take_optimizer(Takeover *t, ThError *error) {
    static const char *const keys[] = {"optimizer", "optimizer_state_dict", "optimizer_states/0",
                                       "optim", "opt"};
    const Store *model = &t->trainer->model.store;
    Slots slots = {0};
    ThStatus status = TH_OK;
    for (int64_t i = 0; status == TH_OK && !slots.count && i < TH_COUNT(keys); i++) {
        t->optimizer = keys[i];
        status = list_slots(t, &slots) ? TH_OK : th_out_of_memory(error);
    }
    int64_t taken = 0;
    for (int64_t i = 0; status == TH_OK && i < slots.count; i++) {
        Variable *owner = slots.items[i].shape ? owner_of(t, &slots, &slots.items[i]) : NULL;
        bool is_taken = false;
        if (owner)
            status = take_state(t, &slots.items[i], owner, &is_taken, error);
        taken += is_taken;
    }
    if (taken)
        note(&t->taken,
             path_format("the optimizer's state for %lld parameters", (long long)taken).text);
    else
        note(&t->left, slots.count ? "the optimizer's state, which does not fit this optimizer"
                                   : "the optimizer's state, as the file has none");
    for (int64_t i = 0; taken && i < model->variables.count; i++)
        if (model->variables.items[i]->gradient && !model->variables.items[i]->updates)
            message(TH_WARNING,
                    "the optimizer's state for %s starts afresh: the file has none that is surely "
                    "its own",
                    model->variables.items[i]->name);
    LIST_FREE(slots);
    return status;
}

/* ---- The rest ---- */

/* Programs count epochs from 0 or from 1, so an epoch is the last resort. */
static void take_step(Takeover *t) {
    static const char *const keys[] = {"batch_idx_train", "global_step", "step",
                                       "iteration",       "iter_num",    NULL};
    Trainer *trainer = t->trainer;
    double number;
    const char *source = "";
    if (find_first_number(&t->file, keys, &number)) {
        trainer->progress.steps_done = (int64_t)number;
    } else if (trainer->optimizer.updates > 1) {
        trainer->progress.steps_done = trainer->optimizer.updates;
        source = ", as the optimizer counted";
    } else if (find_number(&t->file, "epoch", &number) && number < 1e6) {
        trainer->progress.steps_done = ((int64_t)number + 1) * trainer->progress.steps_per_epoch;
        source = ", as the end of its epoch, counted from 0";
    } else {
        note(&t->left, "the step, as the file has none");
        return;
    }
    trainer->position.micro_batch =
        trainer->progress.steps_done * settings_micro_batches(&trainer->settings);
    note(&t->taken,
         path_format("step %lld%s", (long long)trainer->progress.steps_done, source).text);
}

static ThStatus take_mean(Takeover *t, const Store *store, ThError *error) {
    TensorFile mean;
    ThStatus status = tensor_file_open(&mean, t->file.input.path, error);
    if (status == TH_OK)
        status = tensor_file_select_weights(&mean, "model_avg", error);
    for (int64_t i = 0; status == TH_OK && i < store->variables.count; i++) {
        const Variable *variable = store->variables.items[i];
        const TensorEntry *entry = tensor_file_find(&mean, variable->name);
        status = entry && th_shape_equal(&entry->shape, &variable->shape)
                     ? variable_load(store->device, variable, &mean, entry, error)
                     : th_refuse(error, "%s: its model_avg lacks %s, or has another shape for it",
                                 mean.input.path, variable->name);
    }
    tensor_file_close(&mean);
    return status;
}

static ThStatus take_averages(Takeover *t, ThError *error) {
    const Averages *averages = &t->trainer->averages;
    bool has_mean = false, is_taken = false;
    for (int64_t i = 0; i < t->file.entries.count; i++)
        has_mean |= !strncmp(t->file.entries.items[i].name, "model_avg/", 10);
    for (int64_t i = 0; i < averages->averagers.count; i++) {
        const Plugin *plugin = averages->averagers.items[i].plugin;
        bool takes = has_mean && plugin->averager.is_cumulative;
        if (takes)
            TH_TRY(take_mean(t, &averages->stores[i], error));
        note(takes ? &t->taken : &t->left,
             path_format(takes ? "model_avg, as %s" : "%s, which starts from the weights",
                         plugin->name)
                 .text);
        is_taken |= takes;
    }
    if (has_mean && !is_taken)
        note(&t->left, "model_avg, as this run has no running mean");
    return TH_OK;
}

static ThStatus take_all(Takeover *t, const char *path, ThError *error) {
    static const char *const scale_keys[] = {"scaler/scale", "grad_scaler/scale", NULL};
    static const char *const tracker_keys[] = {"scaler/_growth_tracker",
                                               "grad_scaler/_growth_tracker", NULL};
    double scale, steps;
    TH_TRY(tensor_file_open(&t->file, path, error));
    TH_TRY(tensor_file_open(&t->weights, path, error));
    TH_TRY(tensor_file_select_weights(&t->weights, t->trainer->settings.init_key, error));
    note(&t->taken, "the weights");
    TH_TRY(take_optimizer(t, error));
    take_step(t);
    if (find_first_number(&t->file, scale_keys, &scale) && scale > 0) {
        t->trainer->position.loss_scale = scale;
        if (find_first_number(&t->file, tracker_keys, &steps))
            t->trainer->position.steps_at_scale = (int64_t)steps;
        bool is_used = t->trainer->settings.precision == PRECISION_FP16;
        note(is_used ? &t->taken : &t->left,
             path_format("the loss scale %g%s", scale, is_used ? "" : ", which only fp16 uses")
                 .text);
    }
    TH_TRY(take_averages(t, error));
    note(&t->left, "its order of the data, its random state, and its rates and schedule, which "
                   "come from the config");
    message(TH_INFO, "taken over from %s: %s", path, t->taken.text);
    message(TH_INFO, "not taken over: %s", t->left.text);
    return TH_OK;
}

ThStatus state_take_over(Trainer *trainer, const char *path, ThError *error) {
    Takeover takeover = {.trainer = trainer};
    ThStatus status = take_all(&takeover, path, error);
    tensor_file_close(&takeover.file);
    tensor_file_close(&takeover.weights);
    return status;
}
