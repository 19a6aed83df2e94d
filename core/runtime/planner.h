/* What the parts of the planner share while a plan is made. */
#ifndef CORE_RUNTIME_PLANNER_H
#define CORE_RUNTIME_PLANNER_H

#include "runtime/plan.h"
#include "runtime/strides.h"

typedef struct Place {
    ThView view;
    Location location;
} Place;

#define NOWHERE ((Place){.location = {-1, 0}})

typedef struct Planner {
    Plan *plan;
    const Graph *graph;
    int64_t now;          /* the node being placed */
    bool *is_live;        /* of each node */
    bool *stays_wide;     /* of each node: a write takes its result, or a sum with it */
    bool *is_gone;        /* of each value: the backward pass must make it again. May be NULL */
    Place *places;        /* of each value */
    int64_t *last_use;    /* of each value: the last node that reads its memory */
    int64_t *first_write; /* of each node: the first write that is due after it, counted from 1 */
    int64_t *next_write;
    NameMap buffer_of;         /* of each variable, by name */
    struct Schedule *schedule; /* of a pass that several ranks make; else NULL */
    LIST(int64_t) open_sums;   /* nodes of sums across ranks that have not travelled yet */
    Pool scratch;
    ThError *error;
} Planner;

/* What a node reads when it runs: its inputs, or the results that it stands for. */
static inline const ThTensor *node_reads(const Node *node, int64_t *count) {
    *count = node->defined_as ? TH_MAX_OUTPUTS : node->input_count;
    return node->defined_as ? node->defined_as : node->inputs;
}

/* ---- plan.c ---- */

/* Gives its outputs their places, with whatever steps that takes. */
ThStatus place_node(Planner *p, const Node *node);

/* ---- steps.c ---- */

/* This pointer lasts until the next buffer is made. */
static inline Buffer *buffer_at(const Planner *p, Location location) {
    return &p->plan->buffers.items[location.buffer];
}

ThStatus new_place(Planner *p, ThDtype dtype, ThShape shape, Place *place);
/* All that the graph sees of it. */
ThStatus place_variable(Planner *p, Variable *variable, Place *place);
/* Elements of a dense place, from `first` on, in the given shape. */
Place place_within(Place whole, int64_t first, ThShape shape);

/* `operands` are the node's inputs, then its outputs. */
ThStatus add_step(Planner *p, const Node *node, Place *operands, int64_t output_count);
/* A one-output op that the graph does not have, under the name and in the region of `cause`. */
ThStatus add_own_step(Planner *p, const Node *cause, Node op, Place *operands);
/* Converts too. */
ThStatus add_copy(Planner *p, const Node *cause, Place from, Place to);
/* Replaces the place with a dense copy of the given type. */
ThStatus copy_as(Planner *p, const Node *cause, ThDtype dtype, Place *place);
/* The step that begins a transfer, or the one that awaits it. */
ThStatus add_transfer(Planner *p, Transfer *transfer, bool awaits, Place send, Place receive);

/* ---- choices.c ---- */

/* For any op. `*is_placed` if it is a th_otherwise that needs no step. */
ThStatus place_choice(Planner *p, const Node *node, bool *is_placed);

/* ---- remaking.c ---- */

ThStatus remaking_begin(Planner *p);
/* For each node, before it is placed. */
ThStatus remaking_provide_inputs(Planner *p, const Node *node);

/* ---- writes.c ---- */

ThStatus schedule_writes(Planner *p);
ThStatus place_due_writes(Planner *p);

/* ---- precision.c ---- */

ThStatus precision_begin(Planner *p);
/* Gives the inputs the types that the op is to compute with. `*narrows` tells whether it writes
 * 16-bit values. */
ThStatus precision_of_inputs(Planner *p, const Node *node, Place *inputs, bool *narrows);
/* The type that the kernel of a product rounds its factors to; 0 if they come rounded. */
ThDtype precision_of_factors(const Planner *p, const Node *node);
/* The type that holds an output of an op that narrows. */
ThDtype precision_of_output(const Planner *p, const Node *node, int64_t index);
/* After the step of an op that narrows. */
ThStatus precision_round_outputs(Planner *p, const Node *node);
/* Narrows the place if the other is narrow. */
ThStatus precision_match(Planner *p, const Node *cause, Place *place, const Place *other);
bool is_narrow_type(ThDtype dtype);
/* Whether x is a view of a weight that is held in 16 bits, whatever the run's precision. */
bool is_packed(ThTensor x);

/* ---- collectives.c ---- */

/* For a pass that several ranks make, once the graph's `zero` has its place. */
ThStatus collectives_begin(Planner *p);
/* If the place lies in a weight that ranks hold in parts, moves it to a gathered copy. */
ThStatus collectives_resolve(Planner *p, Place *place);
/* Where a pass writes a gradient that ranks hold in parts. */
ThStatus collectives_place_gradient(Planner *p, const Variable *gradient, Place *place);
/* After the write of any gradient of a unit. */
ThStatus collectives_note_gradient(Planner *p, const Variable *gradient);
ThStatus collectives_end(Planner *p);
void collectives_free(Planner *p);

/* ---- sums.c ---- */

/* For each node, before it is placed. `*is_taken` if it is a sum across ranks, placed later. */
ThStatus sums_meet_node(Planner *p, bool *is_taken);
/* Before a value is used. */
ThStatus sums_provide(Planner *p, ThTensor value);

#endif
