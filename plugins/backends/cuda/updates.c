/* Collects consecutive launches of the gradient's norm, of AdamW or of an average into one. A call
 * that depends on an earlier one, or reuses its memory, starts a new collection. */
#include "updates.h"

#include "views.h"

enum { MOST_UPDATES = 2048, BLOCK_ELEMENTS = 8192, MOST_BLOCKS_EACH = 4096, MOST_BLOCKS = 1 << 17 };

/* Disjoint, in ascending order. */
typedef struct Ranges {
    int64_t count;
    Range items[MOST_UPDATES * MOST_UPDATE_INPUTS];
} Ranges;

typedef struct Updates {
    ThOpCode op;
    Update waiting[MOST_UPDATES];
    UpdateTable table; /* its counts are those of `waiting` */
    Ranges read, written;
} Updates;

ThStatus updates_start(Gpu *gpu, ThError *error) {
    Updates *updates = gpu->updates = calloc(1, sizeof *updates);
    if (!updates)
        return th_out_of_memory(error);
    TH_TRY(memory_allocate(sizeof updates->waiting, (void **)&updates->table.updates, error));
    return memory_allocate(MOST_BLOCKS * sizeof(double), (void **)&updates->table.block_sums,
                           error);
}

void updates_stop(Gpu *gpu) {
    if (!gpu->updates)
        return;
    (void)cudaFree((void *)gpu->updates->table.updates);
    (void)cudaFree(gpu->updates->table.block_sums);
    free(gpu->updates);
}

/* ---- Dependencies ---- */

static int64_t first_ending_after(const Ranges *ranges, uintptr_t address) {
    int64_t low = 0, high = ranges->count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (ranges->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool touches(const Ranges *ranges, const ThView *views, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        Range range = view_range(&views[i]);
        int64_t at = first_ending_after(ranges, range.start);
        if (at < ranges->count && ranges_overlap(ranges->items[at], range))
            return true;
    }
    return false;
}

static void include(Ranges *ranges, const ThView *view) {
    Range range = view_range(view), *items = ranges->items;
    int64_t first = first_ending_after(ranges, range.start), end = first;
    for (; end < ranges->count && ranges_overlap(items[end], range); end++) {
        range.start = items[end].start < range.start ? items[end].start : range.start;
        range.end = items[end].end > range.end ? items[end].end : range.end;
    }
    memmove(&items[first + 1], &items[end], (size_t)(ranges->count - end) * sizeof *items);
    items[first] = range;
    ranges->count += 1 - (end - first);
}

static bool must_wait(const Updates *updates, const ThCall *call) {
    return touches(&updates->written, call->inputs, call->input_count) ||
           touches(&updates->written, call->outputs, call->output_count) ||
           touches(&updates->read, call->outputs, call->output_count);
}

/* ---- The ops ---- */

static ThStatus flush(Gpu *gpu, ThError *error) {
    Updates *updates = gpu->updates;
    UpdateTable table = updates->table;
    updates->table.count = updates->table.blocks = 0;
    updates->read.count = updates->written.count = 0;
    TH_TRY(memory_upload(gpu, (void *)table.updates, updates->waiting,
                         table.count * (int64_t)sizeof(Update), error));
    update_kernels_start(gpu, updates->op, table);
    return TH_OK;
}

static ThStatus collect(Gpu *gpu, const ThCall *call, ThError *error) {
    Updates *updates = gpu->updates;
    UpdateTable *table = &updates->table;
    int64_t count = view_count(call->inputs);
    int32_t blocks =
        (int32_t)th_min_int(th_ceil_div(th_max_int(count, 1), BLOCK_ELEMENTS), MOST_BLOCKS_EACH);
    bool is_full = table->count == MOST_UPDATES ||
                   (call->op == TH_OP_SUM_SQUARES && table->blocks + blocks > MOST_BLOCKS);
    if (is_full || must_wait(updates, call))
        TH_TRY(flush(gpu, error));
    Update *update = &updates->waiting[table->count++];
    *update = (Update){.count = count, .first_block = table->blocks, .blocks = blocks};
    for (int32_t i = 0; i < call->input_count; i++) {
        update->inputs[i] = call->inputs[i].data;
        update->input_types[i] = (int8_t)call->inputs[i].dtype;
        include(&updates->read, &call->inputs[i]);
    }
    for (int32_t i = 0; i < call->output_count; i++) {
        update->outputs[i] = call->outputs[i].data;
        include(&updates->written, &call->outputs[i]);
    }
    table->blocks += blocks;
    updates->op = call->op;
    return gpu->multi_tensor ? TH_OK : flush(gpu, error);
}

static ThStatus prepare(Gpu *gpu, const ThCall *call, ThPrepared *prepared, ThError *error) {
    (void)gpu, (void)error;
    for (int i = 0; i < call->input_count; i++)
        require_dense_unless(th_view_is_dense(&call->inputs[i]), i, prepared);
    return TH_OK;
}

/* A running mean is kept in float64. */
static bool accepts_any(const Gpu *gpu, const ThCall *call) {
    (void)gpu, (void)call;
    return true;
}

const Op sum_squares_op = {collect, prepare, .flush = flush};
const Op adamw_op = {collect, prepare, .flush = flush};
const Op lerp_op = {collect, prepare, accepts_any, flush};
