/* A communicator moves data between the ranks of a job. Only the host calls it. Of two sorts:
 * - One that links the processes fills in `meet` and `transfer`. It only passes messages: the host
 *   builds the collectives from them, and so decides the order of every sum.
 * - One that a back end names, for the device's memory, fills in `connect` to `poll`. */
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
    int64_t root;  /* counted within the group */
    int64_t count;
    const void *send; /* both stay valid until the collective is done */
    void *receive;
    void *stream; /* the back end's, or NULL */
} ThCollective;

/* What the launcher said of where the ranks meet. */
typedef struct ThMeeting {
    size_t size;
    const char *address; /* of rank 0 */
    int64_t port;
    bool is_on_one_machine; /* false also if that is not known */
    uint64_t run;           /* the same in all processes of this run, and in no other */
    double seconds;         /* to say who is missing in; soon after, the host ends the process */
} ThMeeting;

/* Each channel keeps the order of its own messages, and never holds up another. */
enum { TH_CHANNELS = 2 };

/* One message. At most one is under way for each peer, channel and direction. Its memory stays
 * valid until it is done or `stop` returns. */
typedef struct ThTransfer {
    size_t size;
    int64_t peer, channel;
    bool is_send;
    void *data;
    int64_t bytes; /* at least 1, and below 2^31 */
    int64_t moved; /* 0 at first. The communicator raises it, to `bytes` when it is done */
} ThTransfer;

/* Lends a device's communicator the links between the processes. */
typedef struct ThBootstrap ThBootstrap;
struct ThBootstrap {
    size_t size;
    /* From rank 0, in the host's memory. All ranks must call it. */
    ThStatus (*broadcast)(const ThBootstrap *bootstrap, void *data, int64_t bytes, ThError *error);
};

/* `meet`, `connect`, `split` and `stop` may block: the host ends a process that waits too long. */
typedef struct ThCommunicator {
    TH_TABLE_HEAD;

    /* The host's `rank` and `rank_count` say which process this is. */
    ThStatus (*meet)(void *self, const ThMeeting *meeting, ThError *error);
    /* Starts the transfer or takes it further, without blocking. */
    ThStatus (*transfer)(void *self, ThTransfer *transfer, ThError *error);

    /* On the thread that has just asked the back end for its stream. */
    ThStatus (*connect)(void *self, const ThBootstrap *bootstrap, ThError *error);
    /* Ranks that pass the same `colour` form a new group, in the order of their ranks. */
    ThStatus (*split)(void *self, int64_t colour, int64_t *group, ThError *error);
    /* Queues a collective behind the work on its stream. All ranks begin them in the same order. */
    ThStatus (*begin)(void *self, const ThCollective *collective, int64_t *ticket, ThError *error);
    /* Makes later work on `stream` wait for that collective. Once for each ticket. */
    ThStatus (*await)(void *self, int64_t ticket, void *stream, ThError *error);
    /* Whether all that were awaited are done. Does not block. */
    ThStatus (*poll)(void *self, bool *done, ThError *error);

    /* Optional; any thread. Gives up what is under way, and ends the other ranks if it can. It need
     * not return. Only `stop` may follow. */
    void (*abandon)(void *self, int32_t exit_status);
} ThCommunicator;

#define TH_COMMUNICATOR_PLUGIN(name, Type, options, ...)                                           \
    TH_PLUGIN(TH_KIND_COMMUNICATOR, ThCommunicator, name, Type, options, __VA_ARGS__)

#endif
