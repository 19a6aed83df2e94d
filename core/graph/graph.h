/* The host's side of a recording. Nodes are in the order of recording, which is also a valid order
 * to run them in. A tensor's id is its index in `values`; id 0 stands for one that failed. */
#ifndef CORE_GRAPH_GRAPH_H
#define CORE_GRAPH_GRAPH_H

#include <trainhost/custom_op.h>
#include <xxhash.h>

#include "data/batch.h"
#include "runtime/variables.h"

enum { NODE_FEED = -1, NODE_VARIABLE = -2 }; /* the two leaves, beside the ThOpCodes */

typedef struct Node {
    ThOpCode code;
    const ThOp *op;
    ThAttributes attributes;
    const ThTensor *inputs;
    int64_t input_count;
    ThTensor outputs[TH_MAX_OUTPUTS];
    int64_t scope, region;
    /* Of a plugin's op: its kernel, or else what its definition gave for each output. */
    ThKernel kernel;
    const ThTensor *defined_as;
    Variable *variable; /* NODE_VARIABLE */
    ThArray feed;       /* NODE_FEED: in the host's memory, and copied in on every run */
} Node;

typedef struct Value {
    ThType type;
    int64_t node;
    bool needs_gradient;
    int64_t probe;                  /* its place among the probes, counted from 1; else 0 */
    const struct LowRank *low_rank; /* what adapters add to it, if it is made of their weights */
} Value;

typedef struct Scope {
    const char *path;
    const char *block;   /* the path of the innermost th_block, or "" */
    struct Frame *frame; /* of the sub-model that it lies in, or NULL */
} Scope;

/* The inputs and outputs of a sub-model. */
typedef struct Frame {
    struct Binding {
        ThNamedTensor named;
        const struct Binding *older;
    } const *newest;
} Frame;

/* Region 0 is always on. */
typedef struct Region {
    int64_t parent;
    ThTensor flag;
} Region;

typedef struct Write {
    Variable *target;
    ThTensor value;
} Write;

typedef struct Seed {
    ThTensor of, gradient;
} Seed;

/* The nodes of one th_block. */
typedef struct Block {
    const char *path;
    int64_t first, end;
} Block;

/* Of a module's output and of its gradient, a scalar each: 0 if all is finite, else NaN. */
typedef struct Probe {
    const char *module;
    ThTensor of_output, of_gradient;
} Probe;

/* A graph's part in the work of several ranks. Zero on one. */
typedef struct Exchange {
    const struct Sharding *sharding;
    /* A model's pass. It gathers the weights, and sums the gradients if it has any. */
    bool is_pass, with_gradients;
    bool is_first, is_last; /* of this rank's micro-batches in the step */
    /* If set, the graph sees of each variable only what this rank owns, as a flat run, and new
     * per-element state is split like the parameter of this store that its scope is named for. */
    const Store *parameters;
} Exchange;

/* Zero without LoRA. */
typedef struct Adapting {
    bool is_on;
    bool surveys; /* there are no adapters yet: the graph notes how each weight is used */
    double scale, dropout;
} Adapting;

typedef struct GraphSetup {
    const Device *device;
    Store *store;         /* where th_param and th_state look; they add to it only when declaring */
    const Batch *batch;   /* where th_input looks; it must outlive the graph. May be NULL */
    const Store *results; /* where th_input looks first. May be NULL */
    struct Submodels *submodels;
    ThPass pass;
    uint64_t draw_key;
    bool keeps_traces;
    bool probes_traces;
    int64_t recomputed_blocks;  /* so many of the first keep nothing for the backward pass */
    bool remakes_cheap_results; /* in the backward pass, instead of keeping them */
    ThDtype narrow;             /* the 16-bit type of mixed precision, or 0 */
    double loss_scale;          /* 0 stands for 1 */
    bool is_update;             /* of weights or averages: nothing in it needs a gradient */
    Exchange exchange;
    Adapting adapting;
} GraphSetup;

typedef struct Graph {
    ThGraph handle; /* first, so that a ThGraph * is a Graph * */
    GraphSetup setup;
    ThStatus status;
    ThError error;
    double began; /* on the clock, for profiles */

    LIST(Node) nodes;
    LIST(Value) values;
    LIST(Scope) scopes;
    LIST(Region) regions;
    LIST(Block) blocks;
    int64_t region;    /* the one being recorded */
    bool is_within_op; /* what is recorded now is part of an op that the model asked for */
    NameMap leaves;    /* of the store's variables, by name */
    ThTensor loss_scale;
    ThTensor zero;          /* of a pass that several ranks make */
    int64_t backward_start; /* the first node of the backward pass, once graph_backward has run */

    LIST(Write) writes; /* what a run does */
    NameMap written;    /* the latest of them for each name, which stores may share */
    LIST(Seed) seeds;   /* where its backward pass starts */
    LIST(ThFigure) figures;
    LIST(ThNamedTensor) outputs, traces;
    LIST(Probe) probes;
    Variable *findings; /* if set, it receives both scalars of each probe */

    XXH128_hash_t signature; /* of all that a plan depends on */
    Pool pool;
} Graph;

/* ---- graph.c ---- */

extern const ThGraphApi graph_api;

/* A graph must not move afterwards. Failures show in graph_check. */
void graph_begin(Graph *graph, GraphSetup setup);
/* Also takes a zeroed graph. */
void graph_free(Graph *graph);
/* The first mistake of the recording, if there was one. */
ThStatus graph_check(Graph *graph, ThError *error);

ThScope graph_root(Graph *graph);
ThScope graph_scope(ThScope parent, const char *name, bool is_block);
/* "scope.name", in the graph's pool; "" after a failure. */
const char *graph_path(ThScope s, const char *name);

/* All three give the tensor that stands for a failure. Only the first mistake is kept. */
TH_PRINTF(2, 3) ThTensor graph_reject(ThScope s, const char *format, ...);
ThTensor graph_out_of_memory(Graph *graph);
ThTensor graph_failed_tensor(Graph *graph);
/* NULL, with the failure recorded, if there is no memory. */
void *graph_allocate(Graph *graph, int64_t count, size_t item_size);

/* Appends a node and a value for each type that is present. Gives the first output. */
ThTensor graph_add_node(Graph *graph, Node node, const ThType *types, ThTensor *outputs);
void graph_sign(Graph *graph, const int64_t *words, int64_t count);

static inline Graph *graph_of(ThTensor x) {
    return (Graph *)x.graph;
}

/* These pointers last until the next op is recorded. */
static inline Value *value_of(ThTensor x) {
    return &graph_of(x)->values.items[x.id];
}

static inline const Node *node_of(ThTensor x) {
    return &graph_of(x)->nodes.items[value_of(x)->node];
}

static inline bool node_is_view(const Node *node) {
    return node->code >= TH_OP_RESHAPE && node->code <= TH_OP_ACROSS_SHARDS;
}

/* ---- sources.c ---- */

/* Its own, or that of this rank's part if the graph sees only that. */
ThShape graph_shape_of(const Graph *graph, const Variable *variable);
/* A leaf that reads the variable as it is before the run. */
ThTensor graph_read(ThScope s, Variable *variable);

ThTensor graph_input(ThScope s, const char *name, bool required);
ThTensor graph_constant(ThScope s, const ThArray *array, ThDtype dtype);
ThTensor graph_draw(ThScope s, const char *name, ThShape shape, uint32_t flags);
ThTensor graph_variable(ThScope s, const char *name, const ThVariable *wanted);
double graph_value(ThTensor x, int64_t index);

/* ---- apply.c ---- */

void graph_apply(ThOpCode code, const ThOp *custom, const ThTensor *inputs, int64_t input_count,
                 const ThAttributes *attributes, ThTensor *outputs);

/* ---- low_rank.c ---- */

/* For a new leaf of a variable. */
void low_rank_begin(ThScope s, ThTensor leaf);
/* graph_apply, and whatever the adapters of its inputs add to that. */
void low_rank_apply(ThOpCode code, const ThOp *custom, const ThTensor *inputs, int64_t input_count,
                    const ThAttributes *attributes, ThTensor *outputs);
/* For a use of x that its adapters, if it has any, can have no part in. */
void low_rank_forbid(ThTensor x, const char *use);
/* x with its adapters added in full. */
ThTensor low_rank_merged(ThTensor x);

/* ---- regions.c ---- */

void graph_when(ThTensor flag);
ThTensor graph_otherwise(ThTensor result, ThTensor fallback);
/* Whether x may be used in the region being recorded; if not, that is recorded as a mistake. */
bool graph_can_use(ThTensor x);
/* Takes x out to an enclosing region, as `fallback` wherever a flag on the way is off. */
ThTensor graph_lift(ThTensor x, ThTensor fallback, int64_t to_region);

/* ---- effects.c ---- */

/* The tensor that x is a view of, or x itself. */
ThTensor graph_viewed(ThTensor x);
/* When the graph runs, `value` becomes the variable's. The sizes must agree, not the shapes. */
void graph_write(Variable *target, ThTensor value);
/* Writes x to a new variable of that name, unless the store has one. False without memory. */
bool graph_keep_first(Store *store, const char *name, ThTensor x);
void graph_assign(ThTensor state, ThTensor value);
void graph_update(ThTensor buffer, ThTensor keep, ThTensor add);
/* keep * old + add, in the type of `old`. */
ThTensor graph_updated(ThTensor old, ThTensor keep, ThTensor add);
void graph_output(ThScope s, const char *name, ThTensor x);
void graph_trace(ThScope s, ThTensor x);
/* 0 if x is finite, else NaN. Unlike a plain sum, it cannot overflow. */
ThTensor graph_probe(ThTensor x);
void graph_figure(ThScope s, const ThFigure *figure);

/* ---- recompute.c ---- */

/* Records a block's forward pass again. `copies` gets the new tensor for each of its values. */
void graph_record_again(Graph *graph, Block block, ThTensor *copies);
/* The tensors with their copies in place of those that have one. */
const ThTensor *graph_with_copies(Graph *graph, const ThTensor *tensors, int64_t count,
                                  const ThTensor *copies);
/* The same for a node's inputs, of which those made of frozen 16-bit weights are made anew. */
const ThTensor *graph_inputs_again(Graph *graph, const Node *node, const ThTensor *copies);

/* ---- backward.c ---- */

/* Asks for a backward pass from `of`. It is recorded only if no plan is at hand, and adds to
 * the `gradient` of each parameter that has one, or replaces it if that is not `is_written`. */
void graph_seed(ThTensor of, ThTensor gradient);
void graph_backward(Graph *graph);
/* Sets `is_used` on the parameters that the seeds depend on, given this recording's flags. */
void graph_mark_used(Graph *graph);

#endif
