/* Norms and gates: groups of rows, with a row of each table for each group. A row is read several
 * times, but from memory only once. The tables' gradients are sums down columns. */
#include "rows.cuh"

/* A gate stands in for the scale, and a residual for the shift. */
enum { X, SCALE, SHIFT, SEGMENTS, DY };

struct Grouped {
    Tensor out; /* y, or dx */
    Rows x, scale, shift, dy;
    Segments groups;
    int64_t width;
    int lanes;
    float epsilon;
    bool is_rms;
    float2 *statistics; /* of each row, if the scale has a gradient */
    Columns columns;
    Tensor scale_parts, shift_parts;
};

DEVICE Pack load_row(const Rows &rows, int64_t row, int64_t column, int count) {
    return load_pack(rows.tensor, row_start(rows, row) + column, count);
}

/* ---- Norms ---- */

/* The mean, and the inverse of the deviation from it. */
DEVICE float2 find_statistics(const Grouped &job, const Team &team, int64_t start) {
    float mean = 0, squares = 0;
    if (!job.is_rms) {
        EACH_PACK (team) {
            Pack x = load_pack(job.x.tensor, start + column, count);
            EACH (i)
                mean += x.at[i];
        }
        mean = fold_team(mean, team.lanes, Add()) / (float)job.width;
    }
    EACH_PACK (team) {
        Pack x = load_pack(job.x.tensor, start + column, count);
        EACH (i)
            squares += i < count ? (x.at[i] - mean) * (x.at[i] - mean) : 0;
    }
    return {mean,
            1 / sqrtf(fold_team(squares, team.lanes, Add()) / (float)job.width + job.epsilon)};
}

DEVICE Pack normalised(Pack x, float2 statistics) {
    EACH (i)
        x.at[i] = (x.at[i] - statistics.x) * statistics.y;
    return x;
}

DEVICE Pack scaled(Pack x, const Grouped &job, int64_t group, int64_t column, int count) {
    if (job.scale.tensor.dtype) {
        Pack scale = load_row(job.scale, group, column, count);
        EACH (i)
            x.at[i] *= scale.at[i];
    }
    return x;
}

DEVICE Pack shifted(Pack x, const Grouped &job, int64_t row, int64_t column, int count) {
    if (job.shift.tensor.dtype) {
        Pack shift = load_row(job.shift, row, column, count);
        EACH (i)
            x.at[i] += shift.at[i];
    }
    return x;
}

KERNEL normalise(IN_PLACE Grouped job) {
    check_segments(job.groups);
    Team team = join_team(job.groups.rows, job.width, job.lanes);
    int64_t start = row_start(job.x, team.row), group = segment_of(job.groups, team.row);
    float2 statistics = find_statistics(job, team, start);
    EACH_PACK (team) {
        Pack y = normalised(load_pack(job.x.tensor, start + column, count), statistics);
        y = shifted(scaled(y, job, group, column, count), job, group, column, count);
        store_pack(job.out, team.row * job.width + column, y, count);
    }
}

/* dx = (g - mean(g) - n * mean(g * n)) / deviation, for g = scale * dy and the normalised n. */
KERNEL normalise_backward(IN_PLACE Grouped job) {
    check_segments(job.groups);
    Team team = join_team(job.groups.rows, job.width, job.lanes);
    int64_t start = row_start(job.x, team.row), dy_start = row_start(job.dy, team.row);
    int64_t group = segment_of(job.groups, team.row);
    float2 statistics = find_statistics(job, team, start), sums = {0, 0};
    if (job.statistics && team.width && team.lane == 0)
        job.statistics[team.row] = statistics;
    EACH_PACK (team) {
        Pack n = normalised(load_pack(job.x.tensor, start + column, count), statistics);
        Pack g =
            scaled(load_pack(job.dy.tensor, dy_start + column, count), job, group, column, count);
        EACH (i)
            sums = {sums.x + g.at[i], sums.y + g.at[i] * n.at[i]};
    }
    sums = fold_team(sums, team.lanes, [](float2 a, float2 b) {
        return float2{a.x + b.x, a.y + b.y};
    });
    float offset = job.is_rms ? 0 : sums.x / (float)job.width, slope = sums.y / (float)job.width;
    EACH_PACK (team) {
        Pack n = normalised(load_pack(job.x.tensor, start + column, count), statistics);
        Pack g =
            scaled(load_pack(job.dy.tensor, dy_start + column, count), job, group, column, count);
        EACH (i)
            g.at[i] = (g.at[i] - offset - n.at[i] * slope) * statistics.y;
        store_pack(job.out, team.row * job.width + column, g, count);
    }
}

/* ---- Gates ---- */

KERNEL gate(IN_PLACE Grouped job) {
    check_segments(job.groups);
    int64_t packs = packs_in(job.width), row = thread_number() / packs;
    if (row >= job.groups.rows)
        return;
    int64_t column = (thread_number() - row * packs) * PACK;
    int count = pack_size(column, job.width);
    Pack y = scaled(load_row(job.x, row, column, count), job, segment_of(job.groups, row), column,
                    count);
    store_pack(job.out, row * job.width + column, shifted(y, job, row, column, count), count);
}

/* ---- The tables' gradients; for a gate, dx on the way ---- */

DEVICE void store_parts(Tensor parts, Pack &sums, const Column &column, int across) {
    if (!parts.dtype)
        return;
    fold_down(sums.at, across, Add());
    if (column.has_result)
        store_pack(parts, column.result, sums, column.count);
}

template <bool IS_GATE> KERNEL sum_tables(IN_PLACE Grouped job) {
    Column column = join_columns(job.columns);
    Pack of_scale = {}, of_shift = {};
    int64_t first = 0, end = 0;
    if (column.count && job.groups.count) {
        first = segment_start(job.groups, column.outer);
        end = segment_start(job.groups, column.outer + 1);
    }
    for (int64_t row = first + column.row; row < end; row += column.step) {
        Pack dy = load_row(job.dy, row, column.first, column.count);
        if (job.scale_parts.dtype) {
            Pack x = load_row(job.x, row, column.first, column.count);
            x = IS_GATE ? x : normalised(x, job.statistics[row]);
            EACH (i)
                of_scale.at[i] += dy.at[i] * x.at[i];
        }
        if constexpr (IS_GATE)
            store_pack(job.out, row * job.width + column.first,
                       scaled(dy, job, column.outer, column.first, column.count), column.count);
        else
            EACH (i)
                of_shift.at[i] += dy.at[i];
    }
    store_parts(job.scale_parts, of_scale, column, job.columns.across);
    store_parts(job.shift_parts, of_shift, column, job.columns.across);
    if (IS_GATE)
        check_segments(job.groups);
}

/* ---- Planning ---- */

static bool is_norm(const ThCall *call) {
    return call->op == TH_OP_NORM || call->op == TH_OP_NORM_GRAD;
}

static bool has_gradient(const ThCall *call, int table) {
    return table < call->output_count && call->outputs[table].dtype;
}

static Grouped describe(const Gpu *gpu, const ThCall *call) {
    const ThView *in = call->inputs, *table = &in[in[SCALE].dtype ? SCALE : SHIFT];
    int64_t rows = view_rows(&in[X]), width = view_width(&in[X]);
    int64_t groups = table->dtype ? view_rows(table) : 1;
    Grouped job = {tensor_of(call->outputs),
                   rows_of(&in[X]),
                   rows_of(&in[SCALE]),
                   rows_of(&in[SHIFT]),
                   call->input_count > DY ? rows_of(&in[DY]) : Rows{},
                   segments_of(gpu, &in[SEGMENTS], rows, groups),
                   width,
                   lanes_for(width),
                   (float)call->attributes.value,
                   (call->attributes.flags & TH_NORM_RMS) != 0};
    job.columns = plan_columns(groups, th_ceil_div(rows, groups), width, true);
    return job;
}

/* The workspace holds the parts of each table's gradient, and then the statistics. */
static int64_t parts_bytes(const Columns &columns) {
    int64_t count = columns.splits > 1 ? columns.outer * columns.splits * columns.width : 0;
    return packs_in(count) * (int64_t)sizeof(Pack);
}

static ThStatus prepare_grouped(Gpu *gpu, const ThCall *call, ThPrepared *prepared,
                                ThError *error) {
    Grouped job = describe(gpu, call);
    if (has_gradient(call, SCALE) || has_gradient(call, SHIFT))
        prepared->workspace_bytes = 2 * parts_bytes(job.columns) +
                                    (is_norm(call) ? job.groups.rows * (int64_t)sizeof(float2) : 0);
    return prepare_rows(gpu, call, prepared, error);
}

/* The gradient itself, if it is made in one part. */
static ThView parts_of(const ThCall *call, const Columns &columns, int table) {
    if (!has_gradient(call, table) || columns.splits == 1)
        return has_gradient(call, table) ? call->outputs[table] : ThView{};
    return dense_view((char *)call->workspace + (table - SCALE) * parts_bytes(columns), TH_F32,
                      {3, {columns.outer, columns.splits, columns.width}});
}

static void start_backward(Gpu *gpu, const ThCall *call, Grouped job) {
    ThView parts[] = {{}, parts_of(call, job.columns, SCALE), parts_of(call, job.columns, SHIFT)};
    job.scale_parts = tensor_of(&parts[SCALE]);
    job.shift_parts = tensor_of(&parts[SHIFT]);
    if (is_norm(call)) {
        if (parts[SCALE].dtype)
            job.statistics = (float2 *)((char *)call->workspace + 2 * parts_bytes(job.columns));
        LAUNCH(gpu, normalise_backward, blocks_for(job.groups.rows * job.lanes), job);
        if (parts[SCALE].dtype || parts[SHIFT].dtype)
            LAUNCH(gpu, sum_tables<false>, column_blocks(job.columns), job);
    } else {
        LAUNCH(gpu, sum_tables<true>, column_blocks(job.columns), job);
    }
    for (int table = SCALE; table <= SHIFT; table++)
        if (parts[table].dtype && job.columns.splits > 1)
            sum_start(gpu, &call->outputs[table], &parts[table], 1, 1, nullptr);
}

static ThStatus launch_grouped(Gpu *gpu, const ThCall *call, ThError *) {
    Grouped job = describe(gpu, call);
    if (call->op == TH_OP_NORM)
        LAUNCH(gpu, normalise, blocks_for(job.groups.rows * job.lanes), job);
    else if (call->op == TH_OP_GATED)
        LAUNCH(gpu, gate, blocks_for(job.groups.rows * packs_in(job.width)), job);
    else
        start_backward(gpu, call, job);
    return TH_OK;
}

const Op grouped_op = {launch_grouped, prepare_grouped};
