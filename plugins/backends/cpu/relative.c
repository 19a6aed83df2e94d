/* Relative scores and their gradient. A task is a few whole matrices. */
#include "cpu.h"
#include "views.h"

enum { SCORES, QUERIES, TABLE };

typedef struct Relative {
    const RelativeKernels *kernels;
    const ThCall *call;
    int64_t matrices, per_task;
} Relative;

static Matrix matrix_at(const ThView *view, int64_t index) {
    int64_t axes = view->shape.rank - 2;
    return (Matrix){view_at(view, th_view_offset(view, 0, axes, index)), view->strides[axes],
                    view->strides[axes + 1]};
}

static void relative_task(const void *argument, int64_t task, int64_t thread) {
    (void)thread;
    const Relative *job = argument;
    const ThView *in = job->call->inputs, *out = job->call->outputs;
    int64_t end = th_min_int((task + 1) * job->per_task, job->matrices);
    for (int64_t i = task * job->per_task; i < end; i++) {
        Band band = {in->shape.dims[in->shape.rank - 2], view_width(&in[SCORES]),
                     view_width(&in[QUERIES]),           matrix_at(&in[SCORES], i),
                     matrix_at(&in[QUERIES], i),         matrix_at(&in[TABLE], i),
                     .out = matrix_at(out, i).data};
        if (job->call->op == TH_OP_RELATIVE_SCORES) {
            job->kernels->forward(&band);
        } else {
            band.table_grad = matrix_at(&out[1], i).data;
            job->kernels->backward(&band);
        }
    }
}

static ThStatus launch_relative(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    const ThShape *shape = &call->inputs[SCORES].shape;
    Relative job = {cpu->kernels.relative, call, th_shape_span(shape, 0, shape->rank - 2),
                    th_ceil_div(TASK_ELEMENTS, th_shape_span(shape, shape->rank - 2, shape->rank))};
    pool_run(cpu->pool, th_ceil_div(job.matrices, job.per_task), relative_task, &job);
    return TH_OK;
}

static void prepare_relative(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    (void)cpu;
    require_dense_unless(view_has_dense_rows(&call->inputs[SCORES]), SCORES, prepared);
    require_dense_unless(view_has_dense_rows(&call->inputs[TABLE]), TABLE, prepared);
}

const Op relative_op = {launch_relative, prepare_relative};
