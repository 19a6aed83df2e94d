#include "model/passes.h"

#include "model/buffers.h"
#include "model/finite.h"

static ThStatus record_all(Model *model, const Passes *passes, Graph *graphs, ThError *error) {
    ThPass pass = passes->first;
    for (int64_t i = 0; i < passes->count; i++, pass.micro_batch += model_ranks(model)) {
        GraphSetup setup =
            model_graph_setup(model, passes->batches ? &passes->batches[i] : NULL, pass);
        setup.keeps_traces = passes->inspect != NULL;
        setup.probes_traces = passes->finding != NULL;
        setup.loss_scale = passes->loss_scale;
        if (setup.exchange.is_pass) {
            setup.exchange.with_gradients = passes->with_gradients;
            setup.exchange.is_first = i == 0;
            setup.exchange.is_last = i == passes->count - 1;
        }
        if (!passes->batches)
            graph_begin(&graphs[i], setup);
        else
            TH_TRY(model_record(model, &graphs[i], setup, error));
        TH_TRY(meters_count(&model->meters, &graphs[i], error));
    }
    return TH_OK;
}

static ThStatus run_recorded(Model *model, const Passes *passes, Graph *graph, ThError *error) {
    meters_attach(&model->meters, graph, passes->with_gradients);
    graph_mark_used(graph);
    if (passes->inspect)
        TH_TRY(passes->inspect(passes->context, graph, error));
    if (passes->finding)
        TH_TRY(finite_attach(model, graph, error));
    TH_TRY(th_within(model->instance.plugin->name, executor_run(&model->executor, graph, error),
                     error));
    if (passes->first.training)
        TH_TRY(buffers_merge_ranks(model, error));
    return passes->finding && !passes->finding->message[0]
               ? finite_examine(model, graph, passes->finding, error)
               : TH_OK;
}

ThStatus model_share_usage(Model *model, ThError *error) {
    Variable **variables = model->store.variables.items;
    int64_t count = model->store.variables.count;
    double *flags = NEW(double, count);
    if (!flags)
        return th_out_of_memory(error);
    for (int64_t i = 0; i < count; i++)
        flags[i] = variables[i]->is_used;
    ThStatus status = team_combine(model->sharding.team, TH_COMBINE_MAX, flags, count, error);
    for (int64_t i = 0; i < count; i++)
        variables[i]->is_used = flags[i] > 0;
    memory_free(flags);
    return status;
}

/* All are recorded before any runs, since each one's share of the loss depends on them all. */
static ThStatus record_and_run(Model *model, const Passes *passes, Graph *graphs, ThError *error) {
    bool shares = passes->with_gradients && model_ranks(model) > 1;
    TH_TRY(sharding_agree(&model->sharding, record_all(model, passes, graphs, error), error));
    if (shares)
        TH_TRY(meters_share_counts(&model->meters, error));
    for (int64_t i = 0; i < passes->count; i++)
        TH_TRY(run_recorded(model, passes, &graphs[i], error));
    /* Empty ones too, which do not travel, so that all ranks record the same update. */
    for (int64_t i = 0; shares && i < model->gradients.variables.count; i++)
        model->gradients.variables.items[i]->is_written = true;
    return passes->finding ? finite_conclude(model, passes->finding, error) : TH_OK;
}

ThStatus model_run(Model *model, const Passes *passes, ThError *error) {
    if (passes->finding)
        passes->finding->message[0] = '\0';
    meters_reset(&model->meters);
    for (int64_t i = 0; passes->with_gradients && i < model->store.variables.count; i++) {
        Variable *variable = model->store.variables.items[i];
        variable->is_used = false;
        if (variable->gradient)
            variable->gradient->is_written = false;
    }
    if (passes->first.training)
        TH_TRY(buffers_begin_step(model, error));
    Graph *graphs = NEW(Graph, passes->count);
    ThStatus status =
        graphs ? record_and_run(model, passes, graphs, error) : th_out_of_memory(error);
    for (int64_t i = 0; graphs && i < passes->count; i++)
        graph_free(&graphs[i]);
    memory_free(graphs);
    return status;
}
