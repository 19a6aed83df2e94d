#include "graph/graph.h"

#include <trainhost/convolution.h>

#include "formats/convert.h"
#include "graph/submodels.h"
#include "support/message.h"

/* ---- Failures ---- */

ThTensor graph_failed_tensor(Graph *graph) {
    return (ThTensor){&graph->handle, 0};
}

ThTensor graph_out_of_memory(Graph *graph) {
    if (graph->status == TH_OK)
        graph->status = th_fail(&graph->error, "out of memory while recording a graph");
    graph->setup.pass.failed = true;
    return graph_failed_tensor(graph);
}

ThTensor graph_reject(ThScope s, const char *format, ...) {
    Graph *graph = (Graph *)s.graph;
    if (graph->status != TH_OK)
        return graph_failed_tensor(graph);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(graph->error.message, sizeof graph->error.message, format, arguments);
    va_end(arguments);
    graph->status = th_within(graph->scopes.items[s.id].path, TH_BAD_INPUT, &graph->error);
    graph->setup.pass.failed = true;
    return graph_failed_tensor(graph);
}

ThStatus graph_check(Graph *graph, ThError *error) {
    if (graph->region != 0)
        graph_reject(graph_root(graph), "a th_when has no th_otherwise");
    if (graph->status != TH_OK)
        *error = graph->error;
    return graph->status;
}

void *graph_allocate(Graph *graph, int64_t count, size_t item_size) {
    void *memory = graph->status == TH_OK ? pool_allocate(&graph->pool, count, item_size) : NULL;
    if (!memory)
        graph_out_of_memory(graph);
    return memory;
}

/* ---- Scopes ---- */

ThScope graph_root(Graph *graph) {
    return (ThScope){&graph->handle, 0};
}

const char *graph_path(ThScope s, const char *name) {
    Graph *graph = (Graph *)s.graph;
    if (graph->status != TH_OK)
        return "";
    const char *parent = graph->scopes.items[s.id].path;
    char *path = graph_allocate(graph, (int64_t)(strlen(parent) + strlen(name) + 2), 1);
    if (!path)
        return "";
    stpcpy(stpcpy(stpcpy(path, parent), parent[0] && name[0] ? "." : ""), name);
    return path;
}

ThScope graph_scope(ThScope parent, const char *name, bool is_block) {
    Graph *graph = (Graph *)parent.graph;
    const char *path = graph_path(parent, name);
    if (graph->status != TH_OK)
        return graph_root(graph);
    Scope outer = graph->scopes.items[parent.id];
    if ((!is_block ||
         LIST_PUSH(graph->blocks, (Block){path, graph->nodes.count, graph->nodes.count})) &&
        LIST_PUSH(graph->scopes, (Scope){path, is_block ? path : outer.block, outer.frame}))
        return (ThScope){parent.graph, graph->scopes.count - 1};
    graph_out_of_memory(graph);
    return graph_root(graph);
}

/* ---- Nodes ---- */

void graph_sign(Graph *graph, const int64_t *words, int64_t count) {
    XXH128_hash_t old = graph->signature;
    graph->signature = XXH3_128bits_withSeed(words, (size_t)count * sizeof *words, old.low64);
    graph->signature.high64 += 31 * old.high64;
}

static int64_t append_shape(int64_t *words, int64_t count, const ThShape *shape) {
    words[count++] = shape->rank;
    for (int64_t axis = 0; axis < shape->rank; axis++)
        words[count++] = shape->dims[axis];
    return count;
}

static void sign_node(Graph *graph, const Node *node) {
    const ThAttributes *a = &node->attributes;
    int64_t words[128], count = 0; /* not cleared, which would take longer than all the rest */
    words[count++] = node->code;
    words[count++] = (intptr_t)(node->variable ? (void *)node->variable : (void *)node->op);
    words[count++] = node->region;
    if (node->code >= 0) {
        int64_t of_op[] = {node->input_count, a->axis, a->start, a->count, a->dtype, a->flags, 0};
        memcpy(&of_op[TH_COUNT(of_op) - 1], &a->value, sizeof a->value);
        memcpy(&words[count], of_op, sizeof of_op);
        count = append_shape(words, count + TH_COUNT(of_op), &a->shape);
    }
    if (th_op_is_convolution(node->code) || node->code == TH_OP_CUSTOM) {
        int64_t length = th_ceil_div(sizeof a->window, sizeof *words);
        words[count + length - 1] = 0; /* which the window fills only in part */
        memcpy(&words[count], &a->window, sizeof a->window);
        count += length;
    }
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++) {
        if (!th_present(node->outputs[i]))
            continue;
        const Value *value = value_of(node->outputs[i]);
        words[count++] = 2 * value->type.dtype + value->needs_gradient;
        words[count++] = node->defined_as ? node->defined_as[i].id : 0;
        count = append_shape(words, count, &value->type.shape);
    }
    for (int64_t i = 0; i < node->input_count; i++) {
        if (count == TH_COUNT(words)) {
            graph_sign(graph, words, count);
            count = 0;
        }
        words[count++] = node->inputs[i].id;
    }
    graph_sign(graph, words, count);
}

static bool passes_gradient(const Node *node) {
    if (node->code == NODE_VARIABLE)
        return node->variable->gradient != NULL;
    bool any = false;
    for (int64_t i = 0; i < node->input_count; i++)
        any |= th_present(node->inputs[i]) && value_of(node->inputs[i])->needs_gradient;
    return any && node->code != TH_OP_STOP_GRADIENT;
}

ThTensor graph_add_node(Graph *graph, Node node, const ThType *types, ThTensor *outputs) {
    if (graph->status != TH_OK)
        return graph_failed_tensor(graph);
    if (!(node.inputs = pool_copy(&graph->pool, node.inputs, node.input_count, sizeof(ThTensor))))
        return graph_out_of_memory(graph);
    node.region = node.code < 0 ? 0 : graph->region;
    bool has_gradient = !graph->setup.is_update && passes_gradient(&node);
    for (int64_t i = 0, bytes; i < (outputs ? TH_MAX_OUTPUTS : 1); i++) {
        Value value = {types[i], graph->nodes.count, has_gradient};
        if (i > 0 && !value.type.dtype)
            continue;
        if (!tensor_bytes(&value.type.shape, value.type.dtype, &bytes))
            return graph_reject((ThScope){&graph->handle, node.scope},
                                "a tensor would have an impossible type, rank or size");
        value.type.dtype = device_dtype(graph->setup.device, value.type.dtype);
        value.needs_gradient &= th_dtype_is_float(value.type.dtype);
        if (!LIST_PUSH(graph->values, value))
            return graph_out_of_memory(graph);
        node.outputs[i] = (ThTensor){&graph->handle, graph->values.count - 1};
    }
    if (!LIST_PUSH(graph->nodes, node))
        return graph_out_of_memory(graph);
    Block *block = graph->blocks.count ? &graph->blocks.items[graph->blocks.count - 1] : NULL;
    if (block && graph->scopes.items[node.scope].block == block->path)
        block->end = graph->nodes.count;
    sign_node(graph, &node);
    if (outputs)
        memcpy(outputs, node.outputs, sizeof node.outputs);
    return node.outputs[0];
}

/* ---- The table that plugins call through ---- */

static const ThPass *get_pass(ThScope s) {
    return &((Graph *)s.graph)->setup.pass;
}

static void reject(ThScope s, const char *message) {
    graph_reject(s, "%s", message);
}

static void *scratch(ThScope s, int64_t bytes) {
    if (bytes < 0)
        graph_reject(s, "a size is negative");
    return graph_allocate((Graph *)s.graph, bytes, 1);
}

/* After a mistake, every tensor passes for the one that stands for failure. */
static const Value *known_of(ThTensor x) {
    static const Value failed;
    return graph_of(x)->status == TH_OK ? value_of(x) : &failed;
}

static const ThType *get_type(ThTensor x) {
    return &known_of(x)->type;
}

static bool needs_gradient(ThTensor x) {
    return known_of(x)->needs_gradient;
}

static ThScope scope_of(ThTensor x) {
    return (ThScope){x.graph, graph_of(x)->status == TH_OK ? node_of(x)->scope : 0};
}

static ThTensor loss_scale(ThScope s) {
    return ((Graph *)s.graph)->loss_scale;
}

const ThGraphApi graph_api = {
    .size = sizeof graph_api,
    .pass = get_pass,
    .reject = reject,
    .scratch = scratch,
    .scope = graph_scope,
    .type = get_type,
    .needs_gradient = needs_gradient,
    .scope_of = scope_of,
    .value = graph_value,
    .input = graph_input,
    .constant = graph_constant,
    .draw = graph_draw,
    .variable = graph_variable,
    .loss_scale = loss_scale,
    .apply = low_rank_apply,
    .when = graph_when,
    .otherwise = graph_otherwise,
    .assign = graph_assign,
    .update = graph_update,
    .output = graph_output,
    .trace = graph_trace,
    .figure = graph_figure,
    .submodel = graph_submodel,
};

void graph_begin(Graph *graph, GraphSetup setup) {
    *graph = (Graph){.handle = {&graph_api}, .setup = setup, .began = clock_seconds()};
    graph->setup.pass.size = sizeof(ThPass);
    if (!LIST_PUSH(graph->values, (Value){.node = 0}) ||
        !LIST_PUSH(graph->scopes, (Scope){"", "", NULL}) ||
        !LIST_PUSH(graph->regions, (Region){0, TH_NONE}))
        graph_out_of_memory(graph);
    const Exchange *exchange = &setup.exchange;
    int64_t words[] = {setup.recomputed_blocks,
                       setup.narrow,
                       exchange->is_pass,
                       exchange->with_gradients,
                       exchange->is_first,
                       exchange->is_last,
                       exchange->parameters != NULL,
                       setup.remakes_cheap_results};
    graph_sign(graph, words, TH_COUNT(words));
    /* Now, since a constant first made by a gradient would be frozen into the plan. */
    graph->loss_scale = th_scalar(graph_root(graph), setup.loss_scale ? setup.loss_scale : 1);
    if (exchange->is_pass)
        graph->zero = th_scalar(graph_root(graph), 0);
}

void graph_free(Graph *graph) {
    LIST_FREE(graph->nodes);
    LIST_FREE(graph->values);
    LIST_FREE(graph->scopes);
    LIST_FREE(graph->regions);
    LIST_FREE(graph->blocks);
    LIST_FREE(graph->probes);
    LIST_FREE(graph->writes);
    LIST_FREE(graph->seeds);
    LIST_FREE(graph->figures);
    LIST_FREE(graph->outputs);
    LIST_FREE(graph->traces);
    name_map_free(&graph->leaves);
    name_map_free(&graph->written);
    pool_free(&graph->pool);
}
