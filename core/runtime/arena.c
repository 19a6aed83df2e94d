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

/* The step's operand `index`, then its workspace; NULL if that takes no space in the arena. */
static Buffer *arena_buffer(const Plan *plan, const Step *step, int64_t index) {
    bool is_workspace = index == step->call.input_count + step->call.output_count;
    int64_t number = is_workspace ? step->workspace.buffer : step->locations[index].buffer;
    Buffer *buffer = number >= 0 ? &plan->buffers.items[number] : NULL;
    return buffer && !buffer->variable && !buffer->is_feed && buffer->bytes ? buffer : NULL;
}

ThStatus plan_assign_memory(Plan *plan, ThError *error) {
    Arena arena = {.peak = aligned(plan->feed_bytes)};
    bool *is_held = NEW(bool, plan->buffers.count);
    bool has_memory = is_held && LIST_PUSH(arena.gaps, (Gap){arena.peak, INT64_MAX});
    for (int64_t now = 0; has_memory && now < plan->steps.count; now++) {
        const Step *step = &plan->steps.items[now];
        int64_t last = step->call.input_count + step->call.output_count;
        for (int64_t i = step->call.input_count; i <= last; i++) {
            Buffer *born = arena_buffer(plan, step, i);
            if (born) {
                born->offset = take(&arena, aligned(born->bytes));
                is_held[born - plan->buffers.items] = true;
            }
        }
        for (int64_t i = 0; has_memory && i <= last; i++) {
            Buffer *used = arena_buffer(plan, step, i);
            if (used && used->last_step == now && is_held[used - plan->buffers.items]) {
                is_held[used - plan->buffers.items] = false;
                has_memory =
                    give_back(&arena, (Gap){used->offset, used->offset + aligned(used->bytes)});
            }
        }
    }
    plan->arena_bytes = arena.peak;
    memory_free(is_held);
    LIST_FREE(arena.gaps);
    return has_memory ? TH_OK : th_out_of_memory(error);
}
