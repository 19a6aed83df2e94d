/* Recomputation. Just before the backward pass reaches a block, the block's nodes are recorded once
 * more, and its gradients read those copies. The first results then die early, and the copies that
 * no gradient reads are dropped as dead work. The same kernels run on the same values, so no bit of
 * any gradient changes. */
#include "graph/graph.h"
#include "graph/ops/ops.h"

const ThTensor *graph_with_copies(Graph *graph, const ThTensor *tensors, int64_t count,
                                  const ThTensor *copies) {
    ThTensor *replaced =
        graph->setup.recomputed_blocks ? graph_allocate(graph, count, sizeof *replaced) : NULL;
    for (int64_t i = 0; replaced && i < count; i++)
        replaced[i] = th_present(copies[tensors[i].id]) ? copies[tensors[i].id] : tensors[i];
    return replaced ? replaced : tensors;
}

void graph_record_again(Graph *graph, Block block, ThTensor *copies) {
    for (int64_t index = block.first; index < block.end && graph->status == TH_OK; index++) {
        Node original = graph->nodes.items[index], copy = original;
        ThType types[TH_MAX_OUTPUTS];
        ThTensor outputs[TH_MAX_OUTPUTS] = {{0}};
        if (original.code == NODE_FEED || original.code == NODE_VARIABLE)
            continue;
        for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++)
            types[i] = type_of(original.outputs[i]);
        copy.inputs = graph_with_copies(graph, original.inputs, original.input_count, copies);
        if (original.defined_as)
            copy.defined_as = graph_with_copies(graph, original.defined_as, TH_MAX_OUTPUTS, copies);
        graph->region = original.region;
        graph_add_node(graph, copy, types, outputs);
        for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++)
            if (th_present(original.outputs[i]))
                copies[original.outputs[i].id] = outputs[i];
    }
}

/* ---- Weights that a model joins or scales. Kept, each would be a whole float32 copy ---- */

/* How many 16-bit weights x is made of; -1 if it takes more than those, constants and cheap ops. */
static int64_t count_packed_sources(ThTensor x) {
    const Node *node = node_of(x);
    if (node->code == NODE_FEED)
        return 0;
    if (node->code == NODE_VARIABLE)
        return node->variable->dtype == TH_BF16 ? 1 : -1;
    if (!node_is_view(node) && node->code != TH_OP_CONCAT && node->code != TH_OP_MUL)
        return -1;
    int64_t count = 0;
    for (int64_t i = 0; i < node->input_count; i++) {
        int64_t more = count_packed_sources(node->inputs[i]);
        if (more < 0)
            return -1;
        count += more;
    }
    return count;
}

static ThTensor make_again(Graph *graph, ThTensor x) {
    Node node = *node_of(x);
    ThType type = type_of(x);
    ThTensor *inputs =
        node.input_count ? graph_allocate(graph, node.input_count, sizeof *inputs) : NULL;
    if (!inputs)
        return x;
    for (int64_t i = 0; i < node.input_count; i++)
        inputs[i] = make_again(graph, node.inputs[i]);
    node.inputs = inputs;
    return graph_add_node(graph, node, &type, NULL);
}

const ThTensor *graph_inputs_again(Graph *graph, const Node *node, const ThTensor *copies) {
    const ThTensor *kept = graph_with_copies(graph, node->inputs, node->input_count, copies);
    ThTensor *inputs = graph->setup.adapting.is_on
                           ? graph_allocate(graph, node->input_count, sizeof *inputs)
                           : NULL;
    for (int64_t i = 0; inputs && i < node->input_count; i++)
        inputs[i] = th_present(kept[i]) && count_packed_sources(kept[i]) > 0
                        ? make_again(graph, kept[i])
                        : kept[i];
    return inputs ? inputs : kept;
}
