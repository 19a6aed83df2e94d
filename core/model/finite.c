#include "model/finite.h"

#include "formats/convert.h"

/* One for each size that is ever asked for, so that plans stay valid. */
static ThStatus findings_of_size(Model *model, int64_t count, Variable **findings, ThError *error) {
    Store *store = &model->meters.store;
    Path name = path_format("<findings %lld>", (long long)count);
    if (!(*findings = store_find(store, name.text)) &&
        !(*findings = store_declare(store, name.text, TH_F32, TH_SHAPE(count))))
        return th_out_of_memory(error);
    return store_allocate(store, error);
}

ThStatus finite_attach(Model *model, Graph *graph, ThError *error) {
    return graph->probes.count
               ? findings_of_size(model, 2 * graph->probes.count, &graph->findings, error)
               : TH_OK;
}

static ThStatus read_findings(Model *model, const Variable *findings, Pool *pool, double **values,
                              ThError *error) {
    if (!(*values = POOL_NEW(pool, double, findings ? variable_count(findings) : 0)))
        return th_out_of_memory(error);
    return findings ? variable_read(&model->device, findings, TH_F64, *values, error) : TH_OK;
}

static ThStatus examine_parameters(Model *model, Pool *pool, ThError *finding, ThError *error) {
    const Store *gradients = &model->gradients;
    int64_t count = gradients->variables.count;
    Variable *findings;
    double *values;
    ThTensor *probes = POOL_NEW(pool, ThTensor, count);
    TH_TRY(probes ? findings_of_size(model, count, &findings, error) : th_out_of_memory(error));
    Graph graph;
    graph_begin(&graph, model_shard_setup(model));
    for (int64_t i = 0; i < count; i++) {
        Variable *gradient = gradients->variables.items[i];
        probes[i] = graph_probe(gradient->is_written ? graph_read(graph_root(&graph), gradient)
                                                     : th_scalar(graph_root(&graph), 0));
    }
    graph_write(findings, th_concat(0, probes, count));
    ThStatus status = executor_run(&model->executor, &graph, error);
    graph_free(&graph);
    TH_TRY(status == TH_OK ? read_findings(model, findings, pool, &values, error) : status);
    for (int64_t i = 0; i < count; i++) /* the last one declared stands */
        if (isnan(values[i]))
            th_set_error(finding, "the first gradient that is not finite is that of %s",
                         gradients->variables.items[i]->name + strlen("grad."));
    return TH_OK;
}

static void add_bad_input(const Batch *batch, ThError *finding) {
    for (int64_t i = 0; i < batch->fields.count; i++) {
        const ThArray *array = &batch->fields.items[i].array;
        for (int64_t j = 0; th_dtype_is_float(array->dtype) && j < th_shape_count(&array->shape);
             j++)
            if (!isfinite(element_load(array->data, array->dtype, j))) {
                th_set_error(finding, "%s, and the input \"%s\" is not finite", finding->message,
                             batch->fields.items[i].name);
                return;
            }
    }
}

static ThStatus examine(Model *model, const Graph *graph, Pool *pool, ThError *finding,
                        ThError *error) {
    const Probe *probes = graph->probes.items;
    int64_t count = graph->probes.count;
    double *values;
    TH_TRY(meters_read(&model->meters, error));
    TH_TRY(read_findings(model, graph->findings, pool, &values, error));
    for (int64_t i = 0; i < count; i++)
        if (isnan(values[2 * i])) {
            th_set_error(finding, "the first module whose output is not finite is %s",
                         probes[i].module);
            return TH_OK;
        }
    if (!isfinite(model->meters.loss)) {
        th_set_error(finding, "every module's output is finite, so the loss itself is at fault");
        return TH_OK;
    }
    for (int64_t i = count - 1; i >= 0; i--)
        if (isnan(values[2 * i + 1])) {
            th_set_error(finding,
                         "going backward, the first module whose gradient is not finite is %s, "
                         "which gets it from %s",
                         probes[i].module, i + 1 < count ? probes[i + 1].module : "the loss");
            return TH_OK;
        }
    return TH_OK;
}

ThStatus finite_examine(Model *model, const Graph *graph, ThError *finding, ThError *error) {
    Pool pool = {0};
    ThStatus status = examine(model, graph, &pool, finding, error);
    pool_free(&pool);
    if (finding->message[0] && graph->setup.batch)
        add_bad_input(graph->setup.batch, finding);
    return status;
}

/* All get that of the first rank which has one. */
static ThStatus share_finding(Team *team, Pool *pool, bool names_rank, ThError *finding,
                              ThError *error) {
    ThError *all = POOL_NEW(pool, ThError, team->size);
    TH_TRY(all ? team_gather(team, finding, all, sizeof *all, error) : th_out_of_memory(error));
    for (int64_t rank = team->size - 1; team->size > 1 && rank >= 0; rank--)
        if (all[rank].message[0] && names_rank)
            th_set_error(finding, "on rank %lld, %s", (long long)rank, all[rank].message);
        else if (all[rank].message[0])
            *finding = all[rank];
    return TH_OK;
}

static ThStatus conclude(Model *model, Pool *pool, ThError *finding, ThError *error) {
    TH_TRY(share_finding(model->sharding.team, pool, true, finding, error));
    if (finding->message[0] || !model->gradients.variables.count)
        return TH_OK;
    TH_TRY(examine_parameters(model, pool, finding, error));
    return share_finding(model->sharding.team, pool, false, finding, error);
}

ThStatus finite_conclude(Model *model, ThError *finding, ThError *error) {
    Pool pool = {0};
    ThStatus status = conclude(model, &pool, finding, error);
    pool_free(&pool);
    return status;
}
