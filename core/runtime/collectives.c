/* The collectives of a pass. Their order follows from the units alone, so it is the same on every
 * rank. A rank's own graph decides only where among its steps each one begins and is awaited. */
#include "parallel/sharding.h"
#include "runtime/planner.h"

/* Gathers and scatters under way: one for the next block, and one of the last. */
enum { MOST_OPEN = 2 };

typedef enum EventKind { GATHER, SCATTER, REDUCE } EventKind;

typedef struct Event {
    EventKind kind;
    const Unit *unit;
    Transfer *transfer; /* while it is under way */
    Place send, receive;
} Event;

typedef struct UnitState {
    int64_t gathers[2]; /* its events for the forward and the backward pass; they may be the same */
    int64_t scatter;
    int64_t writes_left;
    Place gradients; /* whole, until they are scattered */
} UnitState;

typedef struct Schedule {
    const Sharding *sharding;
    Event *events;
    int64_t count, begun;
    UnitState *units;
    NameMap written; /* the gradients that the graph has */
} Schedule;

static const Node everywhere = {0};

/* ---- The order ---- */

static int64_t append(Schedule *s, EventKind kind, const Unit *unit) {
    s->events[s->count] = (Event){kind, unit};
    return s->count++;
}

/* Units outside the blocks and the last one keep their weights between the passes. Each other is
 * gathered again while the one after it is at work. */
static void append_backward(Schedule *s, bool is_last) {
    const Sharding *sharding = s->sharding;
    Unit *const *units = sharding->units.items;
    const Unit *to_reduce = NULL;
    for (int64_t i = sharding->units.count - 1; i >= 0; i--) {
        if (sharding->splits_weights && i > 0 && units[i - 1]->block[0])
            s->units[i - 1].gathers[1] = append(s, GATHER, units[i - 1]);
        if (!units[i]->trains)
            continue;
        if (sharding->shard_count > 1)
            s->units[i].scatter = append(s, SCATTER, units[i]);
        if (!is_last || sharding->replica_count == 1)
            continue;
        if (to_reduce) /* a unit late, so that its scatter has had time */
            append(s, REDUCE, to_reduce);
        if (sharding->shard_count > 1)
            to_reduce = units[i];
        else
            append(s, REDUCE, units[i]);
    }
    if (to_reduce)
        append(s, REDUCE, to_reduce);
}

/* ---- Beginning and awaiting ---- */

static ThStatus await(Planner *p, Event *event) {
    if (!event->transfer)
        return TH_OK;
    TH_TRY(add_transfer(p, event->transfer, true, event->send, event->receive));
    event->transfer = NULL;
    if (event->kind != SCATTER || p->graph->setup.exchange.is_first)
        return TH_OK;
    Place total;
    TH_TRY(place_variable(p, event->unit->gradients, &total));
    return add_own_step(p, &everywhere, (Node){TH_OP_ADD, .input_count = 2},
                        (Place[]){total, event->receive, total});
}

static ThStatus make_room(Planner *p) {
    Schedule *s = p->schedule;
    for (int64_t i = s->begun - 1, open = 0; i >= 0; i--)
        if (s->events[i].transfer && s->events[i].kind != REDUCE && ++open == MOST_OPEN)
            return await(p, &s->events[i]);
    return TH_OK;
}

ThStatus collectives_place_gradient(Planner *p, const Variable *gradient, Place *place) {
    const Unit *unit = gradient->unit;
    Place *whole = &p->schedule->units[unit->index].gradients;
    if (whole->location.buffer < 0)
        TH_TRY(new_place(p, unit->dtype, TH_SHAPE(p->schedule->sharding->shard_count * unit->piece),
                         whole));
    *place = place_within(*whole, gradient->unit_offset, gradient->shape);
    return TH_OK;
}

/* What this rank's graph did not use contributes zeros. */
static ThStatus clear_unwritten(Planner *p, const Unit *unit) {
    for (int64_t i = 0; i < unit->members.count; i++) {
        Variable *gradient = unit->members.items[i]->gradient;
        if (name_map_find(&p->schedule->written, gradient->name) >= 0)
            continue;
        Place zeros = p->places[p->graph->zero.id], target;
        TH_TRY(gradient->holding == HOLDS_OWN_PART
                   ? collectives_place_gradient(p, gradient, &target)
                   : place_variable(p, gradient, &target));
        zeros.view = (ThView){.dtype = zeros.view.dtype, .shape = gradient->shape};
        TH_TRY(add_copy(p, &everywhere, zeros, target));
        if (!LIST_PUSH(p->plan->targets, gradient))
            return th_out_of_memory(p->error);
    }
    return TH_OK;
}

static ThStatus place_buffers(Planner *p, Event *event) {
    Schedule *s = p->schedule;
    const Unit *unit = event->unit;
    const UnitState *state = &s->units[unit->index];
    if (event->kind == GATHER) {
        TH_TRY(place_variable(p, unit->weights, &event->send));
        return new_place(p, unit->dtype, TH_SHAPE(s->sharding->shard_count * unit->piece),
                         &event->receive);
    }
    TH_TRY(place_variable(p, unit->gradients, &event->receive));
    if (event->kind == REDUCE) {
        event->send = event->receive;
        return s->sharding->shard_count > 1 ? await(p, &s->events[state->scatter]) : TH_OK;
    }
    TH_TRY(clear_unwritten(p, unit));
    event->send = state->gradients;
    return p->graph->setup.exchange.is_first
               ? TH_OK
               : new_place(p, unit->dtype, TH_SHAPE(unit->piece), &event->receive);
}

static ThStatus begin(Planner *p, Event *event) {
    static const ThCollectiveKind kinds[] = {TH_ALL_GATHER, TH_REDUCE_SCATTER, TH_ALL_REDUCE};
    if (event->kind != REDUCE)
        TH_TRY(make_room(p));
    TH_TRY(place_buffers(p, event));
    Transfer transfer = {{sizeof(ThCollective), kinds[event->kind], TH_COMBINE_SUM,
                          event->unit->dtype, .count = event->unit->piece},
                         event->kind == REDUCE ? REPLICA_RANKS : SHARD_RANKS};
    if (!(event->transfer = pool_copy(&p->plan->pool, &transfer, 1, sizeof transfer)))
        return th_out_of_memory(p->error);
    return add_transfer(p, event->transfer, false, event->send, event->receive);
}

/* Begins the events before `end`, but stops at one whose gradients are not all there yet. */
static ThStatus advance(Planner *p, int64_t end) {
    Schedule *s = p->schedule;
    for (; s->begun < th_min_int(end, s->count); s->begun++) {
        Event *event = &s->events[s->begun];
        if (event->kind != GATHER && s->units[event->unit->index].writes_left > 0)
            break;
        TH_TRY(begin(p, event));
    }
    return TH_OK;
}

/* ---- What the planner calls ---- */

ThStatus collectives_resolve(Planner *p, Place *place) {
    Schedule *s = p->schedule;
    const Variable *weight =
        s && place->location.buffer >= 0 ? buffer_at(p, place->location)->variable : NULL;
    if (!weight || weight->holding != HOLDS_OWN_PART)
        return TH_OK;
    const int64_t *gathers = s->units[weight->unit->index].gathers;
    bool is_backward = p->now >= p->graph->backward_start;
    int64_t wanted = gathers[is_backward], next = wanted + 1;
    while (is_backward && next < s->count && s->events[next].kind != GATHER)
        next++;
    bool prefetches = next < s->count && s->events[next].kind == GATHER &&
                      is_backward == (next >= s->sharding->units.count);
    TH_TRY(advance(p, (prefetches ? next : wanted) + 1));
    /* A graph that uses its blocks out of order keeps the forward pass's copy for longer. */
    Event *event = &s->events[wanted < s->begun ? wanted : gathers[0]];
    place->location.buffer = event->receive.location.buffer;
    place->location.byte_offset += weight->unit_offset * th_dtype_size(weight->dtype);
    return await(p, event);
}

ThStatus collectives_note_gradient(Planner *p, const Variable *gradient) {
    Schedule *s = p->schedule;
    if (--s->units[gradient->unit->index].writes_left > 0)
        return TH_OK;
    int64_t end = s->begun, gathers = 0;
    while (end < s->count &&
           (s->events[end].kind == GATHER || s->events[end].unit != gradient->unit))
        gathers += s->events[end++].kind == GATHER;
    /* Frozen blocks have no scatter to stop at, and would all be gathered long before their use. */
    if (end == s->count || gathers > 1)
        return TH_OK;
    while (end + 1 < s->count && s->events[end + 1].kind == REDUCE)
        end++;
    return advance(p, end + 1);
}

static ThStatus count_writes(Planner *p) {
    Schedule *s = p->schedule;
    for (int64_t i = 0; i < p->graph->writes.count; i++) {
        const Variable *target = p->graph->writes.items[i].target;
        if (!target->unit)
            continue;
        s->units[target->unit->index].writes_left++;
        if (!name_map_put(&s->written, target->name, i))
            return th_out_of_memory(p->error);
    }
    return TH_OK;
}

ThStatus collectives_begin(Planner *p) {
    const Exchange *exchange = &p->graph->setup.exchange;
    const Sharding *sharding = exchange->sharding;
    int64_t units = sharding->units.count;
    Schedule *s = p->schedule = POOL_NEW(&p->scratch, Schedule, 1);
    if (!s || !(s->events = POOL_NEW(&p->scratch, Event, 4 * units)) ||
        !(s->units = POOL_NEW(&p->scratch, UnitState, units)))
        return th_out_of_memory(p->error);
    s->sharding = sharding;
    for (int64_t i = 0; i < units; i++) {
        s->units[i] = (UnitState){{i, i}, .gradients = NOWHERE};
        if (sharding->splits_weights)
            append(s, GATHER, sharding->units.items[i]);
    }
    if (!exchange->with_gradients)
        return TH_OK;
    append_backward(s, exchange->is_last);
    TH_TRY(count_writes(p));
    for (int64_t i = 0; sharding->shard_count == 1 && exchange->is_first && i < units; i++)
        TH_TRY(clear_unwritten(p, sharding->units.items[i]));
    return TH_OK;
}

ThStatus collectives_end(Planner *p) {
    Schedule *s = p->schedule;
    TH_TRY(s ? advance(p, s->count) : TH_OK);
    for (int64_t i = 0; s && i < s->count; i++)
        TH_TRY(await(p, &s->events[i]));
    return TH_OK;
}

void collectives_free(Planner *p) {
    if (p->schedule)
        name_map_free(&p->schedule->written);
}
