/* What a graph leaves behind: writes to variables, outputs, traces, losses and metrics. */
#include "graph/graph.h"

static Write *find_write(const Graph *graph, const Variable *target) {
    for (int64_t i = name_map_find(&graph->written, target->name); i >= 0; i--)
        if (graph->writes.items[i].target == target)
            return &graph->writes.items[i];
    return NULL;
}

ThTensor graph_viewed(ThTensor x) {
    while (node_is_view(node_of(x)) || node_of(x)->defined_as) {
        const Node *node = node_of(x);
        x = node->defined_as ? node->defined_as[x.id - node->outputs[0].id] : node->inputs[0];
    }
    return x;
}

void graph_write(Variable *target, ThTensor value) {
    Graph *graph = graph_of(value);
    int64_t recording = graph->region;
    graph->region = 0;
    value = th_cast(value, target->dtype);
    ThShape room = graph_shape_of(graph, target);
    if (th_count(value) != th_shape_count(&room))
        graph_reject(th_scope_of(value), "%lld values cannot be stored in \"%s\" %s",
                     (long long)th_count(value), target->name, th_shape_text(&target->shape).text);
    /* Copied first, in case that variable is written too. */
    if (graph_can_use(value) && node_of(graph_viewed(value))->code == NODE_VARIABLE)
        value = graph_add_node(graph,
                               (Node){TH_OP_CAST, .attributes.dtype = target->dtype,
                                      .inputs = &value, .input_count = 1},
                               &(ThType){target->dtype, th_shape(value)}, NULL);
    graph->region = recording;
    if (graph->status != TH_OK)
        return;
    Write *earlier = find_write(graph, target);
    if (earlier)
        earlier->value = value;
    else if (!LIST_PUSH(graph->writes, (Write){target, value}) ||
             !name_map_put(&graph->written, target->name, graph->writes.count - 1))
        graph_out_of_memory(graph);
    graph_sign(graph, (int64_t[]){(intptr_t)target, value.id}, 2);
}

bool graph_keep_first(Store *store, const char *name, ThTensor x) {
    if (store_find(store, name))
        return true;
    Variable *variable = store_declare(store, name, th_dtype(x), th_shape(x));
    if (variable)
        graph_write(variable, x);
    return variable != NULL;
}

/* NULL unless x is a variable, or a reshape of one. */
static Variable *variable_behind(ThTensor x) {
    while (graph_of(x)->status == TH_OK && node_of(x)->code == TH_OP_RESHAPE)
        x = node_of(x)->inputs[0];
    return graph_of(x)->status == TH_OK ? node_of(x)->variable : NULL;
}

/* What this graph has given the variable so far, in the given shape. */
static ThTensor latest_value(ThScope s, Variable *variable, ThShape shape) {
    Graph *graph = (Graph *)s.graph;
    const Write *earlier = find_write(graph, variable);
    int64_t recording = graph->region;
    graph->region = 0;
    ThTensor value = th_reshape(earlier ? earlier->value : graph_read(s, variable), shape);
    graph->region = recording;
    return value;
}

void graph_assign(ThTensor state, ThTensor value) {
    Variable *variable = variable_behind(state);
    ThScope s = th_scope_of(state);
    if (!variable || !th_present(value) || graph_of(state)->setup.batch) {
        graph_reject(s, "th_assign is for an optimizer's weights and state; a model changes its "
                        "buffers with th_update");
        return;
    }
    value = th_broadcast(value, th_shape(state));
    if (graph_of(state)->region != 0)
        value = graph_lift(value, latest_value(s, variable, th_shape(state)), 0);
    graph_write(variable, value);
}

/* NULL, with the failure recorded, if there is no memory. */
static Variable *declare_beside(Graph *graph, const Variable *buffer, const char *prefix,
                                ThDtype dtype) {
    const char *name = graph_path(graph_scope(graph_root(graph), prefix, false), buffer->name);
    Variable *variable = graph->status == TH_OK
                             ? store_declare(graph->setup.store, name, dtype, buffer->shape)
                             : NULL;
    if (!variable)
        graph_out_of_memory(graph);
    return variable;
}

static bool declare_pending(Graph *graph, Variable *buffer) {
    if (graph->setup.exchange.is_pass) {
        buffer->change.keep = declare_beside(graph, buffer, "<keep>", TH_F64);
        buffer->change.add = declare_beside(graph, buffer, "<add>", TH_F64);
    }
    return (buffer->pending = declare_beside(graph, buffer, "<pending>", buffer->dtype)) != NULL;
}

/* In double, which counts exactly; and a replaced value must not survive as NaN. */
ThTensor graph_updated(ThTensor old, ThTensor keep, ThTensor add) {
    ThTensor zero = th_like(keep, 0);
    ThTensor kept = th_select(th_equal(keep, zero), zero, th_mul(th_cast(old, TH_F64), keep));
    return th_cast(th_add(kept, th_broadcast(th_stop_gradient(add), th_shape(old))), th_dtype(old));
}

static void update(Variable *target, ThTensor buffer, ThTensor keep, ThTensor add) {
    ThTensor old = latest_value(th_scope_of(buffer), target, th_shape(buffer));
    graph_write(target, graph_lift(graph_updated(old, keep, add), old, 0));
}

void graph_update(ThTensor buffer, ThTensor keep, ThTensor add) {
    Graph *graph = graph_of(buffer);
    Variable *variable = variable_behind(buffer);
    ThScope s = th_scope_of(buffer);
    if (!variable || variable->role != TH_BUFFER || !th_present(add)) {
        graph_reject(s, "th_update takes a tensor from th_buffer, and a value");
        return;
    }
    if (!graph->setup.pass.training || variable->is_borrowed)
        return;
    if (!variable->pending && !(graph->setup.pass.declaring && declare_pending(graph, variable))) {
        graph_reject(s, "\"%s\" was not updated when th_declaring", variable->name);
        return;
    }
    if (variable->change.keep) {
        update(variable->change.keep, buffer, keep, th_like(keep, 0));
        update(variable->change.add, buffer, keep, add);
    } else {
        update(variable->pending, buffer, keep, add);
    }
}

static bool is_outside_regions(ThScope s, const char *function, ThTensor x) {
    if (!th_present(x) || ((Graph *)s.graph)->region != 0)
        graph_reject(s, "%s needs a tensor, and cannot stand under th_when", function);
    return th_present(x) && graph_can_use(x);
}

void graph_output(ThScope s, const char *name, ThTensor x) {
    Graph *graph = (Graph *)s.graph;
    if (graph->status != TH_OK)
        return;
    Frame *frame = graph->scopes.items[s.id].frame;
    bool leaves_graph = !frame && !graph->setup.pass.training;
    ThNamedTensor named = {graph_path(graph_root(graph), name),
                           leaves_graph ? low_rank_merged(x) : x};
    if (frame) {
        struct Binding *binding = graph_allocate(graph, 1, sizeof *binding);
        if (binding) {
            *binding = (struct Binding){named, frame->newest};
            frame->newest = binding;
        }
    } else if (is_outside_regions(s, "th_output", x) && !LIST_PUSH(graph->outputs, named)) {
        graph_out_of_memory(graph);
    }
}

ThTensor graph_probe(ThTensor x) {
    return th_flatten(th_sum_all(th_scale(th_cast(th_stop_gradient(x), TH_F32), 0)), 0);
}

void graph_trace(ThScope s, ThTensor x) {
    Graph *graph = (Graph *)s.graph;
    bool is_wanted = graph->setup.keeps_traces || graph->setup.probes_traces;
    if (!is_wanted || graph->region != 0 || !th_present(x) || !graph_can_use(x))
        return;
    const char *module = graph->scopes.items[s.id].path;
    if (!LIST_PUSH(graph->traces, (ThNamedTensor){module, x}))
        graph_out_of_memory(graph);
    if (!graph->setup.probes_traces)
        return;
    if (LIST_PUSH(graph->probes, (Probe){module, graph_probe(x), th_zeros(s, TH_F32, TH_SHAPE(1))}))
        value_of(x)->probe = graph->probes.count;
    else
        graph_out_of_memory(graph);
}

void graph_figure(ThScope s, const ThFigure *given) {
    Graph *graph = (Graph *)s.graph;
    ThFigure figure = *given;
    if (graph->status != TH_OK || graph->scopes.items[s.id].frame ||
        !is_outside_regions(s, "a loss or metric", figure.sum))
        return;
    figure.name = graph_path(graph_root(graph), figure.name ? figure.name : "");
    ThShape shape = th_shape(figure.sum);
    if (th_shape_count(&shape) != 1)
        graph_reject(s, "the sum of a loss or metric must be one number, but is %s",
                     th_shape_text(&shape).text);
    else if (!(figure.count >= 0 || figure.count == TH_PLAIN_SUM) || !isfinite(figure.weight))
        graph_reject(s, "a loss or metric has the count %g and the weight %g", figure.count,
                     figure.weight);
    else if (!figure.is_loss && !figure.name[0])
        graph_reject(s, "a metric needs a name");
    else if (!LIST_PUSH(graph->figures, figure))
        graph_out_of_memory(graph);
}
