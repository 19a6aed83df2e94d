/* th_when: parts of a graph that are always planned, and run only when a flag is set. */
#include "graph/graph.h"
#include "graph/ops/ops.h"

void graph_when(ThTensor flag) {
    Graph *graph = graph_of(flag);
    if (graph->status != TH_OK)
        return;
    if (node_of(flag)->code != NODE_FEED || th_dtype(flag) != TH_BOOL || th_count(flag) != 1) {
        graph_reject(th_scope_of(flag), "th_when takes a flag from th_flag or th_coin");
    } else if (LIST_PUSH(graph->regions, (Region){graph->region, flag})) {
        graph_sign(graph, (int64_t[]){graph->region, flag.id}, 2);
        graph->region = graph->regions.count - 1;
    } else {
        graph_out_of_memory(graph);
    }
}

bool graph_can_use(ThTensor x) {
    Graph *graph = graph_of(x);
    if (graph->status != TH_OK)
        return false;
    int64_t home = node_of(x)->region, region = graph->region;
    while (region > home)
        region = graph->regions.items[region].parent;
    if (region != home)
        graph_reject(th_scope_of(x), "a tensor made under th_when is used outside; only "
                                     "th_otherwise can take it there");
    return region == home;
}

/* A select whose `then` may never have been computed. */
static void choose_gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    of_inputs[1] = of_outputs[0];
    of_inputs[2] = th_select(node->inputs[0], th_like(of_outputs[0], 0), of_outputs[0]);
}

const ThOp op_choose = {sizeof(ThOp), "otherwise", .gradient = choose_gradient};

ThTensor graph_otherwise(ThTensor result, ThTensor fallback) {
    Graph *graph = graph_of(result);
    if (graph->region == 0 || !th_present(fallback))
        return graph_reject(th_scope_of(result), "th_otherwise needs a th_when and a fallback");
    low_rank_forbid(result, "th_otherwise");
    low_rank_forbid(fallback, "th_otherwise");
    if (!graph_can_use(result))
        return graph_failed_tensor(graph);
    ThType type = value_of(result)->type;
    Region closed = graph->regions.items[graph->region];
    graph->region = closed.parent;
    ThTensor inputs[] = {th_broadcast(closed.flag, type.shape), result,
                         th_broadcast(th_cast(fallback, type.dtype), type.shape)};
    if (!graph_can_use(inputs[2]))
        return graph_failed_tensor(graph);
    Node node = {TH_OP_SELECT, &op_choose, .inputs = inputs, .input_count = TH_COUNT(inputs),
                 .scope = node_of(result)->scope};
    return graph_add_node(graph, node, &type, NULL);
}

ThTensor graph_lift(ThTensor x, ThTensor fallback, int64_t to_region) {
    Graph *graph = graph_of(x);
    int64_t recording = graph->region;
    while (graph->status == TH_OK && graph->region > to_region)
        x = graph_otherwise(x, fallback);
    graph->region = recording;
    return x;
}
