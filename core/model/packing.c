#include "model/packing.h"

static void set_held_type(ThTensor x, ThDtype dtype) {
    Variable *variable = th_present(x) ? node_of(x)->variable : NULL;
    if (variable && variable->role == TH_PARAMETER && variable->declared_dtype == TH_F32)
        variable->dtype = dtype;
}

static bool is_linear_weight(const Node *node, int64_t input) {
    return node->code == TH_OP_LINEAR && input == 1;
}

void pack_linear_weights(const Graph *graph) {
    const Device *device = graph->setup.device;
    if (graph->setup.narrow != TH_BF16 || !device_holds_bfloat16(device))
        return;
    const Node *first = graph->nodes.items, *end = first + graph->nodes.count;
    for (const Node *node = first; node < end; node++)
        if (is_linear_weight(node, 1))
            set_held_type(node->inputs[1], TH_BF16);
    for (const Node *node = first; node < end; node++)
        for (int64_t i = 0; i < node->input_count; i++)
            if (!is_linear_weight(node, i))
                set_held_type(node->inputs[i], device_dtype(device, TH_F32));
}
