/* Assigns offsets by playing the plan through once with a best-fit allocator. */
#include "runtime/plan.h"

typedef struct Gap {
    int64_t start, end;
} Gap;

typedef struct Arena {
    LIST(Gap) gaps; /* in ascending order; the last has no end */
    int64_t peak;
} Arena;

static int64_t aligned(int64_t bytes) {
    return th_ceil_div(bytes, ARENA_ALIGNMENT) * ARENA_ALIGNMENT;
}

static void remove_gap(Arena *arena, int64_t index) {
    Gap *gaps = arena->gaps.items;
    memmove(&gaps[index], &gaps[index + 1], (size_t)(--arena->gaps.count - index) * sizeof *gaps);
}

static int64_t take(Arena *arena, int64_t bytes) {
    Gap *gaps = arena->gaps.items, *best = &gaps[arena->gaps.count - 1];
    for (Gap *gap = gaps; gap < &gaps[arena->gaps.count - 1]; gap++)
        if (gap->end - gap->start >= bytes && gap->end - gap->start < best->end - best->start)
            best = gap;
    int64_t start = best->start;
    arena->peak = th_max_int(arena->peak, best->start += bytes);
    if (best->start == best->end)
        remove_gap(arena, best - gaps);
    return start;
}

static bool give_back(Arena *arena, Gap freed) {
    int64_t at = 0;
    while (arena->gaps.items[at].start < freed.end)
        at++;
    if (!LIST_PUSH(arena->gaps, freed))
        return false;
    Gap *gaps = arena->gaps.items;
    memmove(&gaps[at + 1], &gaps[at], (size_t)(arena->gaps.count - 1 - at) * sizeof *gaps);
    gaps[at] = freed;
    for (int64_t i = at; i >= th_max_int(at - 1, 0); i--)
        if (gaps[i].end == gaps[i + 1].start) {
            gaps[i].end = gaps[i + 1].end;
            remove_gap(arena, i + 1);
        }
    return true;
}

/* The buffers that begin, or that end, at each step: lists that are linked by number, from 1. */
typedef struct Calendar {
    int64_t *first, *next;
} Calendar;

static void enter(Calendar calendar, int64_t step, int64_t buffer) {
    calendar.next[buffer] = calendar.first[step];
    calendar.first[step] = buffer + 1;
}

static bool is_in_arena(const Buffer *buffer) {
    return !buffer->variable && !buffer->is_feed && buffer->outer < 0 && !buffer->choice &&
           buffer->bytes && buffer->first_step >= 0;
}

/* The input, if any, whose memory the result of a step can take over, still warm in the cache. */
static Buffer *find_spent_input(const Plan *plan, int64_t now, int64_t result) {
    const Step *step = &plan->steps.items[now];
    if (step->call.output_count != 1 || step->locations[step->call.input_count].buffer != result)
        return NULL;
    for (int32_t i = 0; i < step->call.input_count; i++) {
        int64_t index = step->locations[i].buffer;
        Buffer *input = index >= 0 && index != result ? &plan->buffers.items[index] : NULL;
        if (input && is_in_arena(input) && input->last_step == now &&
            input->bytes == plan->buffers.items[result].bytes &&
            step_may_overwrite(plan, step, index))
            return input;
    }
    return NULL;
}

static bool play(Plan *plan, Arena *arena, Calendar births, Calendar deaths) {
    Buffer *buffers = plan->buffers.items;
    for (int64_t i = plan->buffers.count - 1; i >= 0; i--) {
        if (!is_in_arena(&buffers[i]))
            continue;
        enter(births, buffers[i].first_step, i);
        enter(deaths, buffers[i].last_step, i);
    }
    for (int64_t now = 0; now < plan->steps.count; now++) {
        const Buffer *inherited = NULL;
        for (int64_t born = births.first[now]; born; born = births.next[born - 1]) {
            const Buffer *spent = find_spent_input(plan, now, born - 1);
            buffers[born - 1].offset =
                spent ? spent->offset : take(arena, aligned(buffers[born - 1].bytes));
            inherited = spent ? spent : inherited;
        }
        for (int64_t dead = deaths.first[now]; dead; dead = deaths.next[dead - 1]) {
            const Buffer *freed = &buffers[dead - 1];
            if (freed != inherited &&
                !give_back(arena, (Gap){freed->offset, freed->offset + aligned(freed->bytes)}))
                return false;
        }
    }
    return true;
}

ThStatus plan_assign_memory(Plan *plan, ThError *error) {
    Arena arena = {.peak = aligned(plan->feed_bytes)};
    int64_t steps = plan->steps.count, half = steps + plan->buffers.count;
    int64_t *links = NEW(int64_t, 2 * half);
    bool has_memory = links && LIST_PUSH(arena.gaps, (Gap){arena.peak, INT64_MAX}) &&
                      play(plan, &arena, (Calendar){links, links + steps},
                           (Calendar){links + half, links + half + steps});
    plan->arena_bytes = arena.peak;
    memory_free(links);
    LIST_FREE(arena.gaps);
    return has_memory ? TH_OK : th_out_of_memory(error);
}
