/* The least that a back end needs: every primitive as a plain loop in float64. It declines all
 * fused ops, so those run as their definitions. Written to be checked by eye, not to be fast. */
#include <trainhost/backend.h>
#include <trainhost/random.h>
#include <trainhost/scalar.h>

/* Elements are numbered in row-major order throughout. */
static int64_t offset_of(const ThView *view, int64_t index) {
    return th_view_offset(view, 0, view->shape.rank, index);
}

static float from_bfloat16(uint16_t top_half) {
    uint32_t bits = (uint32_t)top_half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double get(const ThView *view, int64_t index) {
    if (view->dtype == TH_BF16)
        return from_bfloat16(((const uint16_t *)view->data)[offset_of(view, index)]);
    return th_load(view->data, view->dtype, offset_of(view, index));
}

static void put(const ThView *dense, int64_t index, double value) {
    th_store(dense->data, dense->dtype, index, value);
}

/* Bit for bit, which a double cannot do for every int64. */
static void copy(const ThView *dense, int64_t to, const ThView *view, int64_t from) {
    int64_t size = th_dtype_size(view->dtype);
    memmove((char *)dense->data + to * size, (char *)view->data + offset_of(view, from) * size,
            (size_t)size);
}

static int64_t count_of(const ThView *view) {
    return th_shape_count(&view->shape);
}

/* A tensor seen as [outer, size, inner] around some of its axes. */
typedef struct Around {
    int64_t outer, size, inner;
} Around;

static Around around(const ThView *view, int64_t axis, int64_t axis_count) {
    const ThShape *shape = &view->shape;
    return (Around){th_shape_span(shape, 0, axis), th_shape_span(shape, axis, axis + axis_count),
                    th_shape_span(shape, axis + axis_count, shape->rank)};
}

/* Element `index` of a tensor `from`, moved to position `at` of the middle axis of `to`. */
static int64_t moved(int64_t index, Around from, Around to, int64_t at) {
    return (index / (from.size * from.inner) * to.size + at) * to.inner + index % from.inner;
}

static void elementwise(const ThCall *call) {
    const ThView *in = call->inputs, *out = call->outputs;
    for (int64_t i = 0; i < count_of(out); i++) {
        if (call->op == TH_OP_CAST && in->dtype == out->dtype)
            copy(out, i, in, i);
        else if (call->op == TH_OP_ROUND)
            put(out, i, th_scalar_round(get(in, i), call->attributes.dtype));
        else
            put(out, i,
                th_scalar_op(call->op, get(&in[0], i), call->input_count > 1 ? get(&in[1], i) : 0,
                             call->input_count > 2 ? get(&in[2], i) : 0));
    }
}

static void reduce(const ThCall *call) {
    const ThView *in = call->inputs, *out = call->outputs;
    Around x = around(in, call->attributes.axis, call->attributes.count), y = {x.outer, 1, x.inner};
    for (int64_t i = 0; i < count_of(out); i++) {
        double sum = 0, top = -INFINITY;
        int64_t top_at = 0;
        for (int64_t at = 0; at < x.size; at++) {
            double value = get(in, moved(i, y, x, at));
            sum += value;
            if (th_scalar_precedes(top, value)) {
                top = value;
                top_at = at;
            }
        }
        put(out, i, call->op == TH_OP_SUM ? sum : call->op == TH_OP_MAX ? top : (double)top_at);
    }
}

static void matmul(const ThCall *call) {
    const ThView *a = &call->inputs[0], *b = &call->inputs[1], *out = call->outputs;
    int64_t last = a->shape.rank - 1;
    int64_t m = a->shape.dims[last - 1], k = a->shape.dims[last], n = b->shape.dims[last];
    for (int64_t i = 0; i < count_of(out); i++) {
        int64_t row = th_view_offset(a, 0, last, i / n);
        int64_t column = th_view_offset(b, 0, last - 1, i / (m * n)) + i % n * b->strides[last];
        double sum = 0;
        for (int64_t j = 0; j < k; j++)
            sum += th_load(a->data, a->dtype, row + j * a->strides[last]) *
                   th_load(b->data, b->dtype, column + j * b->strides[last - 1]);
        put(out, i, sum);
    }
}

static void concat(const ThCall *call) {
    Around whole = around(call->outputs, call->attributes.axis, 1);
    int64_t start = 0;
    for (const ThView *in = call->inputs; in < call->inputs + call->input_count; in++) {
        Around part = around(in, call->attributes.axis, 1);
        for (int64_t i = 0; i < count_of(in); i++)
            copy(call->outputs, moved(i, part, whole, start + i / part.inner % part.size), in, i);
        start += part.size;
    }
}

/* Gather reads where scatter writes. */
static ThStatus gather_or_scatter(const ThCall *call, ThError *error) {
    const ThView *x = &call->inputs[0], *index = &call->inputs[1], *out = call->outputs;
    bool gathers = call->op == TH_OP_GATHER;
    Around picks = around(index, call->attributes.axis, 1);
    Around table = around(gathers ? x : out, call->attributes.axis, 1);
    for (int64_t i = 0; !gathers && i < count_of(out); i++)
        put(out, i, 0);
    for (int64_t i = 0; i < count_of(index); i++) {
        double at = get(index, i);
        if (at < 0 || at >= (double)table.size)
            return th_refuse(error, "index %.0f is out of range for a size of %lld", at,
                             (long long)table.size);
        int64_t there = moved(i, picks, table, (int64_t)at);
        if (gathers)
            copy(out, i, x, there);
        else
            put(out, there, get(out, there) + get(x, i));
    }
    return TH_OK;
}

/* An element's place in the order is the number of those that come before it. */
static void argsort(const ThCall *call) {
    const ThView *in = call->inputs;
    int64_t size = in->shape.dims[in->shape.rank - 1];
    for (int64_t i = 0; i < count_of(in); i++) {
        int64_t row = i - i % size, place = row;
        for (int64_t j = row; j < row + size; j++)
            place += j < i ? !th_scalar_precedes(get(in, i), get(in, j))
                           : th_scalar_precedes(get(in, j), get(in, i));
        put(call->outputs, place, (double)(i - row));
    }
}

static void draw(const ThCall *call) {
    uint64_t key;
    memcpy(&key, call->inputs[0].data, sizeof key);
    for (int64_t i = 0; i < count_of(call->outputs); i++)
        put(call->outputs, i,
            call->attributes.flags & TH_RANDOM_NORMAL ? th_random_normal(key, (uint64_t)i)
                                                      : th_random_uniform(key, (uint64_t)i));
}

static ThStatus launch(void *self, const void *kernel, const ThCall *call, ThError *error) {
    (void)self;
    (void)kernel;
    switch (call->op) {
    case TH_OP_SUM:
    case TH_OP_MAX:
    case TH_OP_ARGMAX: reduce(call); break;
    case TH_OP_MATMUL: matmul(call); break;
    case TH_OP_CONCAT: concat(call); break;
    case TH_OP_GATHER:
    case TH_OP_SCATTER_ADD: return gather_or_scatter(call, error);
    case TH_OP_ARGSORT: argsort(call); break;
    case TH_OP_RANDOM: draw(call); break;
    default: elementwise(call); break;
    }
    return TH_OK;
}

static ThStatus prepare(void *self, const ThCall *call, ThPrepared *prepared, ThError *error) {
    (void)self;
    (void)prepared;
    if (call->op > TH_OP_RANDOM)
        return th_fail(error, "the reference back end has no op number %d", call->op);
    return TH_OK;
}

static ThStatus allocate(void *self, int64_t bytes, void **memory, ThError *error) {
    (void)self;
    if (posix_memalign(memory, 64, (size_t)bytes) != 0)
        return th_fail(error, "out of memory: %lld bytes are not to be had", (long long)bytes);
    memset(*memory, 0xff, (size_t)bytes); /* NaN, so that reading before writing shows */
    return TH_OK;
}

static void release(void *self, void *memory) {
    (void)self;
    free(memory);
}

static ThStatus transfer(void *self, void *to, const void *from, int64_t bytes, ThError *error) {
    (void)self;
    (void)error;
    memcpy(to, from, (size_t)bytes);
    return TH_OK;
}

static const ThOption options[] = {TH_NO_OPTIONS};

TH_BACKEND_PLUGIN("old_backend", char, options,
                  .summary = "Plain float64 loops: slow, but a measure for other back ends",
                  .real = TH_F64, .allocate = allocate, .release = release, .upload = transfer,
                  .download = transfer, .prepare = prepare, .launch = launch,
                  .widens_bfloat16 = true)
