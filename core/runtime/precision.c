/* Mixed precision, as backend.h describes it. Graphs know nothing of it: only the places of their
 * values change. A back end without 16-bit types gets the same values, rounded in its own. */
#include "formats/convert.h"
#include "runtime/planner.h"

enum { ATTENTION_GRAD_LOG_SUMS = 7 }; /* the input that is attention's second output */

bool is_narrow_type(ThDtype dtype) {
    return dtype == TH_BF16 || dtype == TH_F16;
}

bool is_packed(ThTensor x) {
    const Variable *variable = th_present(x) ? node_of(graph_viewed(x))->variable : NULL;
    return variable && is_narrow_type(variable->dtype);
}

static bool is_emulated(const Planner *p) {
    return !p->graph->setup.device->backend->has_narrow_types;
}

static ThDtype wide_type(const Planner *p) {
    return device_dtype(p->graph->setup.device, TH_F32);
}

static bool is_narrow(const Planner *p, const Place *place) {
    return is_narrow_type(place->view.dtype) || buffer_at(p, place->location)->is_rounded;
}

static bool is_product(const Node *node) {
    switch (node->code) {
    case TH_OP_MATMUL: return !(node->attributes.flags & TH_FULL_PRECISION);
    case TH_OP_LINEAR:
    case TH_OP_ATTENTION:
    case TH_OP_ATTENTION_GRAD:
    case TH_OP_CONVOLUTION:
    case TH_OP_CONVOLUTION_INPUT_GRAD:
    case TH_OP_CONVOLUTION_WEIGHT_GRAD: return true;
    default: return false;
    }
}

ThDtype precision_of_factors(const Planner *p, const Node *node) {
    ThDtype narrow_type = p->graph->setup.narrow;
    bool is_matrix_product = (node->code == TH_OP_MATMUL || node->code == TH_OP_LINEAR) &&
                             is_product(node) && th_dtype(node->outputs[0]) == wide_type(p);
    return is_matrix_product && device_rounds_factors(p->graph->setup.device, narrow_type)
               ? narrow_type
               : 0;
}

/* A weight's gradient is summed in float32, and rounding it on the way there would only lose. */
ThStatus precision_begin(Planner *p) {
    const Graph *graph = p->graph;
    if (!(p->stays_wide = POOL_NEW(&p->scratch, bool, graph->nodes.count)))
        return th_out_of_memory(p->error);
    for (int64_t i = 0; i < graph->writes.count; i++)
        p->stays_wide[value_of(graph->writes.items[i].value)->node] = true;
    for (int64_t i = graph->nodes.count - 1; i >= graph->backward_start; i--) {
        const Node *node = &graph->nodes.items[i];
        bool hands_on = node_is_view(node) || node->code == TH_OP_ADD ||
                        node->code == TH_OP_CONCAT || node->code == TH_OP_SELECT;
        for (int64_t j = 0; p->stays_wide[i] && hands_on && j < node->input_count; j++)
            p->stays_wide[value_of(node->inputs[j])->node] = true;
    }
    return TH_OK;
}

static ThStatus add_rounding(Planner *p, const Node *cause, Place from, Place to) {
    Node op = {is_emulated(p) ? TH_OP_ROUND : TH_OP_CAST,
               .attributes.dtype = p->graph->setup.narrow, .input_count = 1};
    buffer_at(p, to.location)->is_rounded = true;
    return add_own_step(p, cause, op, (Place[]){from, to});
}

/* The whole buffer is narrowed, once. All views of it, the backward pass's too, then read that
 * copy, and the original can die. */
static ThStatus narrow(Planner *p, const Node *cause, Place *place) {
    if (place->view.dtype != wide_type(p) || is_narrow(p, place))
        return TH_OK;
    ThDtype dtype = is_emulated(p) ? wide_type(p) : p->graph->setup.narrow;
    int64_t size = place->view.dtype == TH_F64 ? 8 : 4;
    int64_t copy = buffer_at(p, place->location)->narrow_copy;
    if (copy < 0) {
        ThShape flat = TH_SHAPE(buffer_at(p, place->location)->bytes / size);
        Place whole = {view_dense(place->view.dtype, flat), {place->location.buffer, 0}}, made;
        TH_TRY(new_place(p, dtype, flat, &made));
        TH_TRY(add_rounding(p, cause, whole, made));
        copy = made.location.buffer;
        if (cause->region == 0)
            buffer_at(p, place->location)->narrow_copy = copy;
    }
    place->view.dtype = dtype;
    place->location = (Location){copy, place->location.byte_offset / size * th_dtype_size(dtype)};
    return TH_OK;
}

ThStatus precision_match(Planner *p, const Node *cause, Place *place, const Place *other) {
    return is_narrow(p, other) ? narrow(p, cause, place) : TH_OK;
}

static ThStatus widen(Planner *p, const Node *cause, Place *place) {
    return is_narrow_type(place->view.dtype) ? copy_as(p, cause, TH_F32, place) : TH_OK;
}

/* How many of the first inputs share the output's type, for ops that follow their inputs. */
static int64_t followed_inputs(const Node *node) {
    switch (node->code) {
    case TH_OP_ACTIVATION:
    case TH_OP_ROPE: return 1;
    case TH_OP_ACTIVATION_GRAD:
    case TH_OP_CONCAT: return node->input_count;
    default: return 0;
    }
}

static ThStatus follow_inputs(Planner *p, const Node *node, Place *inputs, bool *narrows) {
    int64_t followed = followed_inputs(node);
    *narrows = true;
    for (int64_t i = 0; i < (node->code == TH_OP_CONCAT ? followed : 1); i++)
        *narrows &= is_narrow(p, &inputs[i]);
    for (int64_t i = 0; i < node->input_count; i++)
        TH_TRY(*narrows && i < followed ? narrow(p, node, &inputs[i]) : widen(p, node, &inputs[i]));
    return TH_OK;
}

/* Each use gets a copy of its own, which dies with that step. The copy is of the run of memory
 * that the view spans, so that a transposed or broadcast one costs no more than a plain one. */
static ThStatus unpack(Planner *p, const Node *node, Place *place) {
    ThDtype narrow_type = is_product(node) ? p->graph->setup.narrow : 0, held = place->view.dtype;
    ThDtype dtype = narrow_type && !is_emulated(p) ? narrow_type : wide_type(p);
    if (dtype == held)
        return TH_OK;
    Place run =
        place_within(*place, 0, TH_SHAPE(strided_reach(&place->view.shape, place->view.strides)));
    TH_TRY(copy_as(p, node, dtype, &run));
    buffer_at(p, run.location)->is_rounded = narrow_type == held;
    place->view.dtype = dtype;
    place->location = run.location;
    return TH_OK;
}

ThStatus precision_of_inputs(Planner *p, const Node *node, Place *inputs, bool *narrows) {
    *narrows = false;
    for (int64_t i = 0; i < node->input_count; i++)
        if (is_packed(node->inputs[i]))
            TH_TRY(unpack(p, node, &inputs[i]));
    if (!p->graph->setup.narrow)
        return TH_OK;
    bool is_real = value_of(node->outputs[0])->type.dtype == wide_type(p);
    if (is_real && followed_inputs(node))
        return follow_inputs(p, node, inputs, narrows);
    if (is_real && is_product(node)) {
        for (int64_t i = precision_of_factors(p, node) ? 2 : 0; i < node->input_count; i++)
            if (node->code != TH_OP_ATTENTION_GRAD || i != ATTENTION_GRAD_LOG_SUMS)
                TH_TRY(narrow(p, node, &inputs[i]));
        bool may_stay = node->code == TH_OP_MATMUL || node->code == TH_OP_CONVOLUTION_WEIGHT_GRAD;
        *narrows = !(may_stay && p->stays_wide[p->now]);
        return TH_OK;
    }
    bool needs_wide = node->code == TH_OP_MATMUL || (node->code == TH_OP_CAST && !is_real);
    for (int64_t i = 0; needs_wide && i < node->input_count; i++)
        TH_TRY(widen(p, node, &inputs[i]));
    return TH_OK;
}

static bool is_narrowed_output(const Node *node, int64_t index) {
    return th_present(node->outputs[index]) && (node->code != TH_OP_ATTENTION || index == 0);
}

ThDtype precision_of_output(const Planner *p, const Node *node, int64_t index) {
    return is_narrowed_output(node, index) && !is_emulated(p) ? p->graph->setup.narrow
                                                              : wide_type(p);
}

ThStatus precision_round_outputs(Planner *p, const Node *node) {
    for (int64_t i = 0; is_emulated(p) && i < TH_MAX_OUTPUTS; i++) {
        const Place *output = &p->places[node->outputs[i].id];
        if (is_narrowed_output(node, i))
            TH_TRY(add_rounding(p, node, *output, *output));
    }
    return TH_OK;
}
