/* A plan is a graph made ready to run: the kernels to launch, in order, and the place of every
 * tensor in one arena. It serves every recording that has the same signature. */
#ifndef CORE_RUNTIME_PLAN_H
#define CORE_RUNTIME_PLAN_H

#include "graph/graph.h"
#include "parallel/sharding.h"

enum { ARENA_ALIGNMENT = 256 };

/* Where the first element of a view lies. Buffer -1 is an absent tensor. */
typedef struct Location {
    int64_t buffer, byte_offset;
} Location;

/* One of two places, as a byte among the feeds says. */
typedef struct Choice {
    int64_t flag_offset;
    Location then, otherwise;
} Choice;

typedef struct Buffer {
    Variable *variable;    /* NULL if it lies in the arena */
    bool is_feed;          /* in the first `feed_bytes` of the arena, which are uploaded together */
    int64_t outer;         /* the buffer that it is a part of, or -1 */
    int64_t bytes, offset; /* the offset is within the variable, the outer buffer or the arena */
    int64_t first_step, last_step; /* that touch it; -1 if none does */
    bool is_rounded;               /* its values are 16-bit ones, whatever type holds them */
    int64_t narrow_copy;           /* the buffer that has its values rounded, or -1 */
    const Choice *choice;          /* if set, it has no memory of its own */
} Buffer;

/* A collective. One step begins it and a later one awaits it; their input is what it sends, and
 * their output what it receives. */
typedef struct Transfer {
    ThCollective collective;
    Circle circle;
    int64_t ticket;
} Transfer;

typedef struct Step {
    ThCall call;
    ThView *views; /* the call's inputs, then its outputs; `data` is set before each launch */
    Location *locations;
    Location workspace;
    const void *kernel;
    ThKernel custom_kernel;
    Transfer *transfer; /* in place of a kernel */
    bool awaits;
    int64_t region;
    const char *module, *name;
} Step;

typedef struct Feed {
    int64_t node;
    int64_t offset;
} Feed;

/* A region runs if its parent does and its flag, a byte among the feeds, is set. */
typedef struct Gate {
    int64_t parent, flag_offset;
    bool is_open;
} Gate;

typedef struct Plan {
    XXH128_hash_t key;
    LIST(Step) steps;
    LIST(Buffer) buffers;
    LIST(Feed) feeds;
    LIST(Variable *) targets;
    Gate *gates;
    int64_t gate_count;
    char *staging; /* the feeds, as they are uploaded */
    int64_t feed_bytes, arena_bytes;
    Pool pool;
} Plan;

/* Drops dead work, resolves views, prepares kernels and assigns memory. The graph must hold its
 * backward pass already. Call plan_free whatever the result. */
ThStatus plan_make(Plan *plan, const Graph *graph, ThError *error);
void plan_free(Plan *plan);

/* ---- steps.c ---- */

/* Whether the step reads that buffer only element for element, so that it may overwrite it. */
bool step_may_overwrite(const Plan *plan, const Step *step, int64_t buffer);

/* ---- cost.c ---- */

/* The arithmetic of products and attention, where a multiplication and an addition count as two.
 * Packed sequences count as equally long. */
double call_operations(const ThCall *call);
/* What it must read and write at least. */
double call_bytes(const ThCall *call);
double plan_operations(const Plan *plan);
/* The bytes that one rank sends in its collectives within a circle, if they go round a ring. */
double plan_traffic(const Plan *plan, const Sharding *sharding, Circle circle);
/* The host's memory that the plan itself takes. */
int64_t plan_own_bytes(const Plan *plan);

/* ---- arena.c ---- */

/* Gives each buffer of the arena an offset, reusing the space of those that have died. */
ThStatus plan_assign_memory(Plan *plan, ThError *error);

#endif
