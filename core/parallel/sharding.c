#include "parallel/sharding.h"

/* In elements. Members and pieces start at multiples of it, so that shards are aligned. */
enum { GRAIN = 64 };

static ThStatus choose_shard_count(const Team *team, ShardingSettings settings, int64_t *count,
                                   ThError *error) {
    *count = settings.strategy == STRATEGY_DDP ? 1 : team->size;
    if (settings.strategy != STRATEGY_HYBRID || team->size == 1)
        return TH_OK;
    *count = settings.group_size == TH_UNSET_INT ? team->local_size : settings.group_size;
    if (team->size % *count != 0)
        return th_refuse(error, "parallel.group_size: %lld ranks cannot form groups of %lld",
                         (long long)team->size, (long long)*count);
    return TH_OK;
}

ThStatus sharding_open(Sharding *sharding, Team *team, ShardingSettings settings,
                       const Device *device, ThError *error) {
    *sharding = (Sharding){team, settings, .store = store_new(device)};
    TH_TRY(choose_shard_count(team, settings, &sharding->shard_count, error));
    sharding->replica_count = team->size / sharding->shard_count;
    sharding->shard = team->rank % sharding->shard_count;
    sharding->splits_weights = sharding->shard_count > 1 && settings.strategy != STRATEGY_ZERO2;
    return TH_OK;
}

void sharding_close(Sharding *sharding) {
    if (sharding->is_connected)
        team_detach(sharding->team);
    for (int64_t i = 0; i < sharding->units.count; i++)
        LIST_FREE(sharding->units.items[i]->members);
    LIST_FREE(sharding->units);
    store_free(&sharding->store);
}

int64_t sharding_circle_size(const Sharding *sharding, Circle circle) {
    return circle == SHARD_RANKS     ? sharding->shard_count
           : circle == REPLICA_RANKS ? sharding->replica_count
                                     : sharding->team->size;
}

Path sharding_describe(const Sharding *sharding) {
    long long ranks = sharding->team->size, shards = sharding->shard_count;
    if (shards == 1)
        return path_format("%lld ranks, each with the whole model", ranks);
    if (sharding->replica_count > 1)
        return path_format("%lld ranks in groups of %lld, each of which shares out the model",
                           ranks, shards);
    return path_format("%lld ranks, which share out the %sgradients and the optimizer's state",
                       ranks, sharding->splits_weights ? "weights, the " : "");
}

/* ---- Units ---- */

static int64_t unit_length(const Unit *unit) {
    const Variable *last = unit->members.items[unit->members.count - 1];
    return th_ceil_div(last->unit_offset + variable_count(last), GRAIN) * GRAIN;
}

/* Neighbouring blocks that travel together, in one unit for each kind of parameter. A unit that
 * reached further would have all the blocks in between gathered when it is used. */
typedef struct Bucket {
    int64_t first_unit, bytes;
    const char *last_block;
} Bucket;

/* NULL without memory. */
static Unit *unit_for(Sharding *sharding, Bucket *bucket, const Variable *parameter) {
    if (strcmp(bucket->last_block, parameter->block) != 0 &&
        (double)bucket->bytes / 1e6 >= sharding->settings.bucket_mb)
        *bucket = (Bucket){sharding->units.count};
    bucket->last_block = parameter->block;
    bucket->bytes += variable_count(parameter) * th_dtype_size(parameter->dtype);
    Unit wanted = {sharding->units.count, parameter->block, parameter->gradient != NULL,
                   parameter->dtype};
    for (int64_t i = bucket->first_unit; i < sharding->units.count; i++) {
        Unit *unit = sharding->units.items[i];
        if (unit->trains == wanted.trains && unit->dtype == wanted.dtype)
            return unit;
    }
    Unit *unit = pool_copy(&sharding->store.pool, &wanted, 1, sizeof wanted);
    return unit && LIST_PUSH(sharding->units, unit) ? unit : NULL;
}

static ThStatus enlist(Sharding *sharding, const Store *model, bool in_blocks, ThError *error) {
    Bucket bucket = {sharding->units.count, .last_block = ""};
    for (int64_t i = 0; i < model->variables.count; i++) {
        Variable *parameter = model->variables.items[i];
        if (parameter->role != TH_PARAMETER || (parameter->block[0] != '\0') != in_blocks ||
            !variable_count(parameter) || !(parameter->gradient || sharding->splits_weights))
            continue;
        Unit *unit = parameter->unit = unit_for(sharding, &bucket, parameter);
        if (!unit)
            return th_out_of_memory(error);
        parameter->unit_offset = unit->members.count ? unit_length(unit) : 0;
        if (!LIST_PUSH(unit->members, parameter))
            return th_out_of_memory(error);
    }
    return TH_OK;
}

static void share_out(const Sharding *sharding, Variable *member) {
    int64_t count = variable_count(member), piece = member->unit->piece;
    int64_t start = sharding->shard * piece - member->unit_offset;
    int64_t first = th_min_int(th_max_int(start, 0), count);
    int64_t end = th_min_int(th_max_int(start + piece, 0), count);
    if (sharding->shard_count > 1) {
        member->holding = sharding->splits_weights ? HOLDS_OWN_PART : HOLDS_ALL_OWNS_PART;
        member->own = (Span){first, end - first};
    }
    if (member->gradient) {
        variable_split_like(member->gradient, member);
        member->gradient->unit = member->unit;
        member->gradient->unit_offset = member->unit_offset;
    }
}

static Variable *declare_memory(Sharding *sharding, const Unit *unit, const char *what,
                                int64_t count) {
    return store_declare(&sharding->store,
                         path_format("<%s of unit %lld>", what, (long long)unit->index).text,
                         unit->dtype, TH_SHAPE(count));
}

ThStatus sharding_lay_out(Sharding *sharding, const Store *model, ThError *error) {
    int64_t shards = sharding->shard_count;
    if (sharding->team->size == 1)
        return TH_OK;
    TH_TRY(enlist(sharding, model, false, error));
    TH_TRY(enlist(sharding, model, true, error));
    for (int64_t i = 0; i < sharding->units.count; i++) {
        Unit *unit = sharding->units.items[i];
        unit->piece = th_ceil_div(unit_length(unit), shards * GRAIN) * GRAIN;
        for (int64_t j = 0; j < unit->members.count; j++)
            share_out(sharding, unit->members.items[j]);
        int64_t held = sharding->splits_weights ? unit->piece : shards * unit->piece;
        if ((shards > 1 && !(unit->weights = declare_memory(sharding, unit, "weights", held))) ||
            (unit->trains &&
             !(unit->gradients = declare_memory(sharding, unit, "gradients", unit->piece))))
            return th_out_of_memory(error);
    }
    return TH_OK;
}

static void place_in(const Sharding *sharding, Variable *member, const Variable *memory) {
    int64_t offset = member->unit_offset;
    if (member->holding == HOLDS_OWN_PART)
        offset = member->own.count
                     ? offset + member->own.first - sharding->shard * member->unit->piece
                     : 0;
    member->data = (char *)memory->data + offset * th_dtype_size(member->dtype);
}

ThStatus sharding_allocate(Sharding *sharding, ThError *error) {
    TH_TRY(store_allocate(&sharding->store, error));
    for (int64_t i = 0; i < sharding->units.count; i++) {
        const Unit *unit = sharding->units.items[i];
        for (int64_t j = 0; j < unit->members.count; j++) {
            if (unit->weights)
                place_in(sharding, unit->members.items[j], unit->weights);
            if (unit->gradients)
                place_in(sharding, unit->members.items[j]->gradient, unit->gradients);
        }
    }
    return TH_OK;
}

/* ---- Talking ---- */

ThStatus sharding_connect(Sharding *sharding, ThError *error) {
    Team *team = sharding->team;
    sharding->is_connected = true;
    TH_TRY(team_attach(team, sharding->store.device, error));
    if (sharding->shard_count == 1 || sharding->replica_count == 1)
        return TH_OK; /* the one circle that is used is that of all ranks */
    TH_TRY(team_split(team, team->rank / sharding->shard_count, &sharding->groups[SHARD_RANKS],
                      error));
    return team_split(team, sharding->shard, &sharding->groups[REPLICA_RANKS], error);
}

ThStatus sharding_agree(Sharding *sharding, ThStatus status, ThError *error) {
    status = team_agree(sharding->team, status, error);
    sharding->has_shared_failure = status != TH_OK && !team_is_broken(sharding->team);
    return status;
}

static bool shares_weights(const Sharding *sharding) {
    return sharding->shard_count > 1 && !sharding->splits_weights;
}

static ThStatus begin_sharing(const Sharding *sharding, const Unit *unit, int64_t *ticket,
                              ThError *error) {
    char *whole = unit->weights->data;
    ThCollective gather = {sizeof gather,
                           TH_ALL_GATHER,
                           .dtype = unit->dtype,
                           .count = unit->piece,
                           .send =
                               whole + sharding->shard * unit->piece * th_dtype_size(unit->dtype),
                           .receive = whole};
    return team_begin(sharding->team, gather, ticket, error);
}

ThStatus sharding_share_weights(const Sharding *sharding, ThError *error) {
    int64_t tickets[2]; /* the next one begins before one is awaited */
    for (int64_t i = 0; shares_weights(sharding) && i <= sharding->units.count; i++) {
        if (i < sharding->units.count)
            TH_TRY(begin_sharing(sharding, sharding->units.items[i], &tickets[i % 2], error));
        if (i > 0)
            TH_TRY(team_await(sharding->team, tickets[(i - 1) % 2], error));
    }
    return TH_OK;
}

double sharding_weight_traffic(const Sharding *sharding) {
    int64_t bytes = 0;
    for (int64_t i = 0; shares_weights(sharding) && i < sharding->units.count; i++)
        bytes += sharding->units.items[i]->piece * th_dtype_size(sharding->units.items[i]->dtype);
    return (double)bytes * (double)(sharding->shard_count - 1);
}
