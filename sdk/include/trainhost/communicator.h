/* A communicator moves tensors between the ranks of a job. Only the host calls it, and in the same
 * order on every rank. Buffers are in the memory of the back end in use. */
#ifndef TRAINHOST_COMMUNICATOR_H
#define TRAINHOST_COMMUNICATOR_H

#include "plugin.h"

typedef int32_t ThCollectiveKind;
enum {
    TH_ALL_REDUCE = 1,     /* sends and receives `count` elements */
    TH_REDUCE_SCATTER = 2, /* sends `count` for each rank, receives `count` */
    TH_ALL_GATHER = 3,     /* sends `count`, receives `count` from each rank */
    TH_BROADCAST = 4,      /* receives the `count` that `root` sends */
};

typedef int32_t ThCombine;
enum { TH_COMBINE_SUM = 0, TH_COMBINE_MAX = 1 };

typedef struct ThCollective {
    size_t size;
    ThCollectiveKind kind;
    ThCombine combine;
    ThDtype dtype;
    int64_t group; /* 0 is all ranks; others come from `split` */
    int64_t root;
    int64_t count;
    const void *send; /* both stay valid until the collective is done */
    void *receive;
    void *stream; /* the back end's, or NULL */
} ThCollective;

typedef struct ThCommunicator {
    TH_TABLE_HEAD;

    int64_t (*rank)(const void *self);
    int64_t (*rank_count)(const void *self);
    /* Ranks that pass the same `colour` form a new group. */
    ThStatus (*split)(void *self, int64_t colour, int64_t *group, ThError *error);
    /* Neither call blocks, so that the host can overlap work and keep a deadline. */
    ThStatus (*begin)(void *self, const ThCollective *collective, int64_t *ticket, ThError *error);
    ThStatus (*poll)(void *self, int64_t ticket, bool *done, ThError *error);
    /* Ends every rank of the job. */
    void (*abandon)(void *self, int32_t exit_status);
} ThCommunicator;

#define TH_COMMUNICATOR_PLUGIN(name, Type, options, ...)                                           \
    TH_PLUGIN(TH_KIND_COMMUNICATOR, ThCommunicator, name, Type, options, __VA_ARGS__)

#endif
