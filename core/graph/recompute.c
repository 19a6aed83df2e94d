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
