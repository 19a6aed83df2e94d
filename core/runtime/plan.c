#include "runtime/plan.h"

#include "runtime/strides.h"

typedef struct Place {
    ThView view;
    Location location;
} Place;

typedef struct Planner {
    Plan *plan;
    const Graph *graph;
    bool *is_live;        /* of each node */
    Place *places;        /* of each value */
    int64_t *first_write; /* of each node: the first write that is due after it, counted from 1 */
    int64_t *next_write;
    NameMap buffer_of; /* of each variable, by name */
    Pool scratch;
    ThError *error;
} Planner;

static const Place absent = {.location = {-1, 0}};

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
    for (int64_t i = 1; i < graph->regions.count; i++)
        p->is_live[value_of(graph->regions.items[i].flag)->node] = true;
    for (int64_t i = graph->nodes.count - 1; i >= 0; i--) {
        const Node *node = &graph->nodes.items[i];
        const ThTensor *needed = node->defined_as ? node->defined_as : node->inputs;
        int64_t count = node->defined_as ? TH_MAX_OUTPUTS : node->input_count;
        for (int64_t j = 0; p->is_live[i] && j < count; j++)
            if (th_present(needed[j]))
                p->is_live[value_of(needed[j])->node] = true;
    }
}

/* ---- Buffers and steps ---- */

static ThStatus new_place(Planner *p, ThDtype dtype, ThShape shape, Place *place) {
    Buffer buffer = {
        .bytes = th_shape_count(&shape) * th_dtype_size(dtype), .first_step = -1, .last_step = -1};
    *place = (Place){view_dense(dtype, shape), {p->plan->buffers.count, 0}};
    return LIST_PUSH(p->plan->buffers, buffer) ? TH_OK : th_out_of_memory(p->error);
}

static Buffer *buffer_at(const Planner *p, Location location) {
    return &p->plan->buffers.items[location.buffer];
}

static void touch(const Planner *p, Location location) {
    if (location.buffer < 0)
        return;
    Buffer *buffer = buffer_at(p, location);
    buffer->last_step = p->plan->steps.count;
    if (buffer->first_step < 0)
        buffer->first_step = buffer->last_step;
}

static ThStatus add_step(Planner *p, const Node *node, Place *operands, int64_t output_count);

static ThStatus add_copy(Planner *p, const Node *cause, Place from, Place to) {
    Node copy = {TH_OP_CAST, .attributes.dtype = to.view.dtype, .input_count = 1,
                 .scope = cause->scope, .region = cause->region};
    return add_step(p, &copy, (Place[]){from, to}, 1);
}

static ThStatus make_dense(Planner *p, const Node *cause, Place *place) {
    Place strided = *place;
    TH_TRY(new_place(p, strided.view.dtype, strided.view.shape, place));
    return add_copy(p, cause, strided, *place);
}

/* Asks the device until it is content with the layout of every input. */
static ThStatus prepare(Planner *p, const Node *node, Place *operands, Step *step,
                        ThPrepared *prepared) {
    const Device *device = p->graph->setup.device;
    for (bool has_copied = true; has_copied;) {
        *prepared = (ThPrepared){sizeof *prepared, .dense_inputs = node->kernel ? UINT64_MAX : 0};
        for (int64_t i = 0; i < node->input_count + step->call.output_count; i++)
            step->views[i] = operands[i].view;
        if (!node->kernel)
            TH_TRY(device->backend->prepare(device->self, &step->call, prepared, p->error));
        has_copied = false;
        for (int64_t i = 0; node->code != TH_OP_CAST && i < node->input_count; i++) {
            if (!(prepared->dense_inputs >> th_min_int(i, 63) & 1) ||
                th_view_is_dense(&operands[i].view))
                continue;
            TH_TRY(make_dense(p, node, &operands[i]));
            if (node->region == 0) /* the copy is always made, so later steps can use it too */
                p->places[node->inputs[i].id] = operands[i];
            has_copied = true;
        }
    }
    return TH_OK;
}

/* `operands` are the node's inputs, then its outputs. */
static ThStatus add_step(Planner *p, const Node *node, Place *operands, int64_t output_count) {
    Plan *plan = p->plan;
    int64_t count = node->input_count + output_count;
    if (th_shape_count(&operands[node->input_count].view.shape) == 0)
        return TH_OK;
    Step step = {.views = POOL_NEW(&plan->pool, ThView, count),
                 .locations = POOL_NEW(&plan->pool, Location, count),
                 .workspace = absent.location,
                 .custom_kernel = node->kernel,
                 .region = node->region,
                 .module = pool_copy_text(&plan->pool, p->graph->scopes.items[node->scope].path),
                 .name = node->op ? node->op->name : "copy"};
    if (!step.views || !step.locations || !step.module)
        return th_out_of_memory(p->error);
    step.call = (ThCall){sizeof(ThCall),        node->code, (int32_t)node->input_count,
                         (int32_t)output_count, step.views, step.views + node->input_count,
                         node->attributes};
    ThPrepared prepared;
    TH_TRY(th_within(step.module, prepare(p, node, operands, &step, &prepared), p->error));
    step.kernel = prepared.kernel;
    if (prepared.workspace_bytes > 0) {
        Place workspace;
        TH_TRY(new_place(p, TH_U8, TH_SHAPE(prepared.workspace_bytes), &workspace));
        touch(p, step.workspace = workspace.location);
    }
    for (int64_t i = 0; i < count; i++)
        touch(p, step.locations[i] = operands[i].location);
    return LIST_PUSH(plan->steps, step) ? TH_OK : th_out_of_memory(p->error);
}

/* ---- Nodes ---- */

static ThStatus place_variable(Planner *p, Variable *variable, Place *place) {
    int64_t known = name_map_find(&p->buffer_of, variable->name);
    /* Variables of different stores may share a name, so the map only says where to start. */
    for (int64_t i = known; i >= 0 && i < p->plan->buffers.count; i++)
        if (p->plan->buffers.items[i].variable == variable) {
            *place = (Place){view_dense(variable->dtype, variable->shape), {i, 0}};
            return TH_OK;
        }
    TH_TRY(new_place(p, variable->dtype, variable->shape, place));
    buffer_at(p, place->location)->variable = variable;
    if (known < 0 && !name_map_put(&p->buffer_of, variable->name, place->location.buffer))
        return th_out_of_memory(p->error);
    return TH_OK;
}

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
        TH_TRY(make_dense(p, node, place));
    place->location.byte_offset += offset * th_dtype_size(place->view.dtype);
    return TH_OK;
}

static ThStatus place_op(Planner *p, const Node *node) {
    Place *operands = POOL_NEW(&p->scratch, Place, node->input_count + TH_MAX_OUTPUTS);
    int64_t output_count = 0;
    if (!operands)
        return th_out_of_memory(p->error);
    for (int64_t i = 0; i < node->input_count; i++)
        operands[i] = th_present(node->inputs[i]) ? p->places[node->inputs[i].id] : absent;
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++) {
        ThTensor output = node->outputs[i];
        operands[node->input_count + i] = absent;
        if (!th_present(output))
            continue;
        ThType type = value_of(output)->type;
        TH_TRY(new_place(p, type.dtype, type.shape, &p->places[output.id]));
        operands[node->input_count + i] = p->places[output.id];
        output_count = i + 1;
    }
    return add_step(p, node, operands, node->code == TH_OP_NORM_GRAD ? 3 : output_count);
}

static ThStatus place_node(Planner *p, int64_t index) {
    const Node *node = &p->graph->nodes.items[index];
    ThType type = value_of(node->outputs[0])->type;
    Place *place = &p->places[node->outputs[0].id];
    if (node->code == NODE_VARIABLE)
        return place_variable(p, node->variable, place);
    if (node->code == NODE_FEED)
        return place_feed(p, index, type, place);
    if (node_is_view(node))
        return place_view(p, node, type.shape, place);
    if (!node->defined_as)
        return place_op(p, node);
    for (int64_t i = 0; i < TH_MAX_OUTPUTS && th_present(node->outputs[i]); i++)
        p->places[node->outputs[i].id] = p->places[node->defined_as[i].id];
    return TH_OK;
}

/* ---- Writes ---- */

/* A write is due once its value exists and nothing is left to read the variable's old one. */
static ThStatus schedule_writes(Planner *p) {
    const Graph *graph = p->graph;
    int64_t *last_use = POOL_NEW(&p->scratch, int64_t, graph->nodes.count);
    NameMap last_read = {0}; /* where names are shared, the later read only delays a write */
    bool has_memory = last_use != NULL;
    for (int64_t i = graph->nodes.count - 1; has_memory && i >= 0; i--) {
        const Node *node = &graph->nodes.items[i];
        const ThTensor *read = node->defined_as ? node->defined_as : node->inputs;
        int64_t count = node->defined_as ? TH_MAX_OUTPUTS : node->input_count;
        int64_t until = node_is_view(node) || node->defined_as ? th_max_int(last_use[i], i) : i;
        for (int64_t j = 0; p->is_live[i] && j < count; j++)
            if (th_present(read[j]) && last_use[value_of(read[j])->node] < until)
                last_use[value_of(read[j])->node] = until;
        if (node->variable && last_use[i] > name_map_find(&last_read, node->variable->name))
            has_memory = name_map_put(&last_read, node->variable->name, last_use[i]);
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

/* Whether the step reads that buffer only element for element, so that it may overwrite it. */
static bool may_overwrite(const Step *step, int64_t buffer) {
    ThOpCode op = step->call.op;
    bool is_safe = th_op_is_elementwise(op) || op == TH_OP_LERP || op == TH_OP_ADAMW;
    for (int32_t i = 0; i < step->call.input_count; i++)
        if (step->locations[i].buffer == buffer)
            is_safe &= step->locations[i].byte_offset == 0 && th_view_is_dense(&step->views[i]) &&
                       th_shape_equal(&step->views[i].shape, &step->call.outputs[0].shape);
    return is_safe;
}

/* Whether the step that makes the value can put it straight into the variable. */
static bool can_write_directly(const Planner *p, const Place *value, Location target) {
    const Buffer *source = buffer_at(p, value->location), *old = buffer_at(p, target);
    if (source->variable || source->is_feed || source->first_step < 0 ||
        source->bytes != old->bytes || !th_view_is_dense(&value->view))
        return false;
    const Step *maker = &p->plan->steps.items[source->first_step];
    return old->last_step < source->first_step ||
           (old->last_step == source->first_step && may_overwrite(maker, target.buffer));
}

static ThStatus place_write(Planner *p, const Write *write) {
    Place value = p->places[write->value.id], target;
    TH_TRY(place_variable(p, write->target, &target));
    if (!LIST_PUSH(p->plan->targets, write->target))
        return th_out_of_memory(p->error);
    if (can_write_directly(p, &value, target.location)) {
        buffer_at(p, value.location)->variable = write->target;
        return TH_OK;
    }
    target.view = view_dense(target.view.dtype, value.view.shape);
    return add_copy(p, node_of(write->value), value, target);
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
    for (int64_t i = 0; i < graph->nodes.count; i++) {
        if (p->is_live[i])
            TH_TRY(place_node(p, i));
        for (int64_t write = p->first_write[i]; write; write = p->next_write[write - 1])
            TH_TRY(place_write(p, &graph->writes.items[write - 1]));
    }
    return make_gates(p);
}

ThStatus plan_make(Plan *plan, const Graph *graph, ThError *error) {
    *plan = (Plan){0};
    Planner planner = {.plan = plan, .graph = graph, .error = error};
    ThStatus status = place_all(&planner);
    name_map_free(&planner.buffer_of);
    pool_free(&planner.scratch);
    return status == TH_OK ? plan_assign_memory(plan, error) : status;
}
