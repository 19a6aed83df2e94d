/* The planner's buffers and steps. */
#include "runtime/planner.h"

ThStatus new_place(Planner *p, ThDtype dtype, ThShape shape, Place *place) {
    Buffer buffer = {.bytes = th_shape_count(&shape) * th_dtype_size(dtype),
                     .first_step = -1,
                     .last_step = -1,
                     .outer = -1,
                     .narrow_copy = -1};
    *place = (Place){view_dense(dtype, shape), {p->plan->buffers.count, 0}};
    return LIST_PUSH(p->plan->buffers, buffer) ? TH_OK : th_out_of_memory(p->error);
}

ThStatus place_variable(Planner *p, Variable *variable, Place *place) {
    ThShape shape = graph_shape_of(p->graph, variable);
    int64_t known = name_map_find(&p->buffer_of, variable->name);
    /* Variables of different stores may share a name, so the map only says where to start. */
    for (int64_t i = known; i >= 0 && i < p->plan->buffers.count; i++)
        if (p->plan->buffers.items[i].variable == variable) {
            *place = (Place){view_dense(variable->dtype, shape), {i, 0}};
            return TH_OK;
        }
    TH_TRY(new_place(p, variable->dtype, shape, place));
    Buffer *buffer = buffer_at(p, place->location);
    buffer->variable = variable;
    if (p->graph->setup.exchange.parameters && variable->holding == HOLDS_ALL_OWNS_PART)
        buffer->offset = variable->own.first * th_dtype_size(variable->dtype);
    if (known < 0 && !name_map_put(&p->buffer_of, variable->name, place->location.buffer))
        return th_out_of_memory(p->error);
    return TH_OK;
}

Place place_within(Place whole, int64_t first, ThShape shape) {
    whole.location.byte_offset += first * th_dtype_size(whole.view.dtype);
    return (Place){view_dense(whole.view.dtype, shape), whole.location};
}

static void touch(const Planner *p, Location location) {
    for (int64_t index = location.buffer; index >= 0;) {
        Buffer *buffer = &p->plan->buffers.items[index];
        buffer->last_step = p->plan->steps.count;
        if (buffer->first_step < 0)
            buffer->first_step = buffer->last_step;
        if (buffer->choice)
            touch(p, buffer->choice->then);
        index = buffer->choice ? buffer->choice->otherwise.buffer : buffer->outer;
    }
}

ThStatus add_own_step(Planner *p, const Node *cause, Node op, Place *operands) {
    op.scope = cause->scope;
    op.region = cause->region;
    return add_step(p, &op, operands, 1);
}

ThStatus add_copy(Planner *p, const Node *cause, Place from, Place to) {
    TH_TRY(collectives_resolve(p, &from));
    return add_own_step(p, cause,
                        (Node){TH_OP_CAST, .attributes.dtype = to.view.dtype, .input_count = 1},
                        (Place[]){from, to});
}

ThStatus copy_as(Planner *p, const Node *cause, ThDtype dtype, Place *place) {
    Place original = *place;
    TH_TRY(new_place(p, dtype, original.view.shape, place));
    buffer_at(p, place->location)->is_rounded = buffer_at(p, original.location)->is_rounded;
    return add_copy(p, cause, original, *place);
}

/* Copies input `index` if the kernel cannot take it as it is. */
static ThStatus adapt(Planner *p, const Node *node, const ThPrepared *prepared, int64_t index,
                      Place *input, bool *has_copied) {
    int64_t bit = th_min_int(index, 63);
    bool widens = (prepared->wide_inputs >> bit & 1) && is_narrow_type(input->view.dtype);
    if (!widens && (!(prepared->dense_inputs >> bit & 1) || th_view_is_dense(&input->view)))
        return TH_OK;
    Place *value = node->inputs ? &p->places[node->inputs[index].id] : NULL;
    /* In region 0 the copy is always made, so later steps can use it too. */
    bool serves_again =
        value && !widens && node->region == 0 && value->location.buffer == input->location.buffer;
    TH_TRY(copy_as(p, node, widens ? TH_F32 : input->view.dtype, input));
    if (serves_again)
        *value = *input;
    *has_copied = true;
    return TH_OK;
}

/* Asks the device until it is content with the layout and type of every input. */
static ThStatus prepare(Planner *p, const Node *node, Place *operands, Step *step,
                        ThPrepared *prepared) {
    const Device *device = p->graph->setup.device;
    uint64_t all = node->kernel ? UINT64_MAX : 0;
    for (bool has_copied = true; has_copied;) {
        *prepared = (ThPrepared){sizeof *prepared, .dense_inputs = all, .wide_inputs = all};
        for (int64_t i = 0; i < node->input_count + step->call.output_count; i++)
            step->views[i] = operands[i].view;
        if (!node->kernel)
            TH_TRY(device->backend->prepare(device->self, &step->call, prepared, p->error));
        has_copied = false;
        for (int64_t i = 0; node->code != TH_OP_CAST && i < node->input_count; i++)
            TH_TRY(adapt(p, node, prepared, i, &operands[i], &has_copied));
    }
    return TH_OK;
}

static ThStatus begin_step(Planner *p, Step *step, int64_t input_count, int64_t output_count) {
    Pool *pool = &p->plan->pool;
    step->views = POOL_NEW(pool, ThView, input_count + output_count);
    step->locations = POOL_NEW(pool, Location, input_count + output_count);
    step->workspace = NOWHERE.location;
    if (!step->views || !step->locations || !step->module)
        return th_out_of_memory(p->error);
    step->call.size = sizeof(ThCall);
    step->call.input_count = (int32_t)input_count;
    step->call.output_count = (int32_t)output_count;
    step->call.inputs = step->views;
    step->call.outputs = step->views + input_count;
    return TH_OK;
}

static ThStatus finish_step(Planner *p, Step *step, const Place *operands) {
    touch(p, step->workspace);
    for (int32_t i = 0; i < step->call.input_count + step->call.output_count; i++)
        touch(p, step->locations[i] = operands[i].location);
    return LIST_PUSH(p->plan->steps, *step) ? TH_OK : th_out_of_memory(p->error);
}

/* The further outputs of a plugin's kernel may have elements though its first has none. */
static bool has_no_result(const Node *node, const Place *outputs, int64_t count) {
    for (int64_t i = 0; i < (node->kernel ? count : 1); i++)
        if (th_shape_count(&outputs[i].view.shape) > 0)
            return false;
    return true;
}

ThStatus add_step(Planner *p, const Node *node, Place *operands, int64_t output_count) {
    if (has_no_result(node, operands + node->input_count, output_count))
        return TH_OK;
    Step step = {.call = {.op = node->code, .attributes = node->attributes},
                 .custom_kernel = node->kernel,
                 .region = node->region,
                 .module = pool_copy_text(&p->plan->pool, p->graph->scopes.items[node->scope].path),
                 .name = node->op ? node->op->name : "copy"};
    ThPrepared prepared;
    TH_TRY(begin_step(p, &step, node->input_count, output_count));
    TH_TRY(th_within(step.module, prepare(p, node, operands, &step, &prepared), p->error));
    step.kernel = prepared.kernel;
    if (prepared.workspace_bytes > 0) {
        Place workspace;
        TH_TRY(new_place(p, TH_U8, TH_SHAPE(prepared.workspace_bytes), &workspace));
        step.workspace = workspace.location;
    }
    return finish_step(p, &step, operands);
}

ThStatus add_transfer(Planner *p, Transfer *transfer, bool awaits, Place send, Place receive) {
    Step step = {.transfer = transfer,
                 .awaits = awaits,
                 .module = "",
                 .name = awaits ? "waiting for ranks" : "sending to ranks"};
    TH_TRY(begin_step(p, &step, 1, 1));
    step.views[0] = send.view;
    step.views[1] = receive.view;
    return finish_step(p, &step, (Place[]){send, receive});
}

/* Whether what lies in one buffer may, on some run, be a part of another. */
static bool may_lie_in(const Plan *plan, int64_t part, int64_t whole) {
    if (part < 0 || part == whole)
        return part == whole;
    const Buffer *buffer = &plan->buffers.items[part];
    return buffer->choice ? may_lie_in(plan, buffer->choice->then.buffer, whole) ||
                                may_lie_in(plan, buffer->choice->otherwise.buffer, whole)
                          : may_lie_in(plan, buffer->outer, whole);
}

bool step_may_overwrite(const Plan *plan, const Step *step, int64_t buffer) {
    ThOpCode op = step->call.op;
    const ThView *result = step->call.outputs;
    bool is_safe = th_op_is_elementwise(op) || op == TH_OP_LERP || op == TH_OP_ADAMW;
    for (int32_t i = 0; is_safe && i < step->call.input_count; i++) {
        const ThView *input = &step->views[i];
        Location at = step->locations[i];
        is_safe = !may_lie_in(plan, at.buffer, buffer) ||
                  (at.buffer == buffer && at.byte_offset == 0 && th_view_is_dense(input) &&
                   input->dtype == result->dtype && th_shape_equal(&input->shape, &result->shape));
    }
    return is_safe;
}
