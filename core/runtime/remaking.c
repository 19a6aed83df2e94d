/* Cheap results are not kept for the backward pass, but made again there from what it keeps anyway:
 * an activation from its input, a norm from the residual stream. The same kernels run on the same
 * values, so no bit changes. */
#include "graph/ops/ops.h"
#include "runtime/planner.h"

enum {
    SMALLEST_BYTES = 32 << 10, /* worth a launch */
    MOST_WRITTEN = 3,          /* for each byte that is saved */
};

/* How a value of the forward pass can be had in the backward pass. */
typedef struct Recipe {
    int64_t first_read, last_read; /* nodes of the backward pass; 0 if none reads it */
    bool is_possible;
    int64_t bytes;     /* that are written to make it; 0 if it is kept */
    int64_t until;     /* the last node at which all that it is made from is still there */
    const char *block; /* whose weights ranks must have gathered by then, or NULL */
} Recipe;

static bool is_cheap(const Node *node) {
    switch (node->code) {
    case TH_OP_ACTIVATION:
    case TH_OP_NORM:
    case TH_OP_GATED:
    case TH_OP_ROPE:
    case TH_OP_CONCAT:
    case TH_OP_GATHER: return true;
    default: return th_op_is_elementwise(node->code) && node->op != &op_choose;
    }
}

static bool hands_on(const Node *node) {
    return node_is_view(node) || node->defined_as;
}

static int64_t bytes_of(ThTensor x) {
    return th_shape_count(&value_of(x)->type.shape) * th_dtype_size(value_of(x)->type.dtype);
}

static void note_reads(const Planner *p, Recipe *recipes) {
    const Graph *graph = p->graph;
    for (int64_t i = graph->backward_start; i < graph->nodes.count; i++) {
        const Node *node = &graph->nodes.items[i];
        for (int64_t j = 0; p->is_live[i] && !hands_on(node) && j < node->input_count; j++) {
            if (!th_present(node->inputs[j]))
                continue;
            Recipe *read = &recipes[graph_viewed(node->inputs[j]).id];
            read->first_read = read->first_read ? read->first_read : i;
            read->last_read = i;
        }
    }
}

static void add_ingredient(Recipe *recipe, const Recipe *ingredient) {
    recipe->is_possible &= ingredient->is_possible && (!recipe->block || !ingredient->block ||
                                                       !strcmp(recipe->block, ingredient->block));
    recipe->bytes += ingredient->bytes;
    recipe->until = th_min_int(recipe->until, ingredient->until);
    recipe->block = recipe->block ? recipe->block : ingredient->block;
}

static void find_recipe(const Node *node, ThTensor x, Recipe *recipes) {
    Recipe *recipe = &recipes[x.id];
    bool is_leaf = node->code == NODE_FEED || node->code == NODE_VARIABLE;
    recipe->is_possible = is_leaf || (is_cheap(node) && node->region == 0);
    recipe->bytes = is_leaf ? 0 : bytes_of(x);
    recipe->until = INT64_MAX;
    if (node->variable && node->variable->holding == HOLDS_OWN_PART)
        recipe->block = node->variable->block;
    for (int64_t i = 0; recipe->is_possible && i < node->input_count; i++)
        if (th_present(node->inputs[i]))
            add_ingredient(recipe, &recipes[graph_viewed(node->inputs[i]).id]);
}

static bool is_worth_following(const Graph *graph, const Recipe *recipe, int64_t bytes) {
    const char *block = graph->scopes.items[graph->nodes.items[recipe->first_read].scope].block;
    return recipe->bytes <= MOST_WRITTEN * bytes && recipe->until >= recipe->first_read &&
           (!recipe->block || !strcmp(recipe->block, block));
}

static void decide(Planner *p, const Node *node, ThTensor x, Recipe *recipes) {
    if (hands_on(node)) {
        p->is_gone[x.id] = p->is_gone[graph_viewed(x).id];
        return;
    }
    find_recipe(node, x, recipes);
    Recipe *recipe = &recipes[x.id];
    if (node->code < 0)
        return;
    /* A small one may stay for the sake of what is made from it. */
    bool is_small = bytes_of(x) < SMALLEST_BYTES && node->region == 0;
    p->is_gone[x.id] = recipe->is_possible && !is_small &&
                       (!recipe->first_read || is_worth_following(p->graph, recipe, bytes_of(x)));
    if (is_small || (recipe->first_read && !p->is_gone[x.id]))
        *recipe = (Recipe){.is_possible = true, .until = is_small ? INT64_MAX : recipe->last_read};
}

ThStatus remaking_begin(Planner *p) {
    const Graph *graph = p->graph;
    if (!graph->setup.remakes_cheap_results || !graph->seeds.count)
        return TH_OK;
    Recipe *recipes = POOL_NEW(&p->scratch, Recipe, graph->values.count);
    if (!recipes || !(p->is_gone = POOL_NEW(&p->scratch, bool, graph->values.count)))
        return th_out_of_memory(p->error);
    note_reads(p, recipes);
    for (int64_t i = 0; i < graph->backward_start; i++) {
        const Node *node = &graph->nodes.items[i];
        for (int64_t j = 0; p->is_live[i] && j < TH_MAX_OUTPUTS; j++)
            if (th_present(node->outputs[j]))
                decide(p, node, node->outputs[j], recipes);
    }
    return TH_OK;
}

static ThStatus remake(Planner *p, ThTensor x) {
    if (!th_present(x) || !p->is_gone[x.id])
        return TH_OK;
    const Node *node = node_of(x);
    p->is_gone[x.id] = false;
    if (node->defined_as)
        TH_TRY(remake(p, node->defined_as[x.id - node->outputs[0].id]));
    for (int64_t i = 0; !node->defined_as && i < node->input_count; i++)
        TH_TRY(remake(p, node->inputs[i]));
    return place_node(p, node);
}

ThStatus remaking_provide_inputs(Planner *p, const Node *node) {
    if (!p->is_gone || p->now < p->graph->backward_start)
        return TH_OK;
    int64_t count;
    const ThTensor *read = node_reads(node, &count);
    for (int64_t i = 0; i < count; i++)
        TH_TRY(remake(p, read[i]));
    return TH_OK;
}
