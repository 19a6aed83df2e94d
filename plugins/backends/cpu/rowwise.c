/* The fused ops on rows of the last axis: softmax, norms, gates and rotary embeddings. */
#include "cpu.h"
#include "views.h"

/* ---- Rows of a strided tensor ---- */

/* A cursor at row 0; its `run` is 0 if the rows are not evenly spaced in evenly spaced runs. */
static RowCursor find_rows(const ThView *view) {
    int64_t last = th_max_int(view->shape.rank - 1, 0);
    if (!view->dtype || view_count(view) == 0)
        return (RowCursor){.run = 1, .left = 1};
    for (int64_t split = 0; split <= last && view_has_dense_rows(view); split++) {
        int64_t outer = th_view_run_stride(view, 0, split);
        int64_t inner = th_view_run_stride(view, split, last);
        int64_t run = th_shape_span(&view->shape, split, last);
        if (outer >= 0 && inner >= 0)
            return (RowCursor){view->data, 0, inner, run, run, outer - run * inner};
    }
    return (RowCursor){0};
}

static RowCursor seek_row(RowCursor start, int64_t row) {
    start.offset = row * start.stride + row / start.run * start.gap;
    start.left = start.run - row % start.run;
    return start;
}

static void prepare_rows(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    (void)cpu;
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i].dtype == TH_F32)
            require_dense_unless(find_rows(&call->inputs[i]).run > 0, i, prepared);
}

static int64_t row_count(const ThView *view) {
    return th_shape_span(&view->shape, 0, view->shape.rank - 1);
}

static int64_t rows_per_task(int64_t width) {
    return th_ceil_div(TASK_ELEMENTS, width);
}

/* ---- Softmax ---- */

typedef struct RowJob {
    const RowKernels *kernels;
    const ThCall *call;
    RowCursor x;
} RowJob;

static void softmax_task(const void *argument, int64_t task, int64_t thread) {
    (void)thread;
    const RowJob *job = argument;
    const ThView *out = job->call->outputs;
    int64_t width = view_width(out), first = task * rows_per_task(width);
    job->kernels->softmax(&(RowGroup){
        th_min_int(rows_per_task(width), row_count(out) - first), width, seek_row(job->x, first),
        .out = view_at(out, first * width), .flags = job->call->attributes.flags});
}

static ThStatus launch_softmax(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    const ThView *x = call->inputs;
    RowJob job = {cpu->kernels.rows, call, find_rows(x)};
    pool_run(cpu->pool, th_ceil_div(row_count(x), rows_per_task(view_width(x))), softmax_task,
             &job);
    return TH_OK;
}

const Op softmax_op = {launch_softmax, prepare_rows};

/* ---- Rotary embedding ---- */

static Matrix table_matrix(const ThView *table) {
    return (Matrix){table->data, row_count(table) > 1 ? table->strides[0] : 0, 1};
}

static void rope_task(const void *argument, int64_t task, int64_t thread) {
    (void)thread;
    const RowJob *job = argument;
    const ThView *inputs = job->call->inputs, *out = job->call->outputs;
    const int64_t *dims = out->shape.dims + out->shape.rank - 3;
    int64_t tokens = dims[0], heads = dims[1], width = dims[2], step = rows_per_task(heads * width);
    int64_t end = th_min_int((task + 1) * step, row_count(out) / heads);
    for (int64_t first = task * step, count; first < end; first += count) {
        int64_t token = first % tokens;
        count = th_min_int(end - first, tokens - token);
        job->kernels->rope(&(Rotation){count, heads, width, seek_row(job->x, first * heads),
                                       matrix_from(table_matrix(&inputs[1]), token, 0),
                                       matrix_from(table_matrix(&inputs[2]), token, 0),
                                       view_at(out, first * heads * width),
                                       job->call->attributes.flags & TH_ROPE_INVERSE});
    }
}

static ThStatus launch_rope(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    const ThView *x = call->inputs;
    int64_t token_width = th_shape_span(&x->shape, x->shape.rank - 2, x->shape.rank);
    RowJob job = {cpu->kernels.rows, call, find_rows(x)};
    int64_t tasks = th_ceil_div(view_count(x) / token_width, rows_per_task(token_width));
    pool_run(cpu->pool, tasks, rope_task, &job);
    return TH_OK;
}

const Op rope_op = {launch_rope, prepare_rows};

/* ---- Norms and gates: groups of rows, with a row of each table for each group ----
 *
 * A task is a fixed number of rows, whatever groups they fall in. For a table's gradient it leaves
 * one partial sum for each group that it meets, in row task + group of `partials`. Those rows are
 * distinct, and the ones of a group are neighbours. */

enum { TABLES = 2, SEGMENTS = 3, DY = 4, FEWEST_ROWS = 32, MOST_ROWS = 256, SUM_COLUMNS = 512 };

typedef struct Grouped {
    const Kernels *kernels;
    RowKernel *kernel;
    const ThCall *call;
    int64_t rows, width, groups, task_rows, tasks;
    RowCursor x, other;
    const ThView *tables[TABLES], *grads[TABLES]; /* NULL where absent */
} Grouped;

static const ThView *if_present(const ThView *views, int64_t count, int64_t i) {
    return i < count && views[i].dtype ? &views[i] : NULL;
}

static Grouped describe(const Cpu *cpu, const ThCall *call) {
    const RowKernels *kernels = cpu->kernels.rows;
    const ThView *inputs = call->inputs;
    bool is_norm = call->op == TH_OP_NORM || call->op == TH_OP_NORM_GRAD;
    bool backward = call->op == TH_OP_NORM_GRAD || call->op == TH_OP_GATED_GRAD;
    Grouped g = {&cpu->kernels, NULL, call, row_count(inputs), view_width(inputs), .groups = 1};
    g.kernel = is_norm ? (backward ? kernels->norm_grad : kernels->norm)
                       : (backward ? kernels->gated_grad : kernels->gated);
    g.x = find_rows(inputs);
    g.other = find_rows(&inputs[backward ? DY : is_norm ? 0 : 2]);
    for (int t = 0; t < TABLES; t++) {
        g.tables[t] = if_present(inputs + 1, is_norm ? 2 : 1, t);
        g.grads[t] = if_present(call->outputs, call->output_count, 1 + t);
        if (g.tables[t])
            g.groups = th_max_int(g.groups, row_count(g.tables[t]));
    }
    if (inputs[SEGMENTS].dtype)
        g.groups = inputs[SEGMENTS].shape.dims[0] - 1;
    g.task_rows = rows_per_task(g.width);
    if (backward)
        g.task_rows = th_min_int(th_max_int(g.task_rows, FEWEST_ROWS), MOST_ROWS);
    g.tasks = th_max_int(th_ceil_div(g.rows, g.task_rows), 1);
    return g;
}

static int64_t group_start(const Grouped *g, int64_t group) {
    const ThView *segments = &g->call->inputs[SEGMENTS];
    return segments->dtype ? segment_start(segments, group) : g->rows / g->groups * group;
}

/* The last group that starts no later than the task; every group belongs to some task. */
static int64_t first_group(const Grouped *g, int64_t task) {
    int64_t low = 0, high = task ? g->groups - 1 : 0;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (group_start(g, middle) <= task * g->task_rows)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static int64_t partial_count(const Grouped *g) {
    return g->tasks + g->groups - 1;
}

static Matrix partials_of(const Grouped *g, int64_t table) {
    return (Matrix){(float *)g->call->workspace + table * partial_count(g) * g->width, g->width, 1};
}

static void run_group(const Grouped *g, int64_t task, int64_t group) {
    int64_t first = th_max_int(task * g->task_rows, group_start(g, group));
    int64_t end = th_min_int((task + 1) * g->task_rows, group_start(g, group + 1));
    RowGroup rows = {end - first,
                     g->width,
                     seek_row(g->x, first),
                     seek_row(g->other, first),
                     .epsilon = (float)g->call->attributes.value,
                     .flags = g->call->attributes.flags};
    for (int t = 0; t < TABLES; t++) {
        if (g->tables[t])
            rows.tables[t] = matrix_from(table_matrix(g->tables[t]), group, 0).data;
        if (g->grads[t]) {
            rows.table_grads[t] = matrix_from(partials_of(g, t), task + group, 0).data;
            memset(rows.table_grads[t], 0, (size_t)g->width * sizeof(float));
        }
    }
    if (first < end) {
        rows.out = view_at(g->call->outputs, first * g->width);
        g->kernel(&rows);
    }
}

static void grouped_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    for (int64_t group = first_group(job, task), last = first_group(job, task + 1); group <= last;
         group++)
        run_group(job, task, group);
}

static void sum_partials(const Grouped *g, float *out, Matrix partials, int64_t count) {
    for (int64_t column = 0; column < g->width; column += SUM_COLUMNS) {
        double sums[SUM_COLUMNS];
        int64_t columns = th_min_int(SUM_COLUMNS, g->width - column);
        g->kernels->matrices->fold_columns(FOLD_SUM, sums, matrix_from(partials, 0, column), count,
                                           columns);
        for (int64_t i = 0; i < columns; i++)
            out[column + i] = (float)sums[i];
    }
}

static void finish_table_grad(const Grouped *g, int table) {
    const ThView *grad = g->grads[table];
    Matrix partials = partials_of(g, table);
    if (row_count(grad) == 1) {
        sum_partials(g, grad->data, partials, partial_count(g));
        return;
    }
    for (int64_t group = 0; group < g->groups; group++) {
        int64_t start = group_start(g, group), end = group_start(g, group + 1);
        int64_t task = start / g->task_rows;
        int64_t count = start < end ? th_ceil_div(end, g->task_rows) - task : 0;
        sum_partials(g, view_at(grad, group * g->width), matrix_from(partials, task + group, 0),
                     count);
    }
}

static void prepare_grouped(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    Grouped g = describe(cpu, call);
    prepare_rows(cpu, call, prepared);
    if (g.grads[0] || g.grads[1])
        prepared->workspace_bytes = TABLES * partial_count(&g) * g.width * (int64_t)sizeof(float);
}

static ThStatus launch_grouped(const Cpu *cpu, const ThCall *call, ThError *error) {
    Grouped g = describe(cpu, call);
    TH_TRY(check_segments(&call->inputs[SEGMENTS], g.rows, error));
    pool_run(cpu->pool, g.tasks, grouped_task, &g);
    for (int t = 0; t < TABLES; t++)
        if (g.grads[t])
            finish_table_grad(&g, t);
    return TH_OK;
}

const Op grouped_op = {launch_grouped, prepare_grouped};
