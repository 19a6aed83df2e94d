/* Softmax and rotary embeddings. */
#include "rows.cuh"

/* ---- Softmax. A row is read three times, but from memory only once: the caches hold it. ---- */

struct Softmax {
    Tensor out;
    Rows x;
    int64_t rows, width;
    int lanes;
    bool is_log;
};

KERNEL softmax(IN_PLACE Softmax job) {
    Team team = join_team(job.rows, job.width, job.lanes);
    int64_t start = row_start(job.x, team.row);
    float top = -INFINITY, total = 0;
    EACH_PACK (team) {
        Pack x = load_pack(job.x.tensor, start + column, count);
        EACH (i)
            top = i < count ? fmaxf(top, x.at[i]) : top;
    }
    top = fold_team(top, team.lanes, [](float a, float b) { return fmaxf(a, b); });
    EACH_PACK (team) {
        Pack x = load_pack(job.x.tensor, start + column, count);
        EACH (i)
            total += i < count ? expf(x.at[i] - top) : 0;
    }
    total = fold_team(total, team.lanes, Add());
    float log_total = logf(total), share = 1 / total;
    EACH_PACK (team) {
        Pack x = load_pack(job.x.tensor, start + column, count);
        EACH (i)
            x.at[i] = job.is_log ? x.at[i] - top - log_total : expf(x.at[i] - top) * share;
        store_pack(job.out, team.row * job.width + column, x, count);
    }
}

static ThStatus launch_softmax(Gpu *gpu, const ThCall *call, ThError *) {
    const ThView *x = call->inputs;
    Softmax job = {tensor_of(call->outputs),
                   rows_of(x),
                   view_rows(x),
                   view_width(x),
                   lanes_for(view_width(x)),
                   (call->attributes.flags & TH_SOFTMAX_LOG) != 0};
    LAUNCH(gpu, softmax, blocks_for(job.rows * job.lanes), job);
    return TH_OK;
}

const Op softmax_op = {launch_softmax, prepare_rows};

/* ---- Rotary embedding ---- */

struct Rope {
    Tensor out;
    Rows x, cos, sin;
    int64_t rows, tokens, heads, width;
    float direction;
};

KERNEL rope(IN_PLACE Rope job) {
    int64_t packs = packs_in(job.width), row = thread_number() / packs;
    if (row >= job.rows)
        return;
    int64_t column = (thread_number() - row * packs) * PACK, token = row / job.heads % job.tokens;
    int count = pack_size(column, job.width);
    Pack x = load_pack(job.x.tensor, row_start(job.x, row) + column, count), y;
    Pack cos = load_pack(job.cos.tensor, row_start(job.cos, token) + column / 2, count / 2);
    Pack sin = load_pack(job.sin.tensor, row_start(job.sin, token) + column / 2, count / 2);
    UNROLL
    for (int i = 0; i < PACK / 2; i++) {
        float a = x.at[2 * i], b = x.at[2 * i + 1], turn = sin.at[i] * job.direction;
        y.at[2 * i] = a * cos.at[i] - b * turn;
        y.at[2 * i + 1] = a * turn + b * cos.at[i];
    }
    store_pack(job.out, row * job.width + column, y, count);
}

static ThStatus launch_rope(Gpu *gpu, const ThCall *call, ThError *) {
    const ThView *x = call->inputs;
    const int64_t *dims = x->shape.dims + x->shape.rank - 3;
    Rope job = {tensor_of(call->outputs),
                rows_of(x),
                rows_of(&call->inputs[1]),
                rows_of(&call->inputs[2]),
                view_rows(x),
                dims[0],
                dims[1],
                dims[2],
                call->attributes.flags & TH_ROPE_INVERSE ? -1.0f : 1.0f};
    LAUNCH(gpu, rope, blocks_for(job.rows * packs_in(job.width)), job);
    return TH_OK;
}

const Op rope_op = {launch_rope, prepare_rows};
