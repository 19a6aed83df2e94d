/* Sums over the paths of a trellis: a task for each sequence. */
#include <trainhost/trellis.h>

#include "cpu.h"
#include "views.h"

static void trellis_task(const void *job, int64_t sequence, int64_t thread) {
    (void)thread;
    ThTrellis x = th_trellis_at(th_trellis_first(job), sequence);
    int64_t length = th_trellis_length(&x);
    for (int64_t state = 0; state < x.states; state++)
        th_trellis_begin(&x, state);
    for (int64_t step = length - 1; step >= 0; step--)
        for (int64_t state = 0; state < x.states; state++)
            th_trellis_split(&x, step, state);
    *x.total = (float)th_trellis_row(&x, 0)[0];
    for (int64_t step = 0; step < length; step++)
        for (int64_t state = 0; state < x.states; state++)
            th_trellis_visit(&x, step, state);
}

static void prepare_trellis(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    (void)cpu;
    for (int i = 0; i < call->input_count; i++)
        require_dense_unless(th_view_is_dense(&call->inputs[i]), i, prepared);
    prepared->workspace_bytes = th_trellis_workspace_bytes(call);
}

static ThStatus launch_trellis(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    pool_run(cpu->pool, view_count(call->outputs), trellis_task, call);
    return TH_OK;
}

const Op trellis_op = {launch_trellis, prepare_trellis};
