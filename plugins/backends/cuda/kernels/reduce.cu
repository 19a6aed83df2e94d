/* Sums and maxima, in float64, and the product that serves where cuBLASLt cannot. */
#include "teams.cuh"

/* ---- Folds ---- */

struct Sum : Add {
    using State = double;
    DEVICE State none() {
        return 0;
    }
    DEVICE State of(double value, int64_t) {
        return value;
    }
    DEVICE double result(State state) {
        return state;
    }
};

struct Max : Sum {
    DEVICE State none() {
        return -INFINITY;
    }
    __device__ State operator()(State a, State b) const {
        return th_scalar_precedes(a, b) ? b : a;
    }
};

struct Argmax {
    struct State {
        double value;
        int64_t at;
    };
    DEVICE State none() {
        return {-INFINITY, INT64_MAX};
    }
    DEVICE State of(double value, int64_t at) {
        return {value, at};
    }
    DEVICE double result(State state) {
        return (double)state.at;
    }
    __device__ State operator()(State a, State b) const {
        bool takes_b = b.at < a.at ? !th_scalar_precedes(b.value, a.value)
                                   : th_scalar_precedes(a.value, b.value);
        return takes_b ? b : a;
    }
};

/* ---- Kernels ---- */

struct Reduction {
    Tensor out, x;
    Around around;
    int lanes;       /* along rows; 0 to go down columns */
    Columns columns; /* `splits` holds along rows too, where the parts are [rows, splits] */
};

DEVICE void load_doubles(double (&values)[PACK], Tensor tensor, int64_t offset, int count,
                         int64_t stride) {
    if (tensor.dtype == TH_F32 || tensor.dtype > TH_F64) {
        Pack pack = load_pack(tensor, offset, count, stride);
        EACH (i)
            values[i] = pack.at[i];
    } else {
        EACH (i)
            values[i] = i < count ? th_load(tensor.data, tensor.dtype, offset + i * stride) : 0;
    }
}

template <class Fold> KERNEL reduce_rows(IN_PLACE Reduction job) {
    const Around &x = job.around;
    int64_t splits = job.columns.splits, parts = x.outer * x.inner * splits;
    Team team = join_team(parts, x.size, job.lanes);
    int64_t row = team.row / splits, split = team.row - row * splits, outer = row / x.inner;
    int64_t start = outer * x.outer_stride + (row - outer * x.inner) * x.inner_stride;
    auto state = Fold::none();
    for (int64_t at = (split * team.lanes + team.lane) * PACK; at < team.width;
         at += splits * team.lanes * PACK) {
        double values[PACK];
        int count = pack_size(at, x.size);
        load_doubles(values, job.x, start + at * x.stride, count, x.stride);
        EACH (i)
            if (i < count)
                state = Fold()(state, Fold::of(values[i], at + i));
    }
    state = fold_team(state, team.lanes, Fold());
    if (team.lane == 0 && thread_number() < parts * team.lanes)
        store_double(job.out, team.row, Fold::result(state));
}

template <class Fold> KERNEL reduce_columns(IN_PLACE Reduction job) {
    const Around &x = job.around;
    Column column = join_columns(job.columns);
    int64_t start = column.outer * x.outer_stride + column.first * x.inner_stride;
    typename Fold::State states[PACK];
    EACH (i)
        states[i] = Fold::none();
    for (int64_t row = column.row; column.count && row < x.size; row += column.step) {
        double values[PACK];
        load_doubles(values, job.x, start + row * x.stride, column.count, x.inner_stride);
        EACH (i)
            states[i] = Fold()(states[i], Fold::of(values[i], row));
    }
    fold_down(states, job.columns.across, Fold());
    EACH (i)
        if (column.has_result && i < column.count)
            store_double(job.out, column.result + i, Fold::result(states[i]));
}

/* ---- Planning ---- */

static Reduction plan_reduction(Around x, bool may_split) {
    if (x.inner == 1 && x.stride > 1 && x.outer_stride == 1) /* these rows are columns in memory */
        x = {1, x.size, x.outer, 0, x.stride, 1};
    if (x.inner > 1 && (x.stride != 1 || x.size < WARP))
        return {{}, {}, x, 0, plan_columns(x.outer, x.size, x.inner, may_split)};
    int64_t rows = x.outer * x.inner;
    int64_t splits = th_min_int(PLENTY_OF_BLOCKS / rows, x.size / (4 * BLOCK * PACK));
    return {{}, {}, x, lanes_for(x.size), {rows, 1, may_split ? th_max_int(splits, 1) : 1}};
}

template <class Fold>
static void start_reduction(Gpu *gpu, Tensor out, Tensor x, Around around, void *workspace) {
    Reduction job = plan_reduction(around, workspace);
    const Columns &parts = job.columns;
    job.x = x;
    job.out = parts.splits > 1 ? Tensor{workspace, TH_F64} : out;
    if (job.lanes)
        LAUNCH(gpu, reduce_rows<Fold>, blocks_for(parts.outer * parts.splits * job.lanes), job);
    else
        LAUNCH(gpu, reduce_columns<Fold>, column_blocks(parts), job);
    if (parts.splits > 1)
        start_reduction<Fold>(
            gpu, out, job.out,
            {parts.outer, parts.splits, parts.width, parts.splits * parts.width, parts.width, 1},
            nullptr);
}

int64_t sum_workspace_bytes(const ThView *x, int64_t axis, int64_t count) {
    Columns parts = plan_reduction(view_around(x, axis, count), true).columns;
    return parts.splits > 1 ? parts.outer * parts.splits * parts.width * (int64_t)sizeof(double)
                            : 0;
}

void sum_start(Gpu *gpu, const ThView *out, const ThView *x, int64_t axis, int64_t count,
               void *workspace) {
    start_reduction<Sum>(gpu, tensor_of(out), tensor_of(x), view_around(x, axis, count), workspace);
}

static ThStatus prepare_reduce(Gpu *, const ThCall *call, ThPrepared *prepared, ThError *) {
    int64_t axis = call->attributes.axis, count = call->attributes.count;
    require_dense_unless(is_even(view_around(call->inputs, axis, count)), 0, prepared);
    if (call->op != TH_OP_ARGMAX)
        prepared->workspace_bytes = sum_workspace_bytes(call->inputs, axis, count);
    return TH_OK;
}

static ThStatus launch_reduce(Gpu *gpu, const ThCall *call, ThError *) {
    Tensor out = tensor_of(call->outputs), x = tensor_of(call->inputs);
    Around around = view_around(call->inputs, call->attributes.axis, call->attributes.count);
    if (call->op == TH_OP_SUM)
        start_reduction<Sum>(gpu, out, x, around, call->workspace);
    else if (call->op == TH_OP_MAX)
        start_reduction<Max>(gpu, out, x, around, call->workspace);
    else
        start_reduction<Argmax>(gpu, out, x, around, nullptr);
    return TH_OK;
}

const Op reduce_op = {launch_reduce, prepare_reduce};

/* ---- Plain products: a thread for each element ---- */

struct Product {
    Walk walk; /* of the output, and of the row and the column that each element needs */
    Tensor out, a, b;
    int64_t depth, a_stride, b_stride;
    bool adds;
};

KERNEL multiply(IN_PLACE Product job) {
    Spot spot = find_spot<3, 1>(job.walk);
    if (!spot.count)
        return;
    double sum = job.adds ? load_double(job.out, spot.offsets[0]) : 0;
    for (int64_t i = 0; i < job.depth; i++)
        sum += load_double(job.a, spot.offsets[1] + i * job.a_stride) *
               load_double(job.b, spot.offsets[2] + i * job.b_stride);
    store_double(job.out, spot.offsets[0], sum);
}

void plain_product_start(Gpu *gpu, const ThView *out, const ThView *a, const ThView *b, bool adds) {
    int64_t last = out->shape.rank - 1;
    ThView rows = *a, columns = *b;
    rows.strides[last] = columns.strides[last - 1] = 0;
    const ThView *views[] = {out, &rows, &columns};
    Product job = {walk_views(views, 3, last + 1),
                   tensor_of(out),
                   tensor_of(a),
                   tensor_of(b),
                   view_width(a),
                   a->strides[last],
                   b->strides[last - 1],
                   adds};
    LAUNCH(gpu, multiply, walk_blocks(job.walk, 1), job);
}
