/* Reverse-mode gradients, recorded as further ops of the same graph. */
#include "graph/graph.h"
#include "graph/ops/ops.h"

/* The gradient of one slice of a tensor. Those that lie side by side, as q, k and v do, are joined
 * once instead of each being padded with zeros and added. */
typedef struct Piece {
    ThTensor gradient;
    int64_t start, end;
    struct Piece *next;
} Piece;

typedef struct Gradient {
    ThTensor sum;
    Piece *pieces; /* in ascending order, without overlap */
    int64_t piece_count, piece_axis;
} Gradient;

typedef struct Backward {
    Graph *graph;
    Gradient *of;     /* for each value of the forward pass */
    ThTensor *copies; /* likewise, where it has been computed again */
} Backward;

void graph_seed(ThTensor of, ThTensor gradient) {
    Graph *graph = graph_of(of);
    if (graph->status == TH_OK && !LIST_PUSH(graph->seeds, (Seed){of, gradient}))
        graph_out_of_memory(graph);
    graph_sign(graph, (int64_t[]){of.id, gradient.id}, 2);
}

/* Adds to the gradient of x, in the region where x was made. */
static void contribute(Backward *b, ThTensor x, ThTensor gradient) {
    Graph *graph = b->graph;
    if (!th_present(gradient) || !th_needs_gradient(x))
        return;
    ThType type = type_of(x);
    int64_t home = node_of(x)->region, recording = graph->region;
    if (!shape_broadcasts_to(type.shape, th_shape(gradient)))
        graph_reject(th_scope_of(x), "a tensor %s was given a gradient %s", SHAPE_OF(x),
                     SHAPE_OF(gradient));
    if (!has_shape(gradient, type.shape))
        gradient = sum_to_shape(gradient, type.shape);
    if (th_dtype(gradient) != type.dtype)
        gradient = th_cast(gradient, type.dtype);
    if (recording > home)
        gradient = graph_lift(gradient, th_like(gradient, 0), home);
    graph->region = home;
    ThTensor *sum = &b->of[x.id].sum;
    *sum = th_present(*sum) ? th_add(*sum, gradient) : gradient;
    graph->region = recording;
}

/* False if the slice does not fit in with the others. */
static bool contribute_piece(Backward *b, const Node *slice, ThTensor gradient) {
    Gradient *whole = &b->of[slice->inputs[0].id];
    Piece piece = {gradient, slice->attributes.start,
                   slice->attributes.start + slice->attributes.count, NULL};
    if (slice->region != node_of(slice->inputs[0])->region ||
        (whole->pieces && whole->piece_axis != slice->attributes.axis))
        return false;
    Piece **link = &whole->pieces;
    while (*link && (*link)->end <= piece.start)
        link = &(*link)->next;
    piece.next = *link;
    Piece *kept = graph_allocate(b->graph, 1, sizeof piece);
    if (!kept || (piece.next && piece.next->start < piece.end))
        return false;
    *kept = piece;
    *link = kept;
    whole->piece_count++;
    whole->piece_axis = slice->attributes.axis;
    return true;
}

/* Once every use of x has contributed. */
static ThTensor finished_gradient(Backward *b, ThTensor x) {
    Gradient *gradient = &b->of[x.id];
    if (!gradient->pieces)
        return gradient->sum;
    ThTensor *pieces = graph_allocate(b->graph, gradient->piece_count, sizeof *pieces);
    int64_t *starts = graph_allocate(b->graph, gradient->piece_count, sizeof *starts), count = 0;
    if (!pieces || !starts)
        return TH_NONE;
    for (const Piece *piece = gradient->pieces; piece; piece = piece->next, count++) {
        pieces[count] = piece->gradient;
        starts[count] = piece->start;
    }
    contribute(b, x, join_slices(pieces, starts, count, gradient->piece_axis, th_shape(x)));
    return gradient->sum;
}

static void store_gradient(const Node *leaf, ThTensor gradient) {
    Variable *total = leaf->variable->gradient;
    if (total->is_written && total->holding == HOLDS_ALL) /* a part is added to once scattered */
        gradient = th_add(graph_read(th_scope_of(leaf->outputs[0]), total), gradient);
    graph_write(total, gradient);
}

static void differentiate(Backward *b, const Node *node, ThTensor *of_outputs) {
    ThScope scope = {&b->graph->handle, node->scope};
    ThTensor *of_inputs = graph_allocate(b->graph, node->input_count, sizeof *of_inputs);
    if (!node->op || !node->op->gradient)
        graph_reject(scope, "%s has no gradient", node->op ? node->op->name : "a copy");
    if (b->graph->status != TH_OK)
        return;
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++)
        if (th_present(node->outputs[i]) && !th_present(of_outputs[i]))
            of_outputs[i] = th_zeros(scope, th_dtype(node->outputs[i]), th_shape(node->outputs[i]));
    ThNode view = {sizeof view,
                   scope,
                   node->attributes,
                   node->input_count,
                   graph_inputs_again(b->graph, node, b->copies),
                   graph_with_copies(b->graph, node->outputs, TH_MAX_OUTPUTS, b->copies)};
    node->op->gradient(&view, of_outputs, of_inputs);
    if (b->graph->region != node->region)
        graph_reject(scope, "the gradient of %s has a th_when without th_otherwise",
                     node->op->name);
    for (int64_t i = 0; i < node->input_count; i++)
        contribute(b, node->inputs[i], of_inputs[i]);
}

static void visit(Backward *b, int64_t index) {
    Node node = b->graph->nodes.items[index]; /* a copy: recording moves the list */
    ThTensor of_outputs[TH_MAX_OUTPUTS] = {{0}};
    bool is_reached = false;
    b->graph->region = node.region;
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++) {
        if (th_present(node.outputs[i]))
            of_outputs[i] = finished_gradient(b, node.outputs[i]);
        is_reached |= th_present(of_outputs[i]);
        int64_t probe = th_present(of_outputs[i]) ? value_of(node.outputs[i])->probe : 0;
        if (probe)
            b->graph->probes.items[probe - 1].of_gradient = graph_probe(of_outputs[i]);
    }
    if (!is_reached || b->graph->status != TH_OK)
        return;
    if (node.code == NODE_VARIABLE)
        store_gradient(&node, of_outputs[0]);
    else if (node.code != TH_OP_SLICE || !contribute_piece(b, &node, of_outputs[0]))
        differentiate(b, &node, of_outputs);
}

static void write_findings(Graph *graph) {
    ThTensor *parts = graph_allocate(graph, 2 * graph->probes.count, sizeof *parts);
    for (int64_t i = 0; parts && i < graph->probes.count; i++) {
        parts[2 * i] = graph->probes.items[i].of_output;
        parts[2 * i + 1] = graph->probes.items[i].of_gradient;
    }
    if (parts)
        graph_write(graph->findings, th_concat(0, parts, 2 * graph->probes.count));
}

static void walk_back(Graph *graph) {
    int64_t forward_nodes = graph->nodes.count;
    int64_t blocks_left = th_min_int(graph->setup.recomputed_blocks, graph->blocks.count);
    Block *blocks = pool_copy(&graph->pool, graph->blocks.items, blocks_left, sizeof(Block));
    Backward b = {graph, graph_allocate(graph, graph->values.count, sizeof(Gradient)),
                  graph_allocate(graph, graph->values.count, sizeof(ThTensor))};
    if (!blocks || !b.of || !b.copies) {
        graph_out_of_memory(graph);
        return;
    }
    for (int64_t i = 0; i < graph->seeds.count; i++)
        contribute(&b, graph->seeds.items[i].of, graph->seeds.items[i].gradient);
    for (int64_t i = forward_nodes - 1; graph->status == TH_OK && i >= 0; i--) {
        while (blocks_left > 0 && blocks[blocks_left - 1].end > i)
            graph_record_again(graph, blocks[--blocks_left], b.copies);
        int64_t first = graph->nodes.count;
        visit(&b, i);
        /* A gradient is its op's module's work, wherever its inputs came from. */
        for (int64_t added = first; added < graph->nodes.count; added++)
            graph->nodes.items[added].scope = graph->nodes.items[i].scope;
    }
    graph->region = 0;
}

void graph_backward(Graph *graph) {
    graph->backward_start = graph->nodes.count;
    if (graph->seeds.count)
        walk_back(graph);
    if (graph->findings)
        write_findings(graph);
}

/* Of th_otherwise, only the side that its flag picks. */
static bool is_taken(const Node *node, int64_t input) {
    if (node->op != &op_choose)
        return true;
    ThTensor flag = node->inputs[0];
    while (node_of(flag)->code != NODE_FEED)
        flag = node_of(flag)->inputs[0];
    return input == (graph_value(flag, 0) != 0 ? 1 : 2);
}

void graph_mark_used(Graph *graph) {
    bool *is_reached = graph_allocate(graph, graph->nodes.count, sizeof(bool));
    if (!is_reached)
        return;
    for (int64_t i = 0; i < graph->seeds.count; i++) {
        const Seed *seed = &graph->seeds.items[i];
        is_reached[value_of(seed->of)->node] |= value_of(seed->of)->needs_gradient;
    }
    for (int64_t i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = &graph->nodes.items[i];
        if (is_reached[i] && node->variable)
            node->variable->is_used = true;
        for (int64_t j = 0; is_reached[i] && j < node->input_count; j++)
            if (th_needs_gradient(node->inputs[j]) && is_taken(node, j))
                is_reached[value_of(node->inputs[j])->node] = true;
    }
}
