/* The leaves of a graph: inputs, constants, draws and variables. */
#include "formats/convert.h"
#include "graph/graph.h"
#include "runtime/strides.h"

static ThTensor add_feed(ThScope s, ThArray array, ThDtype dtype) {
    return graph_add_node((Graph *)s.graph, (Node){.code = NODE_FEED, .scope = s.id, .feed = array},
                          &(ThType){dtype, array.shape}, NULL);
}

ThShape graph_shape_of(const Graph *graph, const Variable *variable) {
    return graph->setup.exchange.parameters && variable->holding != HOLDS_ALL
               ? TH_SHAPE(variable->own.count)
               : variable->shape;
}

ThTensor graph_read(ThScope s, Variable *variable) {
    return graph_add_node(
        (Graph *)s.graph, (Node){.code = NODE_VARIABLE, .scope = s.id, .variable = variable},
        &(ThType){variable->dtype, graph_shape_of((Graph *)s.graph, variable)}, NULL);
}

ThTensor graph_constant(ThScope s, const ThArray *array, ThDtype dtype) {
    int64_t bytes;
    if (!tensor_bytes(&array->shape, array->dtype, &bytes) || (bytes && !array->data))
        return graph_reject(s, "a constant has no data, or an impossible type or shape");
    void *copy = graph_allocate((Graph *)s.graph, bytes, 1);
    if (copy && bytes)
        memcpy(copy, array->data, (size_t)bytes);
    return add_feed(s, (ThArray){copy, array->dtype, array->shape}, dtype);
}

/* ---- Inputs and draws ---- */

static ThTensor find_in_batch(ThScope s, const char *name) {
    const Batch *batch = ((Graph *)s.graph)->setup.batch;
    const ThArray *array = batch ? th_batch_find(&batch->handle, name) : NULL;
    if (!array)
        return TH_NONE;
    return add_feed(s, *array, th_dtype_is_float(array->dtype) ? TH_F32 : array->dtype);
}

static ThTensor find_in_frame(const Frame *frame, const char *name) {
    for (const struct Binding *binding = frame->newest; binding; binding = binding->older)
        if (!strcmp(binding->named.name, name))
            return binding->named.tensor;
    return TH_NONE;
}

ThTensor graph_input(ThScope s, const char *name, bool required) {
    Graph *graph = (Graph *)s.graph;
    if (graph->status != TH_OK)
        return graph_failed_tensor(graph);
    const Frame *frame = graph->scopes.items[s.id].frame;
    Variable *result = graph->setup.results ? store_find(graph->setup.results, name) : NULL;
    ThTensor found = frame    ? find_in_frame(frame, name)
                     : result ? graph_read(s, result)
                              : find_in_batch(s, name);
    if (th_present(found) || !required)
        return found;
    if (frame || !graph->setup.batch)
        return graph_reject(s, "there is no input or output \"%s\" here", name);
    return graph_reject(s, "the model needs the input \"%s\", but the batch has only: %s", name,
                        batch_field_names(graph->setup.batch).text);
}

ThTensor graph_draw(ThScope s, const char *name, ThShape shape, uint32_t flags) {
    const char *path = graph_path(s, name);
    char stored_name[sizeof "random." + 1024]; /* no tensor of a file has a longer name */
    snprintf(stored_name, sizeof stored_name, "random.%s", path);
    ThTensor stored = find_in_batch(s, stored_name);
    if (th_present(stored)) {
        ThShape has = th_shape(stored);
        if (shape.rank <= TH_MAX_RANK && !th_shape_equal(&has, &shape))
            return graph_reject(s, "the batch's \"%s\" is %s, but the model draws %s", stored_name,
                                th_shape_text(&has).text, th_shape_text(&shape).text);
        return th_cast(stored, TH_F32);
    }
    uint64_t key = th_random_named(((Graph *)s.graph)->setup.draw_key, path);
    ThTensor key_tensor = th_constant(s, TH_I64, TH_SCALAR_SHAPE, &key);
    return th_op(TH_OP_RANDOM, &key_tensor, 1, (ThAttributes){.shape = shape, .flags = flags});
}

/* ---- Variables ---- */

static ThTensor declare(ThScope s, const char *path, const ThVariable *wanted) {
    Graph *graph = (Graph *)s.graph;
    Store *store = graph->setup.store;
    const Scope *scope = &graph->scopes.items[s.id];
    if (!graph->setup.pass.declaring)
        return graph_reject(s, "\"%s\" was not declared: take every branch when th_declaring",
                            path);
    if (wanted->init.kind == TH_INIT_TABLE && !wanted->init.table)
        return graph_reject(s, "the initial table of \"%s\" has no function", path);
    Variable *variable = store_declare(store, path, wanted->dtype, wanted->shape);
    if (!variable || !(variable->block = pool_copy_text(&store->pool, scope->block)))
        return graph_out_of_memory(graph);
    variable->role = wanted->role;
    variable->flags = wanted->flags;
    variable->init = wanted->init;
    variable->is_borrowed = variable->is_frozen = scope->frame != NULL;
    const Store *parameters = graph->setup.exchange.parameters;
    if (parameters && (wanted->flags & TH_PER_ELEMENT) && store_find(parameters, scope->path))
        variable_split_like(variable, store_find(parameters, scope->path));
    return TH_NONE;
}

ThTensor graph_variable(ThScope s, const char *name, const ThVariable *wanted) {
    Graph *graph = (Graph *)s.graph;
    const char *path = graph_path(s, name);
    int64_t bytes;
    if (!graph->setup.store || !tensor_bytes(&wanted->shape, wanted->dtype, &bytes))
        graph_reject(s, "\"%s\" cannot be made here, or has an impossible type or shape", name);
    if (graph->status != TH_OK ||
        (!store_find(graph->setup.store, path) && th_present(declare(s, path, wanted))))
        return graph_failed_tensor(graph);
    Variable *variable = store_find(graph->setup.store, path);
    if (!th_shape_equal(&variable->shape, &wanted->shape))
        return graph_reject(s, "\"%s\" is %s, but this input needs it to be %s", name,
                            th_shape_text(&variable->shape).text,
                            th_shape_text(&wanted->shape).text);
    if (variable->role != wanted->role || variable->declared_dtype != wanted->dtype)
        return graph_reject(s, "\"%s\" was declared as another kind of tensor", name);
    /* One leaf for each variable, so that the gradients of tied uses meet in it. */
    int64_t known = name_map_find(&graph->leaves, variable->name);
    if (known >= 0)
        return (ThTensor){s.graph, known};
    ThTensor leaf = graph_read(s, variable);
    low_rank_begin(s, leaf);
    return name_map_put(&graph->leaves, variable->name, leaf.id) ? leaf
                                                                 : graph_out_of_memory(graph);
}

/* ---- Values known while recording ---- */

static double variable_value(Graph *graph, const Variable *variable, int64_t index) {
    double value = 0;
    if (variable->holding == HOLDS_OWN_PART) {
        graph_reject(graph_root(graph),
                     "th_value cannot read \"%s\", which the ranks hold in parts; make it a buffer",
                     variable->name);
        return 0;
    }
    if (!variable->data) /* while declaring */
        return variable->init.kind == TH_INIT_CONSTANT ? variable->init.scale : 0;
    graph->status = device_download(graph->setup.device, &value, TH_F64,
                                    (char *)variable->data + index * th_dtype_size(variable->dtype),
                                    variable->dtype, 1, &graph->error);
    graph->setup.pass.failed = graph->status != TH_OK;
    return value;
}

/* Where element `index` of a view lies in what it views. */
static int64_t index_behind(const Node *view, int64_t index) {
    ThView strided = view_dense(TH_U8, th_shape(view->inputs[0]));
    int64_t offset = 0;
    if (view->code == TH_OP_RESHAPE || view->code == TH_OP_STOP_GRADIENT)
        return index;
    view_apply(&strided, &offset, view->code, &view->attributes, th_shape(view->outputs[0]));
    return offset + th_view_offset(&strided, 0, strided.shape.rank, index);
}

double graph_value(ThTensor x, int64_t index) {
    if (graph_of(x)->status != TH_OK)
        return 0;
    const Node *node = node_of(x);
    uint64_t key;
    if (index < 0 || index >= th_count(x)) {
        graph_reject(th_scope_of(x), "a tensor of shape %s has no element %lld",
                     th_shape_text(&value_of(x)->type.shape).text, (long long)index);
        return 0;
    }
    switch (node->code) {
    case NODE_FEED: return element_load(node->feed.data, node->feed.dtype, index);
    case NODE_VARIABLE: return variable_value(graph_of(x), node->variable, index);
    case TH_OP_RESHAPE:
    case TH_OP_PERMUTE:
    case TH_OP_SLICE:
    case TH_OP_BROADCAST:
    case TH_OP_STOP_GRADIENT: return graph_value(node->inputs[0], index_behind(node, index));
    case TH_OP_RANDOM:
        memcpy(&key, node_of(node->inputs[0])->feed.data, sizeof key);
        return node->attributes.flags & TH_RANDOM_NORMAL ? th_random_normal(key, (uint64_t)index)
                                                         : th_random_uniform(key, (uint64_t)index);
    default:
        graph_reject(th_scope_of(x),
                     "th_value reads inputs, constants, draws, buffers and views "
                     "of them, but the result of an op is not known while recording");
        return 0;
    }
}
