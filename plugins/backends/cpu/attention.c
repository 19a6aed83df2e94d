/* Attention and its gradient, cut into the heads of each sequence. */
#include "cpu.h"
#include "views.h"

enum { Q, K, V, SEGMENTS, VISIBLE, BIAS, OUT, LOG_SUMS, DY };

typedef struct Attention {
    const AttentionKernels *kernels;
    const ThCall *call;
    int64_t heads;
    int64_t parts; /* the tasks that share a head's queries */
} Attention;

/* Where a sequence lies: in a row of the batch, or in a segment of its only row. */
typedef struct Place {
    int64_t batch, token, head;
} Place;

/* For a tensor [batch, tokens, heads, width]. */
static Matrix tokens_at(const ThView *view, Place at) {
    const int64_t *strides = view->strides;
    if (view_count(view) == 0)
        return (Matrix){view->data};
    int64_t offset = at.batch * strides[0] + at.token * strides[1] + at.head * strides[2];
    return (Matrix){view_at(view, offset), strides[1], 1};
}

static void add_masks(Head *head, const ThView *inputs, Place at) {
    const ThView *visible = &inputs[VISIBLE], *bias = &inputs[BIAS];
    if (visible->dtype && head->queries) {
        head->visible_stride = visible->strides[1];
        head->visible =
            view_at(visible, at.batch * visible->strides[0] + at.token * visible->strides[1]);
        head->first_key = at.token;
    }
    if (bias->dtype && view_count(bias)) {
        Matrix whole = {view_at(bias, at.batch * bias->strides[0] + at.head * bias->strides[1]),
                        bias->strides[2], bias->strides[3]};
        head->bias = matrix_from(whole, at.token, at.token);
    }
}

static void add_results(Head *head, const ThCall *call, Place at, bool backward) {
    const ThView *results = backward ? &call->inputs[OUT] : call->outputs, *sums = &results[1];
    head->out = tokens_at(&results[0], at);
    if (head->queries)
        head->log_sums =
            view_at(sums, at.batch * sums->strides[0] + at.head * sums->strides[1] + at.token);
    if (backward) {
        head->dy = tokens_at(&call->inputs[DY], at);
        head->dq = tokens_at(&call->outputs[Q], at);
        head->dk = tokens_at(&call->outputs[K], at);
        head->dv = tokens_at(&call->outputs[V], at);
    }
}

static Head find_head(const Attention *job, int64_t number, bool backward) {
    const ThView *inputs = job->call->inputs;
    int64_t sequence = number / job->heads;
    Place at = {sequence, 0, number % job->heads};
    Head head = {inputs[Q].shape.dims[1], inputs[K].shape.dims[1], view_width(&inputs[K]),
                 view_width(&inputs[V]), (float)job->call->attributes.value};
    if (inputs[SEGMENTS].dtype) {
        at.batch = 0;
        at.token = segment_start(&inputs[SEGMENTS], sequence);
        head.queries = head.keys = segment_start(&inputs[SEGMENTS], sequence + 1) - at.token;
    }
    head.q = tokens_at(&inputs[Q], at);
    head.k = tokens_at(&inputs[K], at);
    head.v = tokens_at(&inputs[V], at);
    add_masks(&head, inputs, at);
    add_results(&head, job->call, at, backward);
    return head;
}

static int64_t scratch_floats(const ThCall *call) {
    return attention_scratch_floats(view_width(&call->inputs[K]), view_width(&call->inputs[V]));
}

static float *scratch_of(const ThCall *call, int64_t thread) {
    return (float *)call->workspace + thread * scratch_floats(call);
}

static void forward_task(const void *argument, int64_t task, int64_t thread) {
    const Attention *job = argument;
    Head head = find_head(job, task / job->parts, false);
    for (int64_t tile = task % job->parts; tile * QUERY_TILE < head.queries; tile += job->parts)
        job->kernels->forward(&head, tile * QUERY_TILE, scratch_of(job->call, thread));
}

static void clear_rows(Matrix matrix, int64_t rows, int64_t width) {
    for (int64_t row = 0; width && row < rows; row++)
        memset(matrix_from(matrix, row, 0).data, 0, (size_t)width * sizeof(float));
}

/* All the queries of a head add to its dk and dv, so one thread takes them, in order. */
static void backward_task(const void *argument, int64_t task, int64_t thread) {
    const Attention *job = argument;
    Head head = find_head(job, task, true);
    clear_rows(head.dk, head.keys, head.key_width);
    clear_rows(head.dv, head.keys, head.value_width);
    for (int64_t first = 0; first < head.queries; first += QUERY_TILE)
        job->kernels->backward(&head, first, scratch_of(job->call, thread));
}

static void prepare_attention(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    for (int i = 0; i < call->input_count; i++)
        if (i <= V || i >= OUT)
            require_dense_unless(view_has_dense_rows(&call->inputs[i]), i, prepared);
    prepared->workspace_bytes = cpu->threads * scratch_floats(call) * (int64_t)sizeof(float);
}

static ThStatus launch_attention(const Cpu *cpu, const ThCall *call, ThError *error) {
    const ThView *segments = &call->inputs[SEGMENTS];
    const int64_t *dims = call->inputs[Q].shape.dims;
    int64_t batch = dims[0], queries = dims[1], heads = dims[2];
    TH_TRY(check_segments(segments, queries, error));
    int64_t sequences = segments->dtype ? segments->shape.dims[0] - 1 : batch;
    Attention job = {cpu->kernels.attention, call, heads, 1};
    if (call->op == TH_OP_ATTENTION)
        job.parts = th_ceil_div(batch * queries, sequences * QUERY_TILE);
    pool_run(cpu->pool, sequences * heads * job.parts,
             call->op == TH_OP_ATTENTION ? forward_task : backward_task, &job);
    return TH_OK;
}

const Op attention_op = {launch_attention, prepare_attention};
