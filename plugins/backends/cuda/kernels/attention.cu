/* Attention without tensor cores, for every type, size and mask. Scores exist a tile at a time, so
 * memory grows only with the length, and tiles that a mask hides are skipped. The gradient is made
 * in two kernels, one for the queries and one for the keys, so that no two blocks share a sum. */
#include "rows.cuh"
#include "tiles.cuh"

enum { Q, K, V, SEGMENTS, VISIBLE, BIAS, OUT, LOG_SUMS, DY };

/* A tensor of at most four axes. */
struct Strided {
    Tensor tensor;
    int64_t strides[4];
};

/* The keys that a query sees, or those that any query of a tile does. */
struct Span {
    int first, end;
};

struct Attention {
    Strided q, k, v, out, dy, dq, dk, dv, visible, bias;
    Segments segments;
    int64_t batch, queries, keys, heads, key_width, value_width;
    float scale;
    Span *spans, *tile_spans; /* [batch, queries] and [batch, tiles of them] */
    float *log_sums, *deltas; /* [batch, heads, queries]; a delta is dy . out */
};

TH_ANYWHERE static inline int64_t tiles_in(int64_t count) {
    return th_ceil_div(count, TILE);
}

/* ---- Before the tiles ---- */

KERNEL find_spans(IN_PLACE Attention job) {
    check_segments(job.segments);
    int64_t tiles = tiles_in(job.queries), tile = thread_number() / TILE, batch = tile / tiles;
    int64_t query = tile % tiles * TILE + threadIdx.x % TILE;
    Span span = {INT32_MAX, 0};
    if (batch < job.batch && query < job.queries) {
        int64_t first = 0, end = job.keys;
        if (job.segments.bounds && job.segments.count) {
            int64_t segment = segment_of(job.segments, query);
            first = segment_start(job.segments, segment);
            end = segment_start(job.segments, segment + 1);
        }
        if (const int32_t *limits = (const int32_t *)job.visible.tensor.data)
            end = th_min_int(
                end, limits[batch * job.visible.strides[0] + query * job.visible.strides[1]]);
        if (first < end)
            span = {(int)first, (int)end};
        job.spans[batch * job.queries + query] = span;
    }
    span = fold_team(span, TILE, [](Span a, Span b) {
        return Span{a.first < b.first ? a.first : b.first, a.end > b.end ? a.end : b.end};
    });
    if (batch < job.batch && threadIdx.x % TILE == 0)
        job.tile_spans[tile] = span;
}

/* For a tensor [batch, tokens, heads, width]. */
DEVICE int64_t token_start(const Strided &x, int64_t batch, int64_t token, int64_t head) {
    return batch * x.strides[0] + token * x.strides[1] + head * x.strides[2];
}

KERNEL find_deltas(IN_PLACE Attention job, int lanes) {
    Team team = join_team(job.batch * job.queries * job.heads, job.value_width, lanes);
    int64_t head = team.row % job.heads, token = team.row / job.heads;
    int64_t batch = token / job.queries, query = token % job.queries;
    float sum = 0;
    EACH_PACK (team) {
        Pack out =
            load_pack(job.out.tensor, token_start(job.out, batch, query, head) + column, count);
        Pack dy = load_pack(job.dy.tensor, token_start(job.dy, batch, query, head) + column, count);
        EACH (i)
            sum += out.at[i] * dy.at[i];
    }
    sum = fold_team(sum, lanes, Add());
    if (team.width && team.lane == 0)
        job.deltas[(batch * job.heads + head) * job.queries + query] = sum;
}

/* ---- Tiles ---- */

/* A block's share: a tile of one head's tokens, and a tile of the columns of its result. */
struct Task {
    int64_t batch, head, token, column;
};

static int64_t task_count(const Attention &job, int64_t tokens, int64_t width) {
    return job.batch * job.heads * tiles_in(tokens) * tiles_in(width);
}

DEVICE Task find_task(const Attention &job, int64_t tokens, int64_t width) {
    int64_t tile = blockIdx.x / tiles_in(width), head = tile / tiles_in(tokens);
    return {head / job.heads, head % job.heads, tile % tiles_in(tokens) * TILE,
            blockIdx.x % tiles_in(width) * TILE};
}

DEVICE Strip strip_of(const Strided &x, const Task &task, int64_t token, int64_t end,
                      int64_t width) {
    return {x.tensor, token_start(x, task.batch, token, task.head), x.strides[1], width,
            (int)th_min_int(end - token, TILE)};
}

DEVICE Span tile_span(const Attention &job, const Task &task, int64_t query) {
    return job.tile_spans[task.batch * tiles_in(job.queries) + query / TILE];
}

/* The place of a query's log-sum-exp and delta. */
DEVICE int64_t query_number(const Attention &job, const Task &task, int64_t query) {
    return (task.batch * job.heads + task.head) * job.queries + query;
}

/* Of the tile from `query` and `key` on, without the keys from `end` on. Minus infinity hides. */
DEVICE Patch find_scores(Stage &stage, const Attention &job, const Task &task, int64_t query,
                         int64_t key, int64_t end) {
    Patch scores = dot_rows(stage, strip_of(job.q, task, query, job.queries, job.key_width),
                            strip_of(job.k, task, key, end, job.key_width));
    const int64_t *strides = job.bias.strides;
    EACH_OF_PATCH (i) {
        int64_t row = query + patch_row() + i;
        Span span = row < job.queries ? job.spans[task.batch * job.queries + row] : Span{0, 0};
        int64_t bias_row = task.batch * strides[0] + task.head * strides[1] + row * strides[2];
        EACH_OF_PATCH (j) {
            int64_t column = key + patch_column() + j;
            float &score = scores.at[i][j];
            if (column < span.first || column >= span.end)
                score = -INFINITY;
            else
                score = score * job.scale +
                        (job.bias.tensor.dtype
                             ? load_float(job.bias.tensor, bias_row + column * strides[3])
                             : 0);
        }
    }
    return scores;
}

/* Softmax as the tiles come: what has been summed shrinks whenever a larger score turns up. */
KERNEL attend(IN_PLACE Attention job) {
    __shared__ Stage stage;
    Task task = find_task(job, job.queries, job.value_width);
    Span span = tile_span(job, task, task.token);
    Patch out = {};
    float tops[PATCH] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, totals[PATCH] = {};
    for (int64_t key = span.first; key < span.end; key += TILE) {
        Patch weights = find_scores(stage, job, task, task.token, key, span.end);
        EACH_OF_PATCH (i) {
            float top = tops[i];
            EACH_OF_PATCH (j)
                top = fmaxf(top, weights.at[i][j]);
            top = fold_team(top, PATCHES, [](float a, float b) { return fmaxf(a, b); });
            float base = top == -INFINITY ? 0 : top, shrink = expf(tops[i] - base);
            tops[i] = top;
            totals[i] *= shrink;
            EACH_OF_PATCH (j) {
                totals[i] += weights.at[i][j] = expf(weights.at[i][j] - base);
                out.at[i][j] *= shrink;
            }
        }
        add_weighted_rows<false>(stage, out, weights,
                                 strip_of(job.v, task, key, span.end, job.value_width),
                                 task.column);
    }
    EACH_OF_PATCH (i) {
        float total = fold_team(totals[i], PATCHES, Add());
        int64_t query = task.token + patch_row() + i;
        EACH_OF_PATCH (j)
            out.at[i][j] = total == 0 ? 0 : out.at[i][j] / total;
        /* Infinity gives a query that sees nothing weights of 0 in the gradient. */
        if (query < job.queries && task.column + patch_column() == 0)
            job.log_sums[query_number(job, task, query)] =
                total == 0 ? INFINITY : tops[i] + logf(total);
    }
    store_patch(strip_of(job.out, task, task.token, job.queries, job.value_width), task.column,
                out);
}

struct Slopes {
    Patch weights, of_products; /* the latter is the gradient of q . k */
};

DEVICE Slopes find_slopes(Stage &stage, const Attention &job, const Task &task, int64_t query,
                          int64_t key, int64_t end) {
    Patch weights = find_scores(stage, job, task, query, key, end);
    Patch slopes = dot_rows(stage, strip_of(job.dy, task, query, job.queries, job.value_width),
                            strip_of(job.v, task, key, end, job.value_width));
    EACH_OF_PATCH (i) {
        int64_t row = query + patch_row() + i, number = query_number(job, task, row);
        float log_sum = row < job.queries ? job.log_sums[number] : 0;
        float delta = row < job.queries ? job.deltas[number] : 0;
        EACH_OF_PATCH (j) {
            weights.at[i][j] = expf(weights.at[i][j] - log_sum);
            slopes.at[i][j] = weights.at[i][j] * (slopes.at[i][j] - delta) * job.scale;
        }
    }
    return {weights, slopes};
}

KERNEL attend_backward_queries(IN_PLACE Attention job) {
    __shared__ Stage stage;
    Task task = find_task(job, job.queries, job.key_width);
    Span span = tile_span(job, task, task.token);
    Patch dq = {};
    for (int64_t key = span.first; key < span.end; key += TILE)
        add_weighted_rows<false>(
            stage, dq, find_slopes(stage, job, task, task.token, key, span.end).of_products,
            strip_of(job.k, task, key, span.end, job.key_width), task.column);
    store_patch(strip_of(job.dq, task, task.token, job.queries, job.key_width), task.column, dq);
}

KERNEL attend_backward_keys(IN_PLACE Attention job) {
    __shared__ Stage stage;
    Task task = find_task(job, job.keys, th_max_int(job.key_width, job.value_width));
    Patch dk = {}, dv = {};
    for (int64_t query = 0; query < job.queries; query += TILE) {
        Span span = tile_span(job, task, query);
        if (span.end <= task.token || span.first >= task.token + TILE)
            continue;
        Slopes slopes = find_slopes(stage, job, task, query, task.token, job.keys);
        add_weighted_rows<true>(stage, dv, slopes.weights,
                                strip_of(job.dy, task, query, job.queries, job.value_width),
                                task.column);
        add_weighted_rows<true>(stage, dk, slopes.of_products,
                                strip_of(job.q, task, query, job.queries, job.key_width),
                                task.column);
    }
    store_patch(strip_of(job.dk, task, task.token, job.keys, job.key_width), task.column, dk);
    store_patch(strip_of(job.dv, task, task.token, job.keys, job.value_width), task.column, dv);
}

/* ---- Planning ---- */

static Strided strided(const ThView *view) {
    if (!view->dtype)
        return {};
    return {tensor_of(view),
            {view->strides[0], view->strides[1], view->strides[2], view->strides[3]}};
}

/* The workspace holds the spans of queries, those of tiles, and then the deltas. */
static int64_t span_count(const ThCall *call) {
    const int64_t *dims = call->inputs[Q].shape.dims;
    return dims[0] * (dims[1] + tiles_in(dims[1]));
}

static ThStatus prepare_attention(Gpu *gpu, const ThCall *call, ThPrepared *prepared,
                                  ThError *error) {
    const ThView *in = call->inputs;
    for (int i = 0; i < call->input_count; i++)
        if (i <= V || i == OUT || i == DY)
            require_dense_unless(view_width(&in[i]) == 1 || in[i].strides[3] == 1, i, prepared);
    prepared->workspace_bytes = span_count(call) * (int64_t)sizeof(Span);
    if (call->op == TH_OP_ATTENTION_GRAD) {
        require_dense_unless(th_view_is_dense(&in[LOG_SUMS]), LOG_SUMS, prepared);
        prepared->workspace_bytes += view_rows(&in[Q]) * (int64_t)sizeof(float);
    }
    return prepared->dense_inputs ? TH_OK : cudnn_offer_attention(gpu, call, prepared, error);
}

static Attention describe(const Gpu *gpu, const ThCall *call) {
    const ThView *in = call->inputs;
    const int64_t *q = in[Q].shape.dims, *v = in[V].shape.dims;
    Attention job = {strided(&in[Q]), strided(&in[K]), strided(&in[V])};
    const ThView *results = call->op == TH_OP_ATTENTION ? call->outputs : &in[OUT];
    job.out = strided(&results[0]);
    job.log_sums = (float *)results[1].data;
    job.visible = strided(&in[VISIBLE]);
    job.bias = strided(&in[BIAS]);
    job.segments = segments_of(gpu, &in[SEGMENTS], q[1], 1);
    job.batch = q[0], job.queries = q[1], job.heads = q[2], job.key_width = q[3];
    job.keys = v[1], job.value_width = v[3];
    job.scale = (float)call->attributes.value;
    job.spans = (Span *)call->workspace;
    job.tile_spans = job.spans + job.batch * job.queries;
    job.deltas = (float *)(job.spans + span_count(call));
    return job;
}

static ThStatus launch_attention(Gpu *gpu, const ThCall *call, ThError *error) {
    Attention job = describe(gpu, call);
    if (job.keys > INT32_MAX)
        return th_refuse(error, "%lld keys are more than int32 masks can count",
                         (long long)job.keys);
    LAUNCH(gpu, find_spans, blocks_for(job.batch * tiles_in(job.queries) * TILE), job);
    if (call->op == TH_OP_ATTENTION) {
        LAUNCH(gpu, attend, task_count(job, job.queries, job.value_width), job);
        return TH_OK;
    }
    job.dy = strided(&call->inputs[DY]);
    job.dq = strided(&call->outputs[Q]);
    job.dk = strided(&call->outputs[K]);
    job.dv = strided(&call->outputs[V]);
    int lanes = lanes_for(job.value_width);
    LAUNCH(gpu, find_deltas, blocks_for(view_rows(&call->inputs[Q]) * lanes), job, lanes);
    LAUNCH(gpu, attend_backward_queries, task_count(job, job.queries, job.key_width), job);
    LAUNCH(gpu, attend_backward_keys,
           task_count(job, job.keys, th_max_int(job.key_width, job.value_width)), job);
    return TH_OK;
}

const Op attention_op = {launch_attention, prepare_attention};
