/* A model's loss terms and metrics, totalled on the device over a number of micro-batches. */
#ifndef CORE_MODEL_METERS_H
#define CORE_MODEL_METERS_H

#include "graph/graph.h"

typedef struct Meter {
    const char *name; /* a loss term without one is called "#0", "#1", ... */
    bool is_loss, is_plain_sum;
    double weight; /* in the loss, as last recorded */
    double count;  /* over the micro-batches so far */
    double value;  /* after meters_read; only if count is above 0 */
} Meter;

typedef struct Meters {
    LIST(Meter) list;
    double loss;      /* after meters_read */
    Variable *totals; /* the loss, then each meter's sum */
    double *read_back;
    Store store;
} Meters;

/* Adds a meter for each new figure of a declaration pass. Set `store` first. */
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
/* Makes the graph add to the totals and, if asked, seeds its backward pass. */
void meters_attach(const Meters *meters, Graph *graph, bool with_gradients);
ThStatus meters_read(Meters *meters, ThError *error);

#endif
