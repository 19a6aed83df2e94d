#include "graph/submodels.h"

#include "graph/graph.h"

enum { MOST_DEPTH = 8 };

void submodels_free(Submodels *submodels) {
    for (int64_t i = 0; i < submodels->started.count; i++)
        instance_stop(&submodels->started.items[i].instance);
    LIST_FREE(submodels->started);
    pool_free(&submodels->pool);
}

static ThStatus start(Submodels *submodels, const char *path, const ThSubmodel *wanted,
                      ThError *error) {
    if (!wanted->plugin || !wanted->weights)
        return th_refuse(error, "a sub-model needs a plugin and a file of weights");
    Submodel submodel = {.path = pool_copy_text(&submodels->pool, path),
                         .weights = pool_copy_text(&submodels->pool, wanted->weights)};
    if (!submodel.path || !submodel.weights || !LIST_PUSH(submodels->started, submodel))
        return th_out_of_memory(error);
    return instance_start_named(&submodels->started.items[submodels->started.count - 1].instance,
                                submodels->host, TH_KIND_MODEL, wanted->plugin, wanted->options,
                                error);
}

/* NULL, with a mistake recorded, if it cannot be had. */
static const Instance *find_or_start(ThScope s, const ThSubmodel *wanted) {
    Graph *graph = (Graph *)s.graph;
    Submodels *submodels = graph->setup.submodels;
    const char *path = graph->scopes.items[s.id].path;
    if (!submodels || !path[0] || submodels->depth >= MOST_DEPTH) {
        graph_reject(s, "a sub-model needs a scope of its own, at most %d models deep", MOST_DEPTH);
        return NULL;
    }
    for (int64_t i = 0; i < submodels->started.count; i++)
        if (!strcmp(submodels->started.items[i].path, path))
            return &submodels->started.items[i].instance;
    ThError error = {"this sub-model was not declared: take every branch when th_declaring"};
    if (graph->setup.pass.declaring && start(submodels, path, wanted, &error) == TH_OK)
        return &submodels->started.items[submodels->started.count - 1].instance;
    graph_reject(s, "%s", error.message);
    return NULL;
}

ThScope graph_submodel(ThScope s, const ThSubmodel *wanted) {
    Graph *graph = (Graph *)s.graph;
    ThScope inner = graph_scope(s, "", false);
    Frame *frame = graph_allocate(graph, 1, sizeof *frame);
    const Instance *instance = frame ? find_or_start(s, wanted) : NULL;
    if (!instance)
        return inner;
    graph->scopes.items[inner.id].frame = frame;
    for (int64_t i = 0; i < wanted->input_count; i++)
        graph_output(inner, wanted->inputs[i].name, wanted->inputs[i].tensor);

    bool was_training = graph->setup.pass.training;
    graph->setup.pass.training = false;
    graph->setup.submodels->depth++;
    instance->plugin->model.forward(instance->self, inner);
    graph->setup.submodels->depth--;
    graph->setup.pass.training = was_training;
    return inner;
}
