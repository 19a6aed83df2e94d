#include "train/averages.h"

static ThStatus declare_copies(const Model *model, const ThAverager *averager, Store *store,
                               ThError *error) {
    *store = store_new(&model->device);
    for (int64_t i = 0; i < model->store.variables.count; i++) {
        const Variable *variable = model->store.variables.items[i];
        bool changes = variable->gradient || variable->pending;
        if (!changes || !is_model_weight(variable) || !th_dtype_is_float(variable->dtype))
            continue;
        Variable *average = store_declare(
            store, variable->name, averager->dtype == TH_F64 ? TH_F64 : TH_F32, variable->shape);
        if (!average)
            return th_out_of_memory(error);
        variable_split_like(average, variable);
    }
    return TH_OK;
}

ThStatus averages_open(Averages *averages, Model *model, ThError *error) {
    *averages = (Averages){.model = model};
    TH_TRY(
        instances_start(&averages->averagers, model->host, TH_KIND_AVERAGER, "averaging", error));
    const Instance *averagers = averages->averagers.items;
    if (!(averages->stores = NEW(Store, averages->averagers.count)))
        return th_out_of_memory(error);
    for (int64_t i = 0; i < averages->averagers.count; i++) {
        for (int64_t j = 0; j < i; j++)
            if (averagers[j].plugin == averagers[i].plugin)
                return th_refuse(error,
                                 "averaging: %s is listed twice, but has only one file to save to",
                                 averagers[i].plugin->name);
        TH_TRY(declare_copies(model, &averagers[i].plugin->averager, &averages->stores[i], error));
    }
    return TH_OK;
}

void averages_close(Averages *averages) {
    for (int64_t i = 0; averages->stores && i < averages->averagers.count; i++)
        store_free(&averages->stores[i]);
    memory_free(averages->stores);
    instances_stop(&averages->averagers);
    averages->stores = NULL;
}

/* Step 0 copies the weights. */
static void record_blend(const Averages *averages, int64_t index, int64_t step, Graph *graph) {
    const Instance *averager = &averages->averagers.items[index];
    const Store *store = &averages->stores[index];
    Model *model = averages->model;
    graph_begin(graph, model_shard_setup(model));
    for (int64_t i = 0; i < store->variables.count; i++) {
        Variable *average = store->variables.items[i];
        ThScope s = graph_scope(graph_root(graph), average->name, false);
        ThTensor value = graph_read(s, store_find(&model->store, average->name));
        value = th_flatten(value, 0);
        if (step > 0)
            value = averager->plugin->averager.blend(averager->self, step,
                                                     th_flatten(graph_read(s, average), 0), value);
        graph_write(average, th_present(value) ? value : graph_reject(s, "blend gave no tensor"));
    }
}

static ThStatus blend(Averages *averages, int64_t index, int64_t step, ThError *error) {
    Graph graph;
    record_blend(averages, index, step, &graph);
    ThStatus status = executor_run(&averages->model->executor, &graph, error);
    graph_free(&graph);
    return th_within(averages->averagers.items[index].plugin->name, status, error);
}

ThStatus averages_plan(Averages *averages, int64_t *arena_bytes, ThError *error) {
    for (int64_t i = 0; i < averages->averagers.count; i++) {
        Graph graph;
        record_blend(averages, i, INT32_MAX, &graph);
        ThStatus status = executor_measure(&averages->model->executor, &graph, arena_bytes, error);
        graph_free(&graph);
        TH_TRY(th_within(averages->averagers.items[i].plugin->name, status, error));
    }
    return TH_OK;
}

ThStatus averages_start(Averages *averages, ThError *error) {
    for (int64_t i = 0; i < averages->averagers.count; i++) {
        TH_TRY(
            th_within("the averaged weights", store_allocate(&averages->stores[i], error), error));
        TH_TRY(blend(averages, i, 0, error));
    }
    return TH_OK;
}

ThStatus averages_update(Averages *averages, int64_t step, ThError *error) {
    for (int64_t i = 0; i < averages->averagers.count; i++) {
        const Instance *averager = &averages->averagers.items[i];
        if (averager->plugin->averager.is_due(averager->self, step))
            TH_TRY(blend(averages, i, step, error));
    }
    return TH_OK;
}

/* Both are written afresh at the start of each step. */
static Variable *spare_of(const Variable *variable) {
    return variable->gradient ? variable->gradient : variable->pending;
}

typedef enum Move { WEIGHTS_ASIDE, AVERAGE_IN, WEIGHTS_BACK } Move;

static ThStatus move(Averages *averages, int64_t index, Move what, ThError *error) {
    const Store *store = &averages->stores[index];
    Model *model = averages->model;
    Graph graph;
    graph_begin(&graph, model_shard_setup(model));
    for (int64_t i = 0; i < store->variables.count; i++) {
        Variable *average = store->variables.items[i],
                 *own = store_find(&model->store, average->name);
        Variable *from = what == WEIGHTS_ASIDE ? own : what == AVERAGE_IN ? average : spare_of(own);
        graph_write(what == WEIGHTS_ASIDE ? spare_of(own) : own,
                    graph_read(graph_root(&graph), from));
    }
    ThStatus status = executor_run(&model->executor, &graph, error);
    graph_free(&graph);
    return status;
}

ThStatus averages_lend(Averages *averages, int64_t index, ThError *error) {
    TH_TRY(move(averages, index, WEIGHTS_ASIDE, error));
    averages->is_lent = true;
    TH_TRY(move(averages, index, AVERAGE_IN, error));
    return sharding_share_weights(&averages->model->sharding, error);
}

ThStatus averages_take_back(Averages *averages, int64_t index, ThError *error) {
    TH_TRY(move(averages, index, WEIGHTS_BACK, error));
    averages->is_lent = false;
    return sharding_share_weights(&averages->model->sharding, error);
}

Path averages_file_name(const Averages *averages, int64_t index) {
    return path_format("model-%s.safetensors", averages->averagers.items[index].plugin->name);
}
