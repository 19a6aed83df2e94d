/* Recording one op: checks, type promotion, broadcasting, and the choice between a kernel and the
 * op's definition. */
#include "graph/graph.h"
#include "graph/ops/ops.h"

enum { MOST_FUSED_INPUTS = 16 };

/* One op on its way into the graph. */
typedef struct Application {
    Graph *graph;
    ThOpCode code;
    const ThOp *op;
    ThNode node;
    ThTensor *inputs; /* those of `node`, to be replaced by casts and broadcasts */
    ThType types[TH_MAX_OUTPUTS];
} Application;

static bool in_mask(uint32_t mask, int64_t index) {
    return mask & INPUT(th_min_int(index, 31));
}

static bool needs_gradient(const Application *a, uint32_t mask) {
    for (int64_t i = 0; i < a->node.input_count; i++)
        if (in_mask(mask, i) && th_needs_gradient(a->inputs[i]))
            return true;
    return false;
}

static ThStatus infer(Application *a, ThError *error) {
    return a->op->infer(&a->node, a->types, error);
}

static void add_node(const Application *a, Node node, ThTensor *outputs) {
    node.code = a->code;
    node.op = a->op;
    node.attributes = a->node.attributes;
    node.inputs = a->inputs;
    node.input_count = a->node.input_count;
    node.scope = a->node.scope.id;
    graph_add_node(a->graph, node, a->types, outputs);
}

static ThStatus define(const Application *a, ThTensor *outputs, ThError *error) {
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++)
        outputs[i] = TH_NONE;
    a->op->define(&a->node, outputs);
    return th_present(outputs[0]) ? TH_OK : th_refuse(error, "its definition gave no output");
}

/* ---- Built-in ops ---- */

static ThStatus check_arguments(Application *a, const BuiltinOp *builtin, ThError *error) {
    if (builtin->input_count != ANY_COUNT && a->node.input_count != builtin->input_count)
        return th_refuse(error, "it takes %lld inputs", (long long)builtin->input_count);
    for (int64_t i = 0; i < a->node.input_count; i++)
        if (!th_present(a->inputs[i]) && !in_mask(builtin->optional, i))
            return th_refuse(error, "input %lld is absent", (long long)i);
    int64_t rank = th_rank(a->inputs[0]), *axis = &a->node.attributes.axis;
    if (builtin->has_axis && (*axis < -rank || *axis >= rank))
        return th_refuse(error, "%s has no axis %lld", SHAPE_OF(a->inputs[0]), (long long)*axis);
    *axis += builtin->has_axis && *axis < 0 ? rank : 0;
    return TH_OK;
}

static void promote(Application *a, const BuiltinOp *builtin) {
    ThDtype widest = builtin->is_real ? TH_F32 : TH_BOOL; /* the types are numbered by width */
    for (int64_t i = 0; i < a->node.input_count; i++)
        if (in_mask(builtin->promoted, i) && th_dtype(a->inputs[i]) > widest)
            widest = th_dtype(a->inputs[i]);
    widest = device_dtype(a->graph->setup.device, widest);
    for (int64_t i = 0; i < a->node.input_count; i++)
        if (in_mask(builtin->promoted, i) && th_dtype(a->inputs[i]) != widest &&
            !(in_mask(builtin->stays_f32, i) && th_dtype(a->inputs[i]) == TH_F32))
            a->inputs[i] = th_cast(a->inputs[i], widest);
}

static bool changes_nothing(const Application *a) {
    bool is_mere_change = a->code == TH_OP_RESHAPE || a->code == TH_OP_SLICE ||
                          a->code == TH_OP_BROADCAST || a->code == TH_OP_CAST ||
                          (a->code == TH_OP_CONCAT && a->node.input_count == 1);
    return is_mere_change && has_shape(a->inputs[0], a->types[0].shape) &&
           th_dtype(a->inputs[0]) == device_dtype(a->graph->setup.device, a->types[0].dtype);
}

static bool device_accepts(const Application *a) {
    const Device *device = a->graph->setup.device;
    ThView inputs[MOST_FUSED_INPUTS], outputs[TH_MAX_OUTPUTS];
    ThCall call = {sizeof call, a->code,           (int32_t)a->node.input_count, 0, inputs,
                   outputs,     a->node.attributes};
    for (int64_t i = 0; i < a->node.input_count; i++)
        inputs[i] = (ThView){.dtype = th_dtype(a->inputs[i]), .shape = th_shape(a->inputs[i])};
    for (int32_t i = 0; i < TH_MAX_OUTPUTS; i++) {
        outputs[i] = (ThView){.dtype = a->types[i].dtype, .shape = a->types[i].shape};
        call.output_count = outputs[i].dtype ? i + 1 : call.output_count;
    }
    return device->backend->accepts && th_count(a->inputs[0]) > 0 &&
           th_shape_count(&a->types[0].shape) > 0 && device->backend->accepts(device->self, &call);
}

static ThStatus apply_builtin(Application *a, const BuiltinOp *builtin, ThTensor *outputs,
                              ThError *error) {
    TH_TRY(check_arguments(a, builtin, error));
    promote(a, builtin);
    TH_TRY(a->graph->status);
    TH_TRY(infer(a, error));
    for (int64_t i = 0; builtin->input_shape && i < a->node.input_count; i++) {
        ThShape shape = builtin->input_shape(&a->node, i, a->types[0].shape);
        if (!has_shape(a->inputs[i], shape))
            a->inputs[i] = th_broadcast(a->inputs[i], shape);
    }
    if (builtin->annotate)
        builtin->annotate(&a->node);
    if (a->op->define && (needs_gradient(a, builtin->defined_gradients) || !device_accepts(a)))
        return define(a, outputs, error);
    if (changes_nothing(a))
        outputs[0] = a->inputs[0];
    else
        add_node(a, (Node){0}, outputs);
    return TH_OK;
}

/* ---- A plugin's ops ---- */

static ThStatus apply_custom(Application *a, ThTensor *outputs, ThError *error) {
    const char *device = a->graph->setup.device->name;
    ThKernel kernel = a->op->kernel && a->op->infer ? a->op->kernel(device) : NULL;
    bool lacks_gradient = !a->op->gradient && needs_gradient(a, ALL_INPUTS);
    if (a->op->infer)
        TH_TRY(infer(a, error));
    if (kernel && !lacks_gradient) {
        add_node(a, (Node){.kernel = kernel}, outputs);
        return TH_OK;
    }
    if (!a->op->define && kernel)
        return th_refuse(error,
                         "it needs a gradient or a definition, or th_stop_gradient before it");
    if (!a->op->define)
        return th_refuse(error, "it has no definition, and no kernel for the device \"%s\"",
                         device);
    if (!a->op->gradient)
        return define(a, outputs, error);

    /* The definition gives the values, and a node that stands for them gives the gradient. */
    ThTensor *results = graph_allocate(a->graph, TH_MAX_OUTPUTS, sizeof *results);
    TH_TRY(results ? define(a, results, error) : TH_FAILED);
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++) {
        if (i > 0 && !th_present(results[i - 1]))
            results[i] = TH_NONE;
        a->types[i] = type_of(results[i]);
    }
    add_node(a, (Node){.defined_as = results}, outputs);
    return TH_OK;
}

/* The newest input: a layer's weight, for one, is newer than what flows into the layer. */
static ThTensor newest_of(const ThTensor *inputs, int64_t count) {
    int64_t newest = 0;
    while (!th_present(inputs[newest])) /* the call came through one that is present */
        newest++;
    for (int64_t i = newest + 1; i < count; i++)
        if (th_present(inputs[i]) && inputs[i].id > inputs[newest].id)
            newest = i;
    return inputs[newest];
}

static ThStatus check_and_apply(Application *a, ThTensor *outputs, ThError *error) {
    for (int64_t i = 0; i < a->node.input_count; i++) {
        if (th_present(a->inputs[i]) && graph_of(a->inputs[i]) != a->graph)
            return th_refuse(error, "an input belongs to another recording");
        if (th_present(a->inputs[i]) && !graph_can_use(a->inputs[i]))
            return a->graph->status;
    }
    if (a->node.attributes.shape.rank < 0 || a->node.attributes.shape.rank > TH_MAX_RANK)
        return th_refuse(error, "a tensor can have at most %d axes", TH_MAX_RANK);
    return a->code == TH_OP_CUSTOM ? apply_custom(a, outputs, error)
                                   : apply_builtin(a, builtin_op(a->code), outputs, error);
}

void graph_apply(ThOpCode code, const ThOp *custom, const ThTensor *inputs, int64_t input_count,
                 const ThAttributes *attributes, ThTensor *outputs) {
    ThTensor newest = newest_of(inputs, input_count);
    ThScope scope = th_scope_of(newest);
    Application a = {graph_of(newest), code, builtin_op(code) ? &builtin_op(code)->op : custom};
    ThError error;
    error.message[0] = '\0';
    if (!a.op || !a.op->name) {
        graph_reject(scope, "there is no op number %d in this host", code);
    } else if ((a.inputs = graph_allocate(a.graph, input_count, sizeof *inputs))) {
        memcpy(a.inputs, inputs, (size_t)input_count * sizeof *inputs);
        a.node = (ThNode){sizeof(ThNode), scope, *attributes, input_count, a.inputs, NULL};
        if (check_and_apply(&a, outputs, &error) != TH_OK)
            graph_reject(scope, "%s: %s", a.op->name, error.message);
    }
    for (int64_t i = 0; a.graph->status != TH_OK && i < TH_MAX_OUTPUTS; i++)
        outputs[i] = graph_failed_tensor(a.graph);
}
