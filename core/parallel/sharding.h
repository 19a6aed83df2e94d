/* How the ranks share out a model. Its parameters are laid end to end in units, one for each block
 * or run of small blocks, and each rank of a group owns an equal piece of every unit. Units come
 * from the declaration, so they are the same on all ranks whatever graphs those record. */
#ifndef CORE_PARALLEL_SHARDING_H
#define CORE_PARALLEL_SHARDING_H

#include "parallel/team.h"
#include "runtime/variables.h"

enum { STRATEGY_DDP, STRATEGY_ZERO2, STRATEGY_ZERO3, STRATEGY_FSDP, STRATEGY_HYBRID };

typedef struct ShardingSettings {
    int64_t strategy;
    int64_t group_size; /* may be TH_UNSET_INT */
    double bucket_mb;
} ShardingSettings;

typedef struct Unit {
    int64_t index;
    const char *block; /* the first of its blocks; "" for the parameters outside all */
    bool trains;
    ThDtype dtype;
    int64_t piece; /* elements that each rank owns */
    LIST(Variable *) members;
    /* The memory that the members' lies in; NULL where they have their own, or no gradient. */
    Variable *weights, *gradients;
} Unit;

/* The ranks that take part in a collective. */
typedef enum Circle { ALL_RANKS, SHARD_RANKS, REPLICA_RANKS, CIRCLES } Circle;

typedef struct Sharding {
    Team *team;
    ShardingSettings settings;
    int64_t shard_count, replica_count; /* their product is the team's size */
    int64_t shard;                      /* this rank's */
    bool splits_weights;
    LIST(Unit *) units; /* those outside all blocks first; none on one rank */
    Store store;
    bool is_connected;
    int64_t groups[CIRCLES];
    bool has_shared_failure; /* the last sharding_agree failed, and all ranks know it */
} Sharding;

/* Talks to no other rank. Call sharding_close whatever the result; it also takes a zeroed one. */
ThStatus sharding_open(Sharding *sharding, Team *team, ShardingSettings settings,
                       const Device *device, ThError *error);
void sharding_close(Sharding *sharding);

/* Once it is known which parameters train, and before any has memory. */
ThStatus sharding_lay_out(Sharding *sharding, const Store *model, ThError *error);
/* All ranks, before the first pass. */
ThStatus sharding_connect(Sharding *sharding, ThError *error);
/* Gives the members of units their memory. */
ThStatus sharding_allocate(Sharding *sharding, ThError *error);

int64_t sharding_circle_size(const Sharding *sharding, Circle circle);
/* In words, for the start of a run. */
Path sharding_describe(const Sharding *sharding);
/* The bytes that a rank sends in sharding_share_weights. */
double sharding_weight_traffic(const Sharding *sharding);
/* Whether this rank's shards are the copy that counts: for sums over all ranks, and for saving. */
static inline bool sharding_is_first_replica(const Sharding *sharding) {
    return sharding->team->rank < sharding->shard_count;
}

/* team_agree, which also notes whether the ranks can go on together to save after a failure. */
ThStatus sharding_agree(Sharding *sharding, ThStatus status, ThError *error);
/* After each rank has changed its own part of weights that all hold whole. */
ThStatus sharding_share_weights(const Sharding *sharding, ThError *error);

#endif
