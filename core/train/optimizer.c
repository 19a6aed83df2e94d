#include "train/optimizer.h"

ThStatus optimizer_open(Optimizer *optimizer, Model *model, ThError *error) {
    Host *host = model->host;
    Section section = {&host->config, NULL, "optimizer"};
    *optimizer = (Optimizer){.model = model, .state = store_new(&model->device)};
    TH_TRY(config_section(&host->config, section.name, &section.json, error));
    TH_TRY(instance_start(&optimizer->instance, host, TH_KIND_OPTIMIZER, section, "adamw", error));
    TH_TRY(
        instance_start_section(&optimizer->scheduler, host, TH_KIND_SCHEDULER, "constant", error));
    return groups_make(&optimizer->groups, host, &model->store, error);
}

void optimizer_close(Optimizer *optimizer) {
    store_free(&optimizer->state);
    groups_free(&optimizer->groups);
    instance_stop(&optimizer->scheduler);
    instance_stop(&optimizer->instance);
}

ThStatus optimizer_allocate(Optimizer *optimizer, ThError *error) {
    return th_within("the optimizer's state", store_initialise(&optimizer->state, 0, error), error);
}

ThRates optimizer_rates(const Optimizer *optimizer, const ThProgress *progress) {
    ThRates rates = {.size = sizeof rates};
    optimizer->instance.plugin->optimizer.base_rates(optimizer->instance.self, &rates);
    optimizer->scheduler.plugin->scheduler.schedule(optimizer->scheduler.self, progress, &rates);
    return rates;
}

void optimizer_scale_range(const Optimizer *optimizer, double *smallest, double *largest) {
    *smallest = INFINITY;
    *largest = 0;
    for (int64_t i = 0; i < optimizer->groups.count; i++) {
        *smallest = fmin(*smallest, optimizer->groups.items[i].lr_scale);
        *largest = fmax(*largest, optimizer->groups.items[i].lr_scale);
    }
}

/* Under a th_when that was off, it is zeros. Reading it all the same keeps the plan the same. */
static bool is_gradient_written(const Variable *variable) {
    return variable->gradient && variable->gradient->is_written;
}

static bool has_gradient(const Variable *variable) {
    return is_gradient_written(variable) && variable->is_used;
}

/* ---- The gradient's norm ---- */

/* Each tensor's largest size, or the sum of its sizes to the power p. */
static ThTensor norm_part(ThTensor gradient, double p) {
    if (p == 2)
        return th_sum_squares(gradient);
    ThTensor sizes = th_abs(th_flatten(gradient, 0));
    if (isinf(p))
        return th_cast(th_max(sizes, 0), TH_F64);
    sizes = th_cast(sizes, TH_F64);
    return th_sum_all(p == 1 ? sizes : th_pow(sizes, th_like(sizes, p)));
}

/* The parts are recorded one after another, so that a back end can take them in one pass. */
static ThTensor record_norm(Graph *graph, const Model *model, double p) {
    ThScope root = graph_root(graph);
    ThTensor *parts = graph_allocate(graph, model->store.variables.count + 1, sizeof *parts);
    if (!parts)
        return graph_failed_tensor(graph);
    int64_t count = 0;
    parts[count++] = th_zeros(root, TH_F64, TH_SHAPE(1));
    for (int64_t i = 0;
         sharding_is_first_replica(&model->sharding) && i < model->store.variables.count; i++) {
        const Variable *variable = model->store.variables.items[i];
        if (is_gradient_written(variable) && variable_own(variable).count > 0)
            parts[count++] =
                th_reshape(norm_part(graph_read(root, variable->gradient), p), TH_SHAPE(1));
    }
    ThTensor all = th_concat(0, parts, count);
    return isinf(p) ? th_max(all, 0) : th_sum_all(all);
}

ThStatus optimizer_launch_norm(Optimizer *optimizer, double p, ThError *error) {
    Model *model = optimizer->model;
    Graph graph;
    graph_begin(&graph, model_shard_setup(model));
    meters_attach_extra(&model->meters, record_norm(&graph, model, p));
    ThStatus status = executor_run(&model->executor, &graph, error);
    graph_free(&graph);
    return status;
}

double optimizer_norm(const Optimizer *optimizer, double p) {
    const Meters *meters = &optimizer->model->meters;
    return !isinf(p)                  ? pow(meters->extra_sum, 1 / p)
           : isnan(meters->extra_sum) ? NAN
                                      : meters->extra_max;
}

/* ---- The update ---- */

static ThParameter describe(Graph *graph, GroupMember member, ThRates rates, double scale) {
    Variable *variable = member.parameter;
    ThScope s = graph_scope(graph_root(graph), variable->name, false);
    ThTensor raw = TH_NONE;
    if (th_declaring(s) || is_gradient_written(variable))
        raw = th_flatten(graph_read(s, variable->gradient), 0);
    /* Recorded whether or not it is handed over, so that an optimizer that ignores it keeps its
     * plan. */
    ThTensor scaled = th_present(raw) ? th_scale(raw, scale) : TH_NONE;
    return (ThParameter){.size = sizeof(ThParameter),
                         .scope = s,
                         .weight = th_flatten(graph_read(s, variable), 0),
                         .gradient = th_declaring(s) || has_gradient(variable) ? scaled : TH_NONE,
                         .whole_shape = variable->shape,
                         .updates = variable->updates,
                         .lr = rates.lr,
                         .weight_decay =
                             isnan(member.weight_decay) ? rates.weight_decay : member.weight_decay,
                         .raw_gradient = raw,
                         .gradient_scale = scale};
}

static void record_group(const Optimizer *optimizer, Graph *graph, int64_t index, ThRates rates,
                         double scale) {
    const Group *group = &optimizer->groups.items[index];
    int64_t count = group->members.count;
    ThParameter *parameters = graph_allocate(graph, count, sizeof *parameters);
    const ThParameter **pointers = graph_allocate(graph, count, sizeof(ThParameter *));
    if (!parameters || !pointers)
        return;
    rates.lr *= group->lr_scale;
    for (int64_t i = 0; i < count; i++) {
        parameters[i] = describe(graph, group->members.items[i], rates, scale);
        pointers[i] = &parameters[i];
    }
    ThScope s =
        graph_scope(graph_root(graph), path_format("<group %lld>", (long long)index).text, false);
    optimizer->instance.plugin->optimizer.update(
        optimizer->instance.self,
        &(ThParameterGroup){sizeof(ThParameterGroup), s, optimizer->updates, count, pointers});
}

static void record_update(Optimizer *optimizer, Graph *graph, bool declaring, ThRates rates,
                          double gradient_scale) {
    GraphSetup setup = model_shard_setup(optimizer->model);
    setup.store = &optimizer->state;
    setup.pass = (ThPass){.training = true, .declaring = declaring};
    graph_begin(graph, setup);
    for (int64_t i = 0; i < optimizer->groups.count; i++)
        record_group(optimizer, graph, i, rates, gradient_scale);
}

ThStatus optimizer_declare(Optimizer *optimizer, int64_t *arena_bytes, ThError *error) {
    Graph graph;
    record_update(optimizer, &graph, true, (ThRates){sizeof(ThRates), 1, 1}, 0.5);
    ThStatus status = executor_measure(&optimizer->model->executor, &graph, arena_bytes, error);
    graph_free(&graph);
    return th_within(optimizer->instance.plugin->name, status, error);
}

ThStatus optimizer_update(Optimizer *optimizer, ThRates rates, double gradient_scale,
                          ThError *error) {
    Model *model = optimizer->model;
    Graph graph;
    record_update(optimizer, &graph, false, rates, gradient_scale);
    ThStatus status = executor_run(&model->executor, &graph, error);
    graph_free(&graph);
    TH_TRY(th_within(optimizer->instance.plugin->name, status, error));
    optimizer->updates++;
    for (int64_t i = 0; i < model->store.variables.count; i++)
        model->store.variables.items[i]->updates += has_gradient(model->store.variables.items[i]);
    return sharding_share_weights(&model->sharding, error);
}
