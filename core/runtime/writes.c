/* When a plan carries out the graph's writes, and whether it needs a copy for that. */
#include "graph/ops/ops.h"
#include "runtime/planner.h"

/* A use of a view, or of a choice, is also one of what it stands for. */
static void note_uses(Planner *p, int64_t index) {
    const Node *node = &p->graph->nodes.items[index];
    int64_t count, until = index;
    const ThTensor *read = node_reads(node, &count);
    bool hands_on = node_is_view(node) || node->defined_as || node->op == &op_choose;
    for (int64_t i = 0; hands_on && i < TH_MAX_OUTPUTS; i++)
        until = th_max_int(until, p->last_use[node->outputs[i].id]);
    for (int64_t i = 0; i < count; i++)
        if (th_present(read[i]))
            p->last_use[read[i].id] = th_max_int(p->last_use[read[i].id], until);
}

/* A write is due once its value exists and nothing is left to read the variable's old one. */
ThStatus schedule_writes(Planner *p) {
    const Graph *graph = p->graph;
    NameMap last_read = {0}; /* where names are shared, the later read only delays a write */
    bool has_memory = (p->last_use = POOL_NEW(&p->scratch, int64_t, graph->values.count)) != NULL;
    for (int64_t i = graph->nodes.count - 1; has_memory && i >= 0; i--) {
        const Node *node = &graph->nodes.items[i];
        int64_t last_use = p->last_use[node->outputs[0].id];
        if (p->is_live[i])
            note_uses(p, i);
        if (node->variable && last_use > name_map_find(&last_read, node->variable->name))
            has_memory = name_map_put(&last_read, node->variable->name, last_use);
    }
    for (int64_t i = 0; has_memory && i < graph->writes.count; i++) {
        const Write *write = &graph->writes.items[i];
        int64_t due = th_max_int(value_of(write->value)->node,
                                 name_map_find(&last_read, write->target->name));
        p->next_write[i] = p->first_write[due];
        p->first_write[due] = i + 1;
    }
    name_map_free(&last_read);
    return has_memory ? TH_OK : th_out_of_memory(p->error);
}

/* Whether the value is all of a buffer that could as well lie where the target does. */
static bool is_free_result(const Planner *p, const Place *value, const Place *target) {
    const Buffer *source = buffer_at(p, value->location);
    return !source->variable && !source->is_feed && source->outer < 0 && !source->choice &&
           source->first_step >= 0 && value->view.dtype == target->view.dtype &&
           th_view_is_dense(&value->view) &&
           source->bytes == th_shape_count(&target->view.shape) * th_dtype_size(target->view.dtype);
}

/* Whether the step that makes the value can put it straight into the variable. */
static bool can_write_directly(const Planner *p, const Place *value, const Place *target) {
    const Buffer *source = buffer_at(p, value->location), *old = buffer_at(p, target->location);
    if (!is_free_result(p, value, target))
        return false;
    const Step *maker = &p->plan->steps.items[source->first_step];
    return old->last_step < source->first_step ||
           (old->last_step == source->first_step &&
            step_may_overwrite(p->plan, maker, target->location.buffer));
}

/* A gradient on its way to other ranks is made in its place among those of its unit. */
static ThStatus place_to_scatter(Planner *p, const Write *write, Place value) {
    Place target;
    TH_TRY(collectives_place_gradient(p, write->target, &target));
    if (!is_free_result(p, &value, &target))
        return add_copy(p, node_of(write->value), value, place_within(target, 0, value.view.shape));
    Buffer *source = buffer_at(p, value.location), *unit = buffer_at(p, target.location);
    source->outer = target.location.buffer;
    source->offset = target.location.byte_offset;
    if (unit->first_step < 0 || source->first_step < unit->first_step)
        unit->first_step = source->first_step;
    return TH_OK;
}

static bool is_exchanged(const Planner *p, const Write *write) {
    return p->schedule && write->target->unit;
}

static ThStatus place_in_variable(Planner *p, const Write *write, Place value) {
    Place target;
    TH_TRY(place_variable(p, write->target, &target));
    /* The ranks sum a gradient where it lies, so later steps could not read it there. */
    bool must_last = is_exchanged(p, write) && p->last_use[graph_viewed(write->value).id] > p->now;
    if (must_last || !can_write_directly(p, &value, &target))
        return add_copy(p, node_of(write->value), value, place_within(target, 0, value.view.shape));
    Buffer *source = buffer_at(p, value.location);
    source->variable = write->target;
    source->offset = buffer_at(p, target.location)->offset;
    return TH_OK;
}

static ThStatus place_write(Planner *p, const Write *write) {
    TH_TRY(sums_provide(p, write->value));
    Place value = p->places[write->value.id];
    TH_TRY(is_exchanged(p, write) && write->target->holding == HOLDS_OWN_PART
               ? place_to_scatter(p, write, value)
               : place_in_variable(p, write, value));
    return LIST_PUSH(p->plan->targets, write->target) ? TH_OK : th_out_of_memory(p->error);
}

/* All are made before any is sent, since one may be copied from another. */
ThStatus place_due_writes(Planner *p) {
    const Write *writes = p->graph->writes.items;
    for (int64_t number = p->first_write[p->now]; number; number = p->next_write[number - 1])
        TH_TRY(place_write(p, &writes[number - 1]));
    for (int64_t number = p->first_write[p->now]; number; number = p->next_write[number - 1])
        if (is_exchanged(p, &writes[number - 1]))
            TH_TRY(collectives_note_gradient(p, writes[number - 1].target));
    return TH_OK;
}
