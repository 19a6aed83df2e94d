/* Sums, maxima and their positions. The input is seen as [outer, length, inner]. */
#include <trainhost/scalar.h>

#include "cpu.h"
#include "views.h"

enum {
    TASK_OUTPUTS = 512,
    REDUCED_PER_TASK = 4 * TASK_ELEMENTS,
    ENOUGH_TASKS = 64, /* with fewer, the reduced axis is cut into pieces too */
};

typedef struct Reduction {
    const MatrixKernels *kernels;
    const ThView *x, *out;
    ThOpCode op;
    int64_t length, stride;
    /* The outputs as rows. With nothing inside the reduced axes, the outer ones are columns. */
    int64_t rows, row_stride, columns, column_stride;
    int64_t task_columns, column_tasks, pieces;
    double *partials; /* [pieces, rows, columns], if there are several pieces */
} Reduction;

static Reduction describe(const Cpu *cpu, const ThCall *call) {
    const ThView *x = call->inputs;
    bool whole = call->op == TH_OP_SUM_SQUARES;
    int64_t rank = x->shape.rank, from = whole ? 0 : call->attributes.axis;
    int64_t to = whole ? rank : from + call->attributes.count;
    Reduction r = {cpu->kernels.matrices, x, call->outputs, call->op, .partials = call->workspace};
    r.length = th_shape_span(&x->shape, from, to);
    r.stride = th_view_run_stride(x, from, to);
    r.rows = th_shape_span(&x->shape, 0, from);
    r.row_stride = th_view_run_stride(x, 0, from);
    r.columns = th_shape_span(&x->shape, to, rank);
    r.column_stride = th_view_run_stride(x, to, rank);
    if (r.columns == 1) {
        r.columns = r.rows;
        r.column_stride = r.row_stride;
        r.rows = 1;
    }
    return r;
}

/* Whether each output is best found by itself, rather than many side by side. */
static bool runs_along_rows(const Reduction *r) {
    return r->columns == 1 || (r->stride == 1 && r->column_stride != 1);
}

static void size_tasks(Reduction *r) {
    int64_t length = th_max_int(r->length, 1);
    int64_t wanted = runs_along_rows(r) ? th_ceil_div(REDUCED_PER_TASK, length) : TASK_OUTPUTS;
    r->task_columns = th_min_int(th_min_int(wanted, TASK_OUTPUTS), r->columns);
    r->column_tasks = th_ceil_div(r->columns, r->task_columns);
    r->pieces = th_min_int(th_ceil_div(length * r->task_columns, REDUCED_PER_TASK),
                           th_ceil_div(ENOUGH_TASKS, th_max_int(r->rows * r->column_tasks, 1)));
    if (r->op == TH_OP_ARGMAX)
        r->pieces = 1;
}

static double combine(ThOpCode op, double a, double b) {
    return op == TH_OP_MAX ? th_scalar_op(TH_OP_MAXIMUM, a, b, 0) : a + b;
}

static double reduce_any_type(const Reduction *r, int64_t offset, int64_t length) {
    double result = r->op == TH_OP_MAX || r->op == TH_OP_ARGMAX ? -INFINITY : 0;
    int64_t position = 0;
    for (int64_t i = 0; i < length; i++) {
        double value = th_load(r->x->data, r->x->dtype, offset + i * r->stride);
        if (r->op != TH_OP_ARGMAX) {
            result = combine(r->op, result, value);
        } else if (th_scalar_precedes(result, value)) {
            result = value;
            position = i;
        }
    }
    return r->op == TH_OP_ARGMAX ? (double)position : result;
}

static void reduce_columns(const Reduction *r, double *results, int64_t offset, int64_t length,
                           int64_t columns) {
    if (r->x->dtype != TH_F32 || length == 0 || r->op == TH_OP_ARGMAX) {
        for (int64_t i = 0; i < columns; i++)
            results[i] = reduce_any_type(r, offset + i * r->column_stride, length);
        return;
    }
    Fold fold = r->op == TH_OP_SUM ? FOLD_SUM : r->op == TH_OP_MAX ? FOLD_MAX : FOLD_SQUARES;
    Matrix x = {view_at(r->x, offset), r->stride, r->column_stride};
    if (runs_along_rows(r))
        r->kernels->fold_rows(fold, results, matrix_transposed(x), columns, length);
    else
        r->kernels->fold_columns(fold, results, x, length, columns);
}

static void reduce_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    const Reduction *r = job;
    int64_t column = task % r->column_tasks * r->task_columns, strip = task / r->column_tasks;
    int64_t piece = strip % r->pieces, row = strip / r->pieces;
    int64_t start = r->length * piece / r->pieces, end = r->length * (piece + 1) / r->pieces;
    int64_t columns = th_min_int(r->task_columns, r->columns - column);
    int64_t offset = row * r->row_stride + start * r->stride + column * r->column_stride;
    int64_t first = row * r->columns + column;
    double own[TASK_OUTPUTS];
    double *results = r->pieces > 1 ? r->partials + piece * r->rows * r->columns + first : own;
    reduce_columns(r, results, offset, end - start, columns);
    for (int64_t i = 0; r->pieces == 1 && i < columns; i++)
        th_store(r->out->data, r->out->dtype, first + i, results[i]);
}

static void join_pieces(const Reduction *r) {
    int64_t outputs = r->rows * r->columns;
    for (int64_t piece = 1; piece < r->pieces; piece++)
        for (int64_t i = 0; i < outputs; i++)
            r->partials[i] = combine(r->op, r->partials[i], r->partials[piece * outputs + i]);
    for (int64_t i = 0; i < outputs; i++)
        th_store(r->out->data, r->out->dtype, i, r->partials[i]);
}

static void prepare_reduce(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    Reduction r = describe(cpu, call);
    bool walkable = r.stride >= 0 && r.row_stride >= 0 && r.column_stride >= 0;
    require_dense_unless(walkable || r.length == 0, 0, prepared);
    size_tasks(&r);
    if (r.pieces > 1)
        prepared->workspace_bytes = r.pieces * r.rows * r.columns * (int64_t)sizeof(double);
}

static ThStatus launch_reduce(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    Reduction r = describe(cpu, call);
    size_tasks(&r);
    Pool *pool = view_count(r.x) > TASK_ELEMENTS ? cpu->pool : NULL;
    pool_run(pool, r.rows * r.pieces * r.column_tasks, reduce_task, &r);
    if (r.pieces > 1)
        join_pieces(&r);
    return TH_OK;
}

const Op reduce_op = {launch_reduce, prepare_reduce};
