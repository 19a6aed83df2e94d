/* LoRA while recording. An adapted weight stands for W + scale * up * down, but that sum is never
 * formed. The two factors follow the weight through whatever turns, cuts, joins or scales it, and
 * the product that it ends in gains two thin ones. */
#include <trainhost/nn.h>

#include "graph/graph.h"
#include "graph/ops/ops.h"

/* One adapter's part in a tensor [rows, rest...]. */
typedef struct LowRank {
    Variable *weight;
    ThTensor up, down; /* [rows, rank] and [rank, rest...] */
    bool is_turned;    /* the rows are the weight's columns */
    int64_t *products; /* that the weight has had in this pass */
    const struct LowRank *next;
} LowRank;

/* An op that the model has just recorded. */
typedef struct Use {
    ThOpCode code;
    const ThTensor *inputs;
    int64_t input_count;
    const ThAttributes *attributes;
    ThTensor result;
} Use;

static bool is_following(const Graph *graph) {
    return graph->setup.adapting.is_on && !graph->is_within_op && !graph->backward_start &&
           graph->status == TH_OK;
}

static const LowRank *terms_of(ThTensor x) {
    return th_present(x) && is_following(graph_of(x)) ? value_of(x)->low_rank : NULL;
}

static void attach(ThTensor x, LowRank term) {
    LowRank *kept = graph_allocate(graph_of(x), 1, sizeof term);
    if (!kept)
        return;
    *kept = term;
    kept->next = value_of(x)->low_rank;
    value_of(x)->low_rank = kept;
}

static bool may_be_linear(const Variable *variable) {
    return variable->role == TH_PARAMETER && !variable->is_borrowed &&
           variable->declared_dtype == TH_F32 && variable->shape.rank >= 2 &&
           variable_count(variable) > 0 && path_has_ending(variable->name, ".weight");
}

void low_rank_begin(ThScope s, ThTensor leaf) {
    Graph *graph = graph_of(leaf);
    Variable *weight = graph->status == TH_OK ? node_of(leaf)->variable : NULL;
    bool surveys = graph->setup.adapting.surveys;
    if (!weight || !(surveys ? may_be_linear(weight) : weight->lora.down != NULL))
        return;
    LowRank term = {weight, .products = graph_allocate(graph, 1, sizeof(int64_t))};
    int64_t recording = graph->region, rows = weight->shape.dims[0];
    ThShape one_row = weight->shape;
    one_row.dims[0] = 1;
    graph->region = 0; /* as the leaf is */
    term.down = surveys ? th_zeros(s, TH_F32, one_row) : graph_read(s, weight->lora.down);
    term.up = surveys ? th_zeros(s, TH_F32, TH_SHAPE(rows, 1))
                      : th_flatten(graph_read(s, weight->lora.up), 1);
    graph->region = recording;
    attach(leaf, term);
}

static void forbid(ThScope s, const LowRank *term, const char *use) {
    if (((Graph *)s.graph)->setup.adapting.surveys)
        term->weight->lora.other_use = use;
    else
        graph_reject(s,
                     "%s goes into %s, where its adapter cannot follow; leave it out of "
                     "lora.targets",
                     term->weight->name, use);
}

void low_rank_forbid(ThTensor x, const char *use) {
    for (const LowRank *term = terms_of(x); term; term = term->next)
        forbid(th_scope_of(x), term, use);
}

/* ---- On the way to a product ---- */

static bool follow_permutation(LowRank *term, ThShape axes) {
    if (axes.dims[0] % axes.rank == 0) {
        term->down = th_permute(term->down, axes);
    } else if (axes.rank == 2) {
        ThTensor up = th_transpose(term->down, 0, 1);
        term->down = th_transpose(term->up, 0, 1);
        term->up = up;
        term->is_turned = !term->is_turned;
    } else {
        return false;
    }
    return true;
}

/* Zeros stand where the other parts lie. */
static ThTensor follow_join(const Use *use, int64_t index, int64_t axis, ThTensor factor) {
    ThShape whole = th_shape(factor);
    int64_t start = 0;
    for (int64_t i = 0; i < index; i++)
        start += th_dim(use->inputs[i], axis);
    whole.dims[axis] = th_dim(use->result, axis);
    return join_slices(&factor, &start, 1, axis, whole);
}

/* From the term of input `index` to that of the result. False if it would not be of low rank. */
static bool follow(const Use *use, int64_t index, LowRank *term) {
    const ThAttributes *a = use->attributes;
    ThShape shape = th_shape(use->result);
    int64_t axis = a->axis < 0 ? a->axis + shape.rank : a->axis;
    ThTensor *along_axis = axis == 0 ? &term->up : &term->down;
    switch (use->code) {
    case TH_OP_RESHAPE:
        if (shape.rank < 2 || shape.dims[0] != th_dim(term->up, 0))
            return false;
        shape.dims[0] = th_dim(term->down, 0);
        term->down = th_reshape(term->down, shape);
        return true;
    case TH_OP_PERMUTE: return follow_permutation(term, a->shape);
    case TH_OP_SLICE: *along_axis = th_slice(*along_axis, axis, a->start, a->count); return true;
    case TH_OP_CONCAT: *along_axis = follow_join(use, index, axis, *along_axis); return true;
    case TH_OP_MUL: {
        ThTensor factor = use->inputs[1 - index];
        if (th_count(factor) != 1 || terms_of(factor) || th_rank(term->down) != shape.rank)
            return false;
        term->up = th_mul(term->up, th_reshape(factor, TH_SCALAR_SHAPE));
        return true;
    }
    case TH_OP_STOP_GRADIENT:
        term->up = th_stop_gradient(term->up);
        term->down = th_stop_gradient(term->down);
        return true;
    default: return false;
    }
}

/* ---- Products ---- */

static bool is_weight_of_product(const Use *use, int64_t index) {
    bool is_operand = use->code == TH_OP_MATMUL || (use->code == TH_OP_LINEAR && index == 1);
    return is_operand && th_rank(use->inputs[index]) == 2 && !terms_of(use->inputs[1 - index]);
}

/* The draw is "<module>.lora_dropout.mask"; a layer's later uses in the pass have a number too. */
static ThTensor drop_inputs(ThScope s, const LowRank *term, ThTensor x) {
    Graph *graph = graph_of(x);
    if (!graph->setup.adapting.dropout || !th_training(s))
        return x;
    const char *name = term->weight->name;
    long long number = (*term->products)++;
    Path path =
        path_format("%.*slora_dropout%.0lld", (int)(strlen(name) - strlen("weight")), name, number);
    ThScope own = graph_scope(s, "", false); /* it stays within the block */
    if (graph->status == TH_OK)
        graph->scopes.items[own.id].path = graph_path(graph_root(graph), path.text);
    return th_dropout(own, x, graph->setup.adapting.dropout);
}

/* The use's product, with other operands. */
static ThTensor multiply(const Use *use, int64_t index, ThTensor weight, ThTensor x) {
    ThTensor inputs[] = {index ? x : weight, index ? weight : x, TH_NONE};
    return th_op(use->code, inputs, use->input_count, *use->attributes);
}

static ThTensor add_product(const Use *use, int64_t index, const LowRank *term, ThTensor sum) {
    const Adapting *adapting = &graph_of(sum)->setup.adapting;
    bool sums_rows = use->code == TH_OP_MATMUL && index == 1;
    if (adapting->surveys) {
        term->weight->lora.is_multiplied = true;
        term->weight->lora.is_input_first |= sums_rows != term->is_turned;
        return sum;
    }
    ThScope s = th_scope_of(use->result);
    ThTensor x = drop_inputs(s, term, use->inputs[1 - index]);
    x = multiply(use, index, sums_rows ? term->up : term->down, x);
    x = th_mul(x, th_scalar(s, adapting->scale));
    return th_add(sum, multiply(use, index, sums_rows ? term->down : term->up, x));
}

static ThTensor adapt(const Use *use, const char *op_name) {
    ThTensor result = use->result;
    for (int64_t i = 0; i < use->input_count; i++)
        for (const LowRank *term = terms_of(use->inputs[i]); term; term = term->next) {
            LowRank followed = *term;
            if (is_weight_of_product(use, i))
                result = add_product(use, i, term, result);
            else if (follow(use, i, &followed))
                attach(result, followed);
            else
                forbid(th_scope_of(result), term, op_name);
        }
    return result;
}

void low_rank_apply(ThOpCode code, const ThOp *custom, const ThTensor *inputs, int64_t input_count,
                    const ThAttributes *attributes, ThTensor *outputs) {
    const ThTensor *present = inputs;
    while (!th_present(*present)) /* the call came through one that is */
        present++;
    Graph *graph = graph_of(*present);
    /* The parts of an op that is nothing but its definition are as good as the model's own. */
    if (!is_following(graph) || (custom && !custom->kernel && !custom->gradient)) {
        graph_apply(code, custom, inputs, input_count, attributes, outputs);
        return;
    }
    ThTensor results[TH_MAX_OUTPUTS] = {{0}}; /* since `outputs` may be `inputs` */
    graph->is_within_op = true;
    graph_apply(code, custom, inputs, input_count, attributes, results);
    graph->is_within_op = false;
    if (graph->status == TH_OK && results[0].id != inputs[0].id)
        results[0] = adapt(&(Use){code, inputs, input_count, attributes, results[0]},
                           custom ? custom->name : builtin_op(code)->op.name);
    memcpy(outputs, results, sizeof results);
}

ThTensor low_rank_merged(ThTensor x) {
    const LowRank *term = terms_of(x);
    if (!term || graph_of(x)->setup.adapting.surveys)
        return x;
    Graph *graph = graph_of(x);
    graph->is_within_op = true;
    for (; term; term = term->next) {
        ThTensor change = th_precise_matmul(term->up, th_flatten(term->down, 1));
        x = th_add(x, th_reshape(th_scale(change, graph->setup.adapting.scale), th_shape(x)));
    }
    graph->is_within_op = false;
    return x;
}
