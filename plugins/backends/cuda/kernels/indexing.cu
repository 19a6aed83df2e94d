/* Gathering, sorting, and scattering, which sorts so that it can add in order without atomics. */
#include "common.cuh"

DEVICE int64_t load_index(Tensor index, int64_t offset) {
    return index.dtype == TH_I32 ? ((const int32_t *)index.data)[offset]
                                 : ((const int64_t *)index.data)[offset];
}

DEVICE bool check_index(int64_t index, int64_t size, Fault *fault) {
    if (index < 0 || index >= size)
        report(fault, FAULT_INDEX, index, size);
    return index >= 0 && index < size;
}

/* ---- Gather ---- */

struct Gather {
    Walk walk; /* of the output, the table without its axis, and the indices */
    Tensor out, table, index;
    int64_t size, stride;
    Fault *fault;
};

template <int PER_THREAD> KERNEL gather(IN_PLACE Gather job) {
    Spot spot = find_spot<3, PER_THREAD>(job.walk);
    if (!spot.count)
        return;
    int64_t index = load_index(job.index, spot.offsets[2]);
    if (!check_index(index, job.size, job.fault))
        return;
    int64_t from = spot.offsets[1] + index * job.stride;
    if constexpr (PER_THREAD == 1)
        copy_element(job.out, spot.offsets[0], job.table, from);
    else
        store_pack(job.out, spot.offsets[0],
                   load_pack(job.table, from, spot.count, job.walk.strides[1][0]), spot.count);
}

static ThStatus launch_gather(Gpu *gpu, const ThCall *call, ThError *) {
    int64_t axis = call->attributes.axis;
    const ThView *x = &call->inputs[0], *index = &call->inputs[1], *out = call->outputs;
    ThView table = *x;
    table.strides[axis] = 0;
    const ThView *views[] = {out, &table, index};
    Gather job = {walk_views(views, 3, out->shape.rank),
                  tensor_of(out),
                  tensor_of(x),
                  tensor_of(index),
                  x->shape.dims[axis],
                  x->strides[axis],
                  gpu->fault};
    if (is_real(x->dtype) && job.walk.strides[2][0] == 0) /* whole rows */
        LAUNCH(gpu, gather<PACK>, walk_blocks(job.walk, PACK), job);
    else
        LAUNCH(gpu, gather<1>, walk_blocks(job.walk, 1), job);
    return TH_OK;
}

const Op gather_op = {launch_gather};

/* ---- Sort: short runs by counting, then merges in which each element finds its own place ---- */

constexpr int64_t SHORT_RUN = 64;

/* The keys along the middle axis. There is a line for each place on the other two. */
struct Lines {
    Tensor keys;
    Around around;
};

TH_ANYWHERE static inline int64_t key_count(const Lines &lines) {
    return lines.around.outer * lines.around.size * lines.around.inner;
}

DEVICE int64_t key_offset(const Lines &lines, int64_t line, int64_t at) {
    const Around &around = lines.around;
    return line / around.inner * around.outer_stride + line % around.inner * around.inner_stride +
           at * around.stride;
}

/* Whether one key comes before another, given whether it stood before it at first. */
DEVICE bool sorts_before(double key, double other, bool was_before) {
    return was_before ? !th_scalar_precedes(other, key) : th_scalar_precedes(key, other);
}

KERNEL sort_runs(IN_PLACE Lines lines, int64_t *order) {
    int64_t size = lines.around.size, stride = lines.around.stride, number = thread_number();
    if (number >= key_count(lines))
        return;
    int64_t line = number / size, at = number - line * size, start = key_offset(lines, line, 0);
    int64_t first = at - at % SHORT_RUN, place = first;
    double own = load_double(lines.keys, start + at * stride);
    for (int64_t i = first; i < th_min_int(first + SHORT_RUN, size); i++)
        place += sorts_before(load_double(lines.keys, start + i * stride), own, i < at);
    order[line * size + place] = at;
}

KERNEL merge_runs(IN_PLACE Lines lines, int64_t run, const int64_t *from, int64_t *to) {
    int64_t size = lines.around.size, stride = lines.around.stride, number = thread_number();
    if (number >= key_count(lines))
        return;
    int64_t line = number / size, at = number - line * size, start = key_offset(lines, line, 0);
    const int64_t *order = from + line * size;
    int64_t own_first = at & -run, other_first = own_first ^ run;
    int64_t low = other_first, high = th_min_int(other_first + run, size);
    double own = load_double(lines.keys, start + order[at] * stride);
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (sorts_before(load_double(lines.keys, start + order[middle] * stride), own,
                         other_first < at))
            low = middle + 1;
        else
            high = middle;
    }
    to[line * size + (at & ~run) + (low - other_first)] = order[at];
}

/* `order` and `spare` have room for an index for each key. */
static void start_sort(Gpu *gpu, const Lines &lines, int64_t *order, int64_t *spare) {
    int64_t *buffers[] = {order, spare}, blocks = blocks_for(key_count(lines));
    int turn = 0; /* such that the last merge writes `order` */
    for (int64_t run = SHORT_RUN; run < lines.around.size; run *= 2)
        turn ^= 1;
    LAUNCH(gpu, sort_runs, blocks, lines, buffers[turn]);
    for (int64_t run = SHORT_RUN; run < lines.around.size; run *= 2, turn ^= 1)
        LAUNCH(gpu, merge_runs, blocks, lines, run, buffers[turn], buffers[turn ^ 1]);
}

static Lines rows_as_lines(const ThView *view) {
    return {tensor_of(view), view_around(view, view->shape.rank - 1, 1)};
}

static ThStatus prepare_argsort(Gpu *, const ThCall *call, ThPrepared *prepared, ThError *) {
    require_dense_unless(is_even(rows_as_lines(call->inputs).around), 0, prepared);
    if (view_width(call->inputs) > SHORT_RUN)
        prepared->workspace_bytes = view_count(call->inputs) * (int64_t)sizeof(int64_t);
    return TH_OK;
}

static ThStatus launch_argsort(Gpu *gpu, const ThCall *call, ThError *) {
    start_sort(gpu, rows_as_lines(call->inputs), (int64_t *)call->outputs->data,
               (int64_t *)call->workspace);
    return TH_OK;
}

const Op argsort_op = {launch_argsort, prepare_argsort};

/* ---- Scatter: each element of the output looks for what is added to it ---- */

constexpr int64_t FEW_INDICES = 16; /* to look through them all, unsorted */

struct Scatter {
    Tensor out, x;
    Around around;        /* of x */
    Lines indices;        /* only the distinct lines */
    const int64_t *order; /* that sorts them, or null */
    int64_t size;
};

KERNEL check_indices(IN_PLACE Lines indices, int64_t size, Fault *fault) {
    int64_t number = thread_number(), length = indices.around.size;
    if (number < key_count(indices))
        check_index(load_index(indices.keys, key_offset(indices, number / length, number % length)),
                    size, fault);
}

/* Calls `add` with each position of a line that has the index `target`, in ascending order. */
template <class Add>
DEVICE void find_sources(const Scatter &job, int64_t line, int64_t target, Add add) {
    int64_t length = job.around.size, start = key_offset(job.indices, line, 0), low = 0;
    auto position = [&](int64_t i) { return job.order ? job.order[line * length + i] : i; };
    auto index = [&](int64_t i) {
        return load_index(job.indices.keys, start + position(i) * job.indices.around.stride);
    };
    for (int64_t high = job.order ? length : 0; low < high;) {
        int64_t middle = (low + high) / 2;
        if (index(middle) < target)
            low = middle + 1;
        else
            high = middle;
    }
    for (int64_t i = low; i < length; i++) {
        if (index(i) == target)
            add(position(i));
        else if (job.order)
            break;
    }
}

template <int PER_THREAD> KERNEL scatter(IN_PLACE Scatter job) {
    const Around &x = job.around, &lines = job.indices.around;
    int64_t across = th_ceil_div(x.inner, PER_THREAD), row = thread_number() / across;
    int64_t first = (thread_number() - row * across) * PER_THREAD, outer = row / job.size;
    if (outer >= x.outer)
        return;
    int64_t line = (lines.outer > 1 ? outer : 0) * lines.inner + (lines.inner > 1 ? first : 0);
    int64_t start = outer * x.outer_stride + first * x.inner_stride,
            target = row - outer * job.size;
    if constexpr (PER_THREAD == 1) {
        double sum = 0;
        find_sources(job, line, target,
                     [&](int64_t at) { sum += load_double(job.x, start + at * x.stride); });
        store_double(job.out, row * x.inner + first, sum);
    } else {
        Pack sum = {};
        int count = pack_size(first, x.inner);
        find_sources(job, line, target, [&](int64_t at) {
            Pack pack = load_pack(job.x, start + at * x.stride, count, x.inner_stride);
            EACH (i)
                sum.at[i] += pack.at[i];
        });
        store_pack(job.out, row * x.inner + first, sum, count);
    }
}

static Lines distinct_indices(const ThCall *call) {
    Around around = view_around(&call->inputs[1], call->attributes.axis, 1);
    around.outer = around.outer_stride ? around.outer : 1;
    around.inner = around.inner_stride ? around.inner : 1;
    return {tensor_of(&call->inputs[1]), around};
}

static ThStatus prepare_scatter(Gpu *, const ThCall *call, ThPrepared *prepared, ThError *) {
    Lines indices = distinct_indices(call);
    for (int i = 0; i < call->input_count; i++)
        require_dense_unless(is_even(view_around(&call->inputs[i], call->attributes.axis, 1)), i,
                             prepared);
    if (indices.around.size > FEW_INDICES)
        prepared->workspace_bytes = 2 * key_count(indices) * (int64_t)sizeof(int64_t);
    return TH_OK;
}

static ThStatus launch_scatter(Gpu *gpu, const ThCall *call, ThError *) {
    Around x = view_around(call->inputs, call->attributes.axis, 1);
    Lines indices = distinct_indices(call);
    int64_t *order = x.size > FEW_INDICES ? (int64_t *)call->workspace : nullptr;
    Scatter job = {tensor_of(call->outputs), tensor_of(call->inputs), x, indices, order,
                   call->attributes.count};
    LAUNCH(gpu, check_indices, blocks_for(key_count(indices)), indices, job.size, gpu->fault);
    if (order)
        start_sort(gpu, indices, order, order + key_count(indices));
    if (is_real(job.x.dtype) && indices.around.inner == 1)
        LAUNCH(gpu, scatter<PACK>, blocks_for(x.outer * job.size * packs_in(x.inner)), job);
    else
        LAUNCH(gpu, scatter<1>, blocks_for(x.outer * job.size * x.inner), job);
    return TH_OK;
}

const Op scatter_add_op = {launch_scatter, prepare_scatter};
