/* A model's loss terms and metrics, totalled on the device over a number of micro-batches. */
#ifndef CORE_MODEL_METERS_H
#define CORE_MODEL_METERS_H

#include "graph/graph.h"
#include "parallel/team.h"

typedef struct Meter {
    const char *name; /* a loss term without one is called "#0", "#1", ... */
    bool is_loss, is_plain_sum;
    double weight; /* in the loss, as last recorded */
    double count;  /* over the micro-batches so far */
    double value;  /* after meters_read; only if count is above 0 */
} Meter;

typedef struct Meters {
    LIST(Meter) list;
    /* After meters_read. */
    double loss;
    double extra_sum, extra_max; /* over the ranks, of what meters_attach_extra gave */
    int64_t bad_rank;            /* the first whose share of the loss is not finite, or -1 */

    Variable *totals;  /* the loss, each meter's sum, then the extra */
    double *read_back; /* those of this rank, then those of each */
    Store store;
    Team *team;
} Meters;

/* Adds a meter for each new figure of a declaration pass. Set `store` and `team` first. */
ThStatus meters_declare(Meters *meters, const Graph *graph, ThError *error);
/* After the last declaration. */
ThStatus meters_close_list(Meters *meters, ThError *error);
void meters_free(Meters *meters);

static inline bool meter_is_named(const Meter *meter) {
    return meter->name[0] != '#';
}

/* For each step: reset; count every graph; attach and run every graph; read. */
void meters_reset(Meters *meters);
ThStatus meters_count(Meters *meters, const Graph *graph, ThError *error);
/* All ranks, after counting: from here on the counts and totals are those of them all. */
ThStatus meters_share_counts(Meters *meters, ThError *error);
/* Makes the graph add to the totals and, if asked, seeds its backward pass. */
void meters_attach(const Meters *meters, Graph *graph, bool with_gradients);
/* Lets one more number come back with the totals, so that a step waits for the device only once. */
void meters_attach_extra(const Meters *meters, ThTensor extra);
/* This rank's own totals. */
ThStatus meters_read(Meters *meters, ThError *error);
/* All ranks, after meters_share_counts: the totals over them. */
ThStatus meters_read_shared(Meters *meters, ThError *error);

#endif
