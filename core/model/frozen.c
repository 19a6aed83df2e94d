#include "model/frozen.h"

#include "model/session.h"
#include "model/weights.h"
#include "plugins/pretrained.h"

typedef struct Frozen {
    ThFrozen handle; /* first, so that a ThFrozen * is a Frozen * */
    Host host;       /* of its own, so that its options and facts stay out of the run's */
    Model model;
    void *options;
    Batch inputs, results;
} Frozen;

static ThStatus predict(ThFrozen *handle, ThError *error) {
    Frozen *frozen = (Frozen *)handle;
    batch_clear(&frozen->results);
    ThStatus status =
        session_predict(&frozen->model, frozen->options,
                        (SessionSetup){&frozen->inputs, .kept = &frozen->results}, error);
    batch_clear(&frozen->inputs);
    return status;
}

static void close_frozen(ThFrozen *handle) {
    Frozen *frozen = (Frozen *)handle;
    batch_clear(&frozen->inputs);
    batch_clear(&frozen->results);
    model_close(&frozen->model);
    host_close(&frozen->host);
    memory_free(frozen);
}

static ThStatus configure(Config *config, const ThFrozenSource *source, ThError *error) {
    for (int64_t i = 0; i < source->settings.count; i++)
        if (source->settings.items[i])
            TH_TRY(config_override(config, source->settings.items[i], error));
    TH_TRY(config_set_text(config, "model.plugin", source->plugin, error));
    return config_set_text(config, "model." PRETRAINED_KEY, source->folder, error);
}

/* Products round them anyway, and T5 XXL then takes 9.5 GB in place of 19. */
static void hold_matrices_in_bf16(Model *model) {
    if (!device_holds_bfloat16(&model->device))
        return;
    for (int64_t i = 0; i < model->store.variables.count; i++) {
        Variable *variable = model->store.variables.items[i];
        if (variable->role == TH_PARAMETER && variable->declared_dtype == TH_F32 &&
            variable->shape.rank > 1)
            variable->dtype = TH_BF16;
    }
}

static ThStatus load(Frozen *frozen, Host *parent, const ThFrozenSource *source, ThError *error) {
    Host *host = &frozen->host;
    if (!source->plugin || !source->folder)
        return th_fail(error, "a frozen model needs a plugin and a folder");
    TH_TRY(host_open_within(host, parent, error));
    TH_TRY(configure(&host->config, source, error));
    TH_TRY(pretrained_apply(host, false, error));
    TH_TRY(model_open_like(&frozen->model, host, (ModelSetup){parent->frozen_dtype}, NULL, error));
    TH_TRY(session_read_options(&frozen->model, &frozen->options, error));
    if (parent->frozen_dtype == TH_BF16)
        hold_matrices_in_bf16(&frozen->model);
    TH_TRY(model_allocate(&frozen->model, false, error));
    return weights_import_path(&frozen->model, host->pretrained, NULL, FIT_WHOLE, error);
}

ThStatus frozen_open(const ThHost *services, const ThFrozenSource *source, ThFrozen **opened,
                     ThError *error) {
    Frozen *frozen = NEW(Frozen, 1);
    *opened = NULL;
    if (!frozen)
        return th_out_of_memory(error);
    frozen->inputs = batch_new();
    frozen->results = batch_new();
    frozen->handle = (ThFrozen){sizeof(ThFrozen), &frozen->inputs.handle, &frozen->results.handle,
                                predict, close_frozen};
    ThStatus status = load(frozen, (Host *)services, source, error);
    if (status == TH_OK)
        *opened = &frozen->handle;
    else
        close_frozen(&frozen->handle);
    return th_within(source->plugin ? source->plugin : "", status, error);
}
