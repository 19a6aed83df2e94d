#include "train/averages.h"

static ThStatus declare_copies(const Model *model, const ThAverager *averager, Store *store,
                               ThError *error) {
    *store = store_new(&model->device);
    for (int64_t i = 0; i < model->store.variables.count; i++) {
        const Variable *variable = model->store.variables.items[i];
        bool changes = variable->gradient || variable->pending;
        if (changes && th_dtype_is_float(variable->dtype) &&
            !store_declare(store, variable->name, averager->dtype == TH_F64 ? TH_F64 : TH_F32,
                           variable->shape))
            return th_out_of_memory(error);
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
static ThStatus blend(Averages *averages, int64_t index, int64_t step, ThError *error) {
    const Instance *averager = &averages->averagers.items[index];
    const Store *store = &averages->stores[index];
    Model *model = averages->model;
    Graph graph;
    graph_begin(&graph, (GraphSetup){.device = &model->device});
    for (int64_t i = 0; i < store->variables.count; i++) {
        Variable *average = store->variables.items[i];
        ThScope s = graph_scope(graph_root(&graph), average->name, false);
        ThTensor value = graph_read(s, store_find(&model->store, average->name));
        value = th_cast(th_flatten(value, 0), average->dtype);
        if (step > 0)
            value = averager->plugin->averager.blend(averager->self, step,
                                                     th_flatten(graph_read(s, average), 0), value);
        graph_write(average, th_present(value) ? value : graph_reject(s, "blend gave no tensor"));
    }
    ThStatus status = executor_run(&model->executor, &graph, error);
    graph_free(&graph);
    return th_within(averager->plugin->name, status, error);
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
