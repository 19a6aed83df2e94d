#include "model/model.h"

#include "lora/adapters.h"
#include "model/inputs.h"
#include "model/packing.h"
#include "model/session.h"
#include "model/weights.h"

bool is_model_weight(const Variable *variable) {
    return variable->role != TH_STATE && !variable->is_borrowed && !is_model_memory(variable);
}

bool is_saved_weight(const Variable *variable) {
    return is_model_weight(variable) && (!variable->lora.is_base || variable->pending);
}

bool is_model_memory(const Variable *variable) {
    return variable->role == TH_BUFFER && (variable->flags & TH_NOT_A_WEIGHT);
}

int64_t model_parameter_count(const Model *model, bool trained_only) {
    int64_t count = 0;
    for (int64_t i = 0; i < model->store.variables.count; i++) {
        const Variable *variable = model->store.variables.items[i];
        if (variable->role == TH_PARAMETER && !variable->is_borrowed &&
            !(trained_only && variable->is_frozen))
            count += variable_count(variable);
    }
    return count;
}

GraphSetup model_graph_setup(Model *model, const Batch *batch, ThPass pass) {
    uint64_t draws = th_random_named(model->host->services.seed, "draws");
    /* The last micro-batch of several: the one that takes the most memory, and sends the most. */
    Exchange shared = {&model->sharding, .is_pass = true, .with_gradients = pass.training,
                       .is_last = true};
    return (GraphSetup){.device = &model->device,
                        .store = &model->store,
                        .batch = batch,
                        .submodels = &model->submodels,
                        .pass = pass,
                        .recomputed_blocks = model->recomputed_blocks,
                        .remakes_cheap_results = model->remakes_cheap_results,
                        .narrow = model->narrow,
                        .exchange = model_ranks(model) > 1 ? shared : (Exchange){0},
                        .adapting = {lora_is_on(&model->lora), .scale = lora_scale(&model->lora),
                                     .dropout = model->lora.dropout},
                        .draw_key = th_random_fork(draws, (uint64_t)pass.micro_batch)};
}

GraphSetup model_shard_setup(Model *model) {
    Exchange shared = {&model->sharding, .parameters = &model->store};
    return (GraphSetup){.device = &model->device,
                        .is_update = true,
                        .exchange = model_ranks(model) > 1 ? shared : (Exchange){0}};
}

ThStatus model_record(Model *model, Graph *graph, GraphSetup setup, ThError *error) {
    graph_begin(graph, setup);
    graph->handle.api = model->api ? model->api : &graph_api;
    model->instance.plugin->model.forward(model->instance.self, graph_root(graph));
    graph->handle.api = &graph_api;
    return th_within(model->instance.plugin->name, graph_check(graph, error), error);
}

/* ---- Declaring ---- */

static ThStatus declare_pass(Model *model, const Batch *batch, bool training, ThError *error) {
    Graph graph;
    GraphSetup setup =
        model_graph_setup(model, batch, (ThPass){.training = training, .declaring = true});
    setup.adapting.surveys = setup.adapting.is_on;
    ThStatus status = model_record(model, &graph, setup, error);
    if (status == TH_OK)
        status = meters_declare(&model->meters, &graph, error);
    if (status == TH_OK && !training && !model_has_loss(model))
        pack_linear_weights(&graph);
    model->block_count = th_max_int(model->block_count, graph.blocks.count);
    graph_free(&graph);
    return status;
}

static ThStatus declare(Model *model, const Batch *batch, ThError *error) {
    TH_TRY(declare_pass(model, batch, true, error));
    TH_TRY(declare_pass(model, batch, false, error));
    if (lora_is_on(&model->lora))
        TH_TRY(adapters_declare(&model->store, &model->lora, error));
    return meters_close_list(&model->meters, error);
}

static ThStatus start(Model *model, Host *host, ModelSetup setup, ThError *error) {
    *model = (Model){.host = host,
                     .executor = {&model->device},
                     .store = store_new(&model->device),
                     .gradients = store_new(&model->device),
                     .submodels = {host},
                     .meters = {.store = store_new(&model->device),
                                .team = setup.team ? setup.team : &model->alone},
                     .narrow = setup.narrow,
                     .alone = TEAM_OF_ONE,
                     .lora = setup.lora};
    TH_TRY(
        sharding_open(&model->sharding, model->meters.team, setup.sharding, &model->device, error));
    TH_TRY(instance_start_section(&model->instance, host, TH_KIND_MODEL, NULL, error));
    return device_open(&model->device, host, error);
}

ThStatus model_open(Model *model, Host *host, ModelSetup setup, const Batch *batch,
                    const char *origin, ThError *error) {
    TH_TRY(inputs_note_fields(host, batch, error));
    TH_TRY(start(model, host, setup, error));
    TH_TRY(inputs_check(&model->instance, batch, origin, error));
    return declare(model, batch, error);
}

ThStatus model_open_like(Model *model, Host *host, ModelSetup setup, const Batch *hint,
                         ThError *error) {
    if (hint && !json_object_size(host->facts))
        TH_TRY(inputs_note_fields(host, hint, error));
    TH_TRY(start(model, host, setup, error));
    Batch example = batch_new();
    ThStatus status = inputs_make_example(&model->instance, host, &example, error);
    if (status == TH_OK)
        status = declare(model, &example, error);
    batch_clear(&example);
    return status;
}

void model_close(Model *model) {
    json_decref(model->base_identity);
    session_close(model->scoring);
    sharding_close(&model->sharding);
    meters_free(&model->meters);
    store_free(&model->gradients);
    store_free(&model->store);
    executor_free(&model->executor);
    submodels_free(&model->submodels);
    instance_stop(&model->instance);
    device_close(&model->device);
}

static ThStatus plan_recorded(Model *model, Graph *graph, PassCost *cost, ThError *error) {
    const Plan *plan;
    meters_reset(&model->meters);
    TH_TRY(meters_count(&model->meters, graph, error));
    meters_attach(&model->meters, graph, graph->setup.pass.training);
    for (int64_t i = 0; i < model->gradients.variables.count; i++)
        model->gradients.variables.items[i]->is_written = true; /* adding takes the more memory */
    TH_TRY(th_within(model->instance.plugin->name,
                     executor_plan(&model->executor, graph, &plan, error), error));
    *cost =
        (PassCost){plan->arena_bytes,
                   LIST_BYTES(graph->nodes) + LIST_BYTES(graph->values) + pool_bytes(&graph->pool),
                   plan_own_bytes(plan),
                   plan_operations(plan),
                   plan_traffic(plan, &model->sharding, SHARD_RANKS),
                   plan_traffic(plan, &model->sharding, REPLICA_RANKS)};
    return TH_OK;
}

ThStatus model_plan_pass(Model *model, const Batch *batch, ThPass pass, PassCost *cost,
                         ThError *error) {
    Graph graph;
    ThStatus status = model_record(model, &graph, model_graph_setup(model, batch, pass), error);
    if (status == TH_OK)
        status = plan_recorded(model, &graph, cost, error);
    graph_free(&graph);
    return status;
}

bool model_has_loss(const Model *model) {
    bool has_loss = false;
    for (int64_t i = 0; i < model->meters.list.count; i++)
        has_loss |= model->meters.list.items[i].is_loss;
    return has_loss;
}

ThStatus model_declare_gradients(Model *model, ThError *error) {
    if (!model_has_loss(model))
        return th_refuse(error, "the model %s has no loss to train on",
                         model->instance.plugin->name);
    for (int64_t i = 0; i < model->store.variables.count; i++) {
        Variable *variable = model->store.variables.items[i];
        if (variable->role != TH_PARAMETER || variable->is_frozen)
            continue;
        variable->gradient =
            store_declare(&model->gradients, path_format("grad.%s", variable->name).text,
                          variable->declared_dtype, variable->shape);
        if (!variable->gradient)
            return th_out_of_memory(error);
    }
    if (!model->gradients.variables.count)
        return th_refuse(error, "there is nothing to train: no parameter, or all are frozen");
    return sharding_lay_out(&model->sharding, &model->store, error);
}

ThStatus model_allocate(Model *model, bool initialise, ThError *error) {
    TH_TRY(
        th_within("the weights and gradients", sharding_allocate(&model->sharding, error), error));
    TH_TRY(th_within("the weights",
                     initialise ? store_initialise(&model->store, model->host->services.seed, error)
                                : store_allocate(&model->store, error),
                     error));
    for (int64_t i = 0; !initialise && i < model->store.variables.count; i++)
        if (is_model_memory(model->store.variables.items[i]))
            TH_TRY(variable_initialise(&model->device, model->store.variables.items[i],
                                       model->host->services.seed, error));
    TH_TRY(th_within("the gradients", store_allocate(&model->gradients, error), error));
    TH_TRY(store_allocate(&model->meters.store, error));
    return weights_load_submodels(&model->store, &model->submodels, error);
}
