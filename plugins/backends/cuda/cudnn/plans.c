#include "plans.h"

enum {
    OLDEST_VERSION = 91600, /* earlier ones need workarounds in attention's gradient */
    MOST_PLANS = 1024,
    MOST_ENGINES = 24,
    MOST_WARNINGS = 4,
};

typedef struct Entry {
    void (*record)(Graph *graph, const void *shape);
    void *shape;
    Graph *graph; /* owns the plan, and all that it refers to */
    Plan plan;
} Entry;

typedef struct Cudnn {
    CudnnApi api;
    cudnnHandle_t handle;
    Entry entries[MOST_PLANS];
    int64_t count, warnings;
} Cudnn;

static ThStatus check(const Cudnn *cudnn, cudnnStatus_t status, const char *doing, ThError *error) {
    return status
               ? th_fail(error, "cuDNN failed while %s: %s", doing, cudnn->api.error_text(status))
               : TH_OK;
}

/* ---- Starting and stopping ---- */

static ThStatus load(Cudnn *cudnn, cudaStream_t stream, ThError *error) {
    CudnnApi *api = &cudnn->api;
    const LibraryFunction functions[] = {
        {"cudnnCreate", &api->create},
        {"cudnnDestroy", &api->destroy},
        {"cudnnSetStream", &api->set_stream},
        {"cudnnGetVersion", &api->version},
        {"cudnnGetErrorString", &api->error_text},
        {"cudnnBackendCreateDescriptor", &api->create_descriptor},
        {"cudnnBackendDestroyDescriptor", &api->destroy_descriptor},
        {"cudnnBackendSetAttribute", &api->set},
        {"cudnnBackendGetAttribute", &api->get},
        {"cudnnBackendFinalize", &api->finalize},
        {"cudnnBackendExecute", &api->execute},
    };
    TH_TRY(library_open("libcudnn.so.9", functions, TH_COUNT(functions), error));
    size_t version = api->version();
    if (version < OLDEST_VERSION)
        return th_refuse(error, "cuDNN is version %zu.%zu; install 9.%d or later", version / 10000,
                         version / 100 % 100, OLDEST_VERSION / 100 % 100);
    TH_TRY(check(cudnn, api->create(&cudnn->handle), "starting", error));
    return check(cudnn, api->set_stream(cudnn->handle, stream), "starting", error);
}

static void discard(Entry *entry) {
    if (entry->graph)
        graph_free(entry->graph);
    free(entry->graph);
    free(entry->shape);
}

static void forget_plans(Cudnn *cudnn) {
    while (cudnn->count > 0)
        discard(&cudnn->entries[--cudnn->count]);
}

void cudnn_stop(Gpu *gpu) {
    if (gpu->cudnn && gpu->cudnn->handle) {
        forget_plans(gpu->cudnn);
        (void)gpu->cudnn->api.destroy(gpu->cudnn->handle);
    }
    free(gpu->cudnn);
    gpu->cudnn = NULL;
}

static ThStatus start(Gpu *gpu, const char *key, ThError *error) {
    ThError cause;
    if (!(gpu->cudnn = calloc(1, sizeof *gpu->cudnn)))
        return th_out_of_memory(error);
    ThStatus status = load(gpu->cudnn, gpu->stream, &cause);
    if (status == TH_OK)
        return TH_OK;
    cudnn_stop(gpu);
    (void)th_fail(error, "%s; or set backend.%s to false, for a slower kernel", cause.message, key);
    return status;
}

/* ---- Choosing an engine ---- */

static bool engine_suits(Graph *graph, Descriptor config, const Request *request) {
    cudnnBackendNumericalNote_t numerical[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    cudnnBackendBehaviorNote_t behaviour[CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
    Descriptor engine = graph_new(graph, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    graph_get(graph, config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
              &engine);
    int64_t count = graph_get(graph, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                              CUDNN_TYPE_NUMERICAL_NOTE, TH_COUNT(numerical), numerical);
    for (int64_t i = 0; i < count; i++)
        if (numerical[i] == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
            (numerical[i] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && request->is_deterministic))
            return false;
    count = graph_get(graph, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                      TH_COUNT(behaviour), behaviour);
    for (int64_t i = 0; i < count; i++)
        if (behaviour[i] == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION && request->is_precompiled)
            return false;
    return !graph->status;
}

/* Best first. They come from a heuristic, never from timing, so a resumed run gets the same. */
static int64_t list_configs(Graph *graph, cudnnHandle_t handle, Descriptor configs[MOST_ENGINES]) {
    Descriptor whole = graph_new(graph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph_set(graph, whole, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
              graph->operation_count, graph->operations);
    graph_set(graph, whole, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &handle);
    Descriptor heuristic = graph_new(graph, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    graph_link(graph, heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_finish(graph, whole));
    graph_set(graph, heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1,
              &(cudnnBackendHeurMode_t){CUDNN_HEUR_MODE_A});
    graph_finish(graph, heuristic);
    for (int i = 0; i < MOST_ENGINES; i++)
        configs[i] = graph_new(graph, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    return graph_get(graph, heuristic, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                     MOST_ENGINES, configs);
}

static Plan compile(Graph *graph, cudnnHandle_t handle, Descriptor config) {
    Plan plan = {graph_new(graph, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR), .slots = graph->slots};
    graph_link(graph, plan.descriptor, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    graph_set(graph, plan.descriptor, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1,
              &handle);
    graph_get(graph, graph_finish(graph, plan.descriptor), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
              CUDNN_TYPE_INT64, 1, &plan.workspace_bytes);
    return graph->status ? (Plan){0} : plan;
}

/* Without a plan, the graph's status says why. */
static Plan make_plan(Graph *graph, cudnnHandle_t handle, const Request *request) {
    Descriptor configs[MOST_ENGINES];
    Plan plan = {0};
    request->record(graph, request->shape);
    int64_t count = list_configs(graph, handle, configs);
    for (int64_t i = 0; i < count && !plan.descriptor; i++) {
        graph->status = CUDNN_STATUS_SUCCESS;
        if (engine_suits(graph, configs[i], request))
            plan = compile(graph, handle, configs[i]);
    }
    if (!plan.descriptor && !graph->status)
        graph->status = CUDNN_STATUS_NOT_SUPPORTED;
    return plan;
}

/* ---- The cache ---- */

static void warn_of_no_plan(Gpu *gpu, const Request *request, cudnnStatus_t status) {
    const ThCall *call = request->call;
    if (++gpu->cudnn->warnings <= MOST_WARNINGS)
        th_message(gpu->host, TH_WARNING,
                   "backend.%s: no plan for %s and %s (%s), so a slower kernel runs%s",
                   request->key, th_shape_text(&call->inputs[0].shape).text,
                   th_shape_text(&call->inputs[1].shape).text, gpu->cudnn->api.error_text(status),
                   gpu->cudnn->warnings == MOST_WARNINGS ? "; further cases are not reported" : "");
}

static ThStatus add_entry(Gpu *gpu, const Request *request, Plan *plan, ThError *error) {
    Cudnn *cudnn = gpu->cudnn;
    if (cudnn->count == MOST_PLANS) { /* their kernels may still be queued */
        TH_TRY(gpu_check(cudaStreamSynchronize(gpu->stream), "running", error));
        forget_plans(cudnn);
    }
    Entry entry = {request->record, malloc(request->shape_bytes), calloc(1, sizeof(Graph))};
    if (!entry.shape || !entry.graph) {
        discard(&entry);
        return th_out_of_memory(error);
    }
    memcpy(entry.shape, request->shape, request->shape_bytes);
    entry.graph->api = &cudnn->api;
    *plan = entry.plan = make_plan(entry.graph, cudnn->handle, request);
    cudnn->entries[cudnn->count++] = entry;
    if (!plan->descriptor)
        warn_of_no_plan(gpu, request, entry.graph->status);
    return TH_OK;
}

ThStatus plan_find(Gpu *gpu, const Request *request, Plan *plan, ThError *error) {
    for (int64_t i = gpu->cudnn ? gpu->cudnn->count - 1 : -1; i >= 0; i--) {
        const Entry *entry = &gpu->cudnn->entries[i];
        if (entry->record == request->record &&
            !memcmp(entry->shape, request->shape, request->shape_bytes)) {
            *plan = entry->plan;
            return TH_OK;
        }
    }
    TH_TRY(gpu_check(cudaSetDevice(gpu->index), "selecting the GPU", error));
    if (!gpu->cudnn)
        TH_TRY(start(gpu, request->key, error));
    return add_entry(gpu, request, plan, error);
}

/* ---- Running ---- */

ThStatus plan_run(Gpu *gpu, Plan plan, void *const addresses[MOST_SLOTS], void *workspace,
                  ThError *error) {
    const Cudnn *cudnn = gpu->cudnn;
    int64_t ids[MOST_SLOTS], count = 0;
    void *used[MOST_SLOTS];
    for (int slot = 0; slot < MOST_SLOTS; slot++)
        if (plan.slots >> slot & 1) {
            ids[count] = slot + 1;
            used[count++] = addresses[slot];
        }
    Graph graph = {&cudnn->api,
                   plan.descriptor ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED};
    Descriptor pack = graph_new(&graph, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    graph_set(&graph, pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, count, ids);
    graph_set(&graph, pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, count,
              used);
    graph_set(&graph, pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace);
    graph_finish(&graph, pack);
    cudnnStatus_t status =
        graph.status ? graph.status : cudnn->api.execute(cudnn->handle, plan.descriptor, pack);
    graph_free(&graph);
    return check(cudnn, status, "running a plan", error);
}
