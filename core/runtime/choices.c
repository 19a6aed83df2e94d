/* The result of th_otherwise is not copied where it need not be: it is one side or the other, and a
 * run finds its address by the flag. */
#include "graph/ops/ops.h"
#include "runtime/planner.h"

enum { FLAG, THEN, OTHERWISE };

/* A variable would not do, since it may be written while the choice is still in use. */
static bool can_be_side(const Planner *p, const Place *side) {
    const Buffer *buffer = buffer_at(p, side->location);
    return !buffer->variable && buffer->outer < 0 && th_view_is_dense(&side->view);
}

ThStatus place_choice(Planner *p, const Node *node, bool *is_placed) {
    *is_placed = false;
    /* What is on its way to a variable is better made in place there. */
    if (node->op != &op_choose || p->stays_wide[p->now])
        return TH_OK;
    Place then = p->places[node->inputs[THEN].id];
    Place otherwise = p->places[node->inputs[OTHERWISE].id];
    if (!can_be_side(p, &then) || !can_be_side(p, &otherwise) || is_packed(node->inputs[THEN]) ||
        is_packed(node->inputs[OTHERWISE]))
        return TH_OK;
    TH_TRY(precision_match(p, node_of(node->inputs[THEN]), &then, &otherwise));
    if (then.view.dtype != otherwise.view.dtype)
        return TH_OK;
    Place *place = &p->places[node->outputs[0].id];
    TH_TRY(new_place(p, then.view.dtype, then.view.shape, place));
    Buffer *choice = buffer_at(p, place->location);
    choice->is_rounded =
        buffer_at(p, then.location)->is_rounded && buffer_at(p, otherwise.location)->is_rounded;
    Location flag = p->places[node->inputs[FLAG].id].location;
    Choice sides = {buffer_at(p, flag)->offset, then.location, otherwise.location};
    choice->choice = pool_copy(&p->plan->pool, &sides, 1, sizeof sides);
    *is_placed = true;
    return choice->choice ? TH_OK : th_out_of_memory(p->error);
}
