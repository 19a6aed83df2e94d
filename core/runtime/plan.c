#include "runtime/planner.h"

void plan_free(Plan *plan) {
    LIST_FREE(plan->steps);
    LIST_FREE(plan->buffers);
    LIST_FREE(plan->feeds);
    LIST_FREE(plan->targets);
    pool_free(&plan->pool);
    *plan = (Plan){0};
}

/* ---- Dead work ---- */

static void mark_live(Planner *p) {
    const Graph *graph = p->graph;
    for (int64_t i = 0; i < graph->writes.count; i++)
        p->is_live[value_of(graph->writes.items[i].value)->node] = true;
    if (th_present(graph->zero))
        p->is_live[value_of(graph->zero)->node] = true;
    for (int64_t i = 1; i < graph->regions.count; i++)
        p->is_live[value_of(graph->regions.items[i].flag)->node] = true;
    for (int64_t i = graph->nodes.count - 1; i >= 0; i--) {
        int64_t count;
        const ThTensor *needed = node_reads(&graph->nodes.items[i], &count);
        for (int64_t j = 0; p->is_live[i] && j < count; j++)
            if (th_present(needed[j]))
                p->is_live[value_of(needed[j])->node] = true;
    }
}

/* ---- Nodes ---- */

static ThStatus place_feed(Planner *p, int64_t index, ThType type, Place *place) {
    Plan *plan = p->plan;
    TH_TRY(new_place(p, type.dtype, type.shape, place));
    Buffer *buffer = buffer_at(p, place->location);
    int64_t alignment = buffer->bytes <= 8 ? 8 : 64; /* most feeds are single numbers */
    buffer->is_feed = true;
    buffer->offset = th_ceil_div(plan->feed_bytes, alignment) * alignment;
    plan->feed_bytes = buffer->offset + buffer->bytes;
    return LIST_PUSH(plan->feeds, (Feed){index, buffer->offset}) ? TH_OK
                                                                 : th_out_of_memory(p->error);
}

static ThStatus place_view(Planner *p, const Node *node, ThShape shape, Place *place) {
    int64_t offset = 0;
    *place = p->places[node->inputs[0].id];
    while (!view_apply(&place->view, &offset, node->code, &node->attributes, shape))
        TH_TRY(copy_as(p, node, place->view.dtype, place));
    place->location.byte_offset += offset * th_dtype_size(place->view.dtype);
    return TH_OK;
}

static ThStatus place_op(Planner *p, const Node *node) {
    Place *operands = POOL_NEW(&p->scratch, Place, node->input_count + TH_MAX_OUTPUTS);
    int64_t output_count = 0;
    if (!operands)
        return th_out_of_memory(p->error);
    for (int64_t i = 0; i < node->input_count; i++) {
        operands[i] = th_present(node->inputs[i]) ? p->places[node->inputs[i].id] : NOWHERE;
        TH_TRY(collectives_resolve(p, &operands[i]));
    }
    bool narrows;
    TH_TRY(precision_of_inputs(p, node, operands, &narrows));
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++) {
        ThTensor output = node->outputs[i];
        operands[node->input_count + i] = NOWHERE;
        if (!th_present(output))
            continue;
        ThType type = value_of(output)->type;
        TH_TRY(new_place(p, narrows ? precision_of_output(p, node, i) : type.dtype, type.shape,
                         &p->places[output.id]));
        operands[node->input_count + i] = p->places[output.id];
        output_count = i + 1;
    }
    Node launched = *node;
    if (node->code == TH_OP_MATMUL || node->code == TH_OP_LINEAR)
        launched.attributes.dtype = precision_of_factors(p, node);
    TH_TRY(add_step(p, &launched, operands, node->code == TH_OP_NORM_GRAD ? 3 : output_count));
    return narrows ? precision_round_outputs(p, node) : TH_OK;
}

ThStatus place_node(Planner *p, const Node *node) {
    bool is_taken;
    ThType type = value_of(node->outputs[0])->type;
    Place *place = &p->places[node->outputs[0].id];
    if (node->code == NODE_VARIABLE)
        return place_variable(p, node->variable, place);
    if (node->code == NODE_FEED)
        return place_feed(p, p->now, type, place);
    if (node_is_view(node))
        return place_view(p, node, type.shape, place);
    TH_TRY(place_choice(p, node, &is_taken));
    if (is_taken)
        return TH_OK;
    if (!node->defined_as)
        return place_op(p, node);
    for (int64_t i = 0; i < TH_MAX_OUTPUTS && th_present(node->outputs[i]); i++)
        p->places[node->outputs[i].id] = p->places[node->defined_as[i].id];
    return TH_OK;
}

static ThStatus place_next(Planner *p) {
    const Node *node = &p->graph->nodes.items[p->now];
    bool is_taken;
    TH_TRY(remaking_provide_inputs(p, node));
    TH_TRY(sums_meet_node(p, &is_taken));
    return is_taken ? TH_OK : place_node(p, node);
}

/* ---- The whole ---- */

static ThStatus make_gates(Planner *p) {
    Plan *plan = p->plan;
    plan->gate_count = p->graph->regions.count;
    if (!(plan->gates = POOL_NEW(&plan->pool, Gate, plan->gate_count)))
        return th_out_of_memory(p->error);
    plan->gates[0].is_open = true;
    for (int64_t i = 1; i < plan->gate_count; i++) {
        const Region *region = &p->graph->regions.items[i];
        plan->gates[i] = (Gate){region->parent,
                                buffer_at(p, p->places[region->flag.id].location)->offset, false};
    }
    return TH_OK;
}

static ThStatus place_all(Planner *p) {
    const Graph *graph = p->graph;
    if (!(p->is_live = POOL_NEW(&p->scratch, bool, graph->nodes.count)) ||
        !(p->places = POOL_NEW(&p->scratch, Place, graph->values.count)) ||
        !(p->first_write = POOL_NEW(&p->scratch, int64_t, graph->nodes.count)) ||
        !(p->next_write = POOL_NEW(&p->scratch, int64_t, graph->writes.count)))
        return th_out_of_memory(p->error);
    mark_live(p);
    TH_TRY(schedule_writes(p));
    TH_TRY(precision_begin(p));
    TH_TRY(remaking_begin(p));
    for (p->now = 0; p->now < graph->nodes.count; p->now++) {
        if (p->is_live[p->now])
            TH_TRY(place_next(p));
        if (th_present(graph->zero) && p->now == value_of(graph->zero)->node)
            TH_TRY(collectives_begin(p));
        TH_TRY(place_due_writes(p));
    }
    TH_TRY(collectives_end(p));
    return make_gates(p);
}

ThStatus plan_make(Plan *plan, const Graph *graph, ThError *error) {
    *plan = (Plan){0};
    Planner planner = {.plan = plan, .graph = graph, .error = error};
    ThStatus status = place_all(&planner);
    name_map_free(&planner.buffer_of);
    collectives_free(&planner);
    LIST_FREE(planner.open_sums);
    pool_free(&planner.scratch);
    return status == TH_OK ? plan_assign_memory(plan, error) : status;
}
