/* Collectives in the host's memory, made of a communicator's messages. Sums run in the order of the
 * ranks, so their bits depend on nothing else. They are done one after another, in rounds of one
 * bounded message to each member: a collective of any size needs no further memory, and the
 * communicator never holds a pointer of the caller's. */
#ifndef CORE_RANKS_EXCHANGE_H
#define CORE_RANKS_EXCHANGE_H

#include "plugins/instance.h"

typedef struct Group {
    const int64_t *ranks;
    int64_t count, own; /* `own` is this rank's position */
} Group;

typedef struct Exchange {
    const Instance *communicator;
    int64_t rank, size, piece_bytes;
    LIST(Group) groups;
    LIST(ThCollective) queue;
    int64_t begun, finished; /* a ticket is the value of `begun` before it */
    int64_t next;            /* in the queue */
    int64_t phase, offset;   /* of the round under way */
    bool is_in_round;
    ThTransfer *sends, *receives; /* for each position in the group */
    const void **parts;
    int64_t bytes_moved; /* ever, to tell progress */
    int64_t lost_rank;   /* whose link failed, or -1 */
    Pool pool;
} Exchange;

/* Call exchange_free whatever the result, and only after the communicator has stopped. */
ThStatus exchange_open(Exchange *exchange, const Instance *communicator, int64_t rank, int64_t size,
                       ThError *error);
void exchange_free(Exchange *exchange);

/* The ranks whose colour is this rank's. */
ThStatus exchange_add_group(Exchange *exchange, const int64_t *colours, int64_t *group,
                            ThError *error);
ThStatus exchange_begin(Exchange *exchange, const ThCollective *collective, int64_t *ticket,
                        ThError *error);
/* Does all that can be done without waiting. */
ThStatus exchange_advance(Exchange *exchange, ThError *error);

#endif
