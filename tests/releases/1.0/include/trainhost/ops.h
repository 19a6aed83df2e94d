/* The ops. They broadcast and promote types as PyTorch's do, and all have gradients where one
 * exists. A mistake is reported under the scope of the op's newest input. */
#ifndef TRAINHOST_OPS_H
#define TRAINHOST_OPS_H

#include "graph.h"

#define TH_MAX_OUTPUTS 4

/* Records a built-in op; `outputs` has room for TH_MAX_OUTPUTS. */
static inline void th_record(ThOpCode code, const ThTensor *inputs, int64_t count,
                             ThAttributes attributes, ThTensor *outputs) {
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++)
        outputs[i] = TH_NONE;
    for (int64_t i = 0; i < count; i++)
        if (th_present(inputs[i])) {
            inputs[i].graph->api->apply(code, NULL, inputs, count, &attributes, outputs);
            return;
        }
}

static inline ThTensor th_op(ThOpCode code, const ThTensor *inputs, int64_t count,
                             ThAttributes attributes) {
    ThTensor outputs[TH_MAX_OUTPUTS];
    th_record(code, inputs, count, attributes, outputs);
    return outputs[0];
}

/* An array of tensors and its length, as two arguments. */
#ifdef __cplusplus
#include <initializer_list>
#define TH_TENSORS(...)                                                                            \
    std::initializer_list<ThTensor>{__VA_ARGS__}.begin(), TH_ARGUMENT_COUNT(__VA_ARGS__)
#else
#define TH_TENSORS(...) (ThTensor[]){__VA_ARGS__}, TH_ARGUMENT_COUNT(__VA_ARGS__)
#endif
#define TH_ARGUMENT_COUNT(...) TH_COUNT(((ThTensor[]){__VA_ARGS__}))

static inline ThTensor th_unary(ThOpCode code, ThTensor x) {
    return th_op(code, &x, 1, (ThAttributes){.flags = 0});
}

static inline ThTensor th_binary(ThOpCode code, ThTensor a, ThTensor b) {
    return th_op(code, TH_TENSORS(a, b), (ThAttributes){.flags = 0});
}

/* ---- Views: no copy, unless a later kernel needs one ---- */

/* One size may be -1. */
static inline ThTensor th_reshape(ThTensor x, ThShape shape) {
    return th_op(TH_OP_RESHAPE, &x, 1, (ThAttributes){.shape = shape});
}

static inline ThTensor th_permute(ThTensor x, ThShape axes) {
    return th_op(TH_OP_PERMUTE, &x, 1, (ThAttributes){.shape = axes});
}

static inline ThTensor th_broadcast(ThTensor x, ThShape shape) {
    return th_op(TH_OP_BROADCAST, &x, 1, (ThAttributes){.shape = shape});
}

static inline ThTensor th_slice(ThTensor x, int64_t axis, int64_t start, int64_t count) {
    return th_op(TH_OP_SLICE, &x, 1, (ThAttributes){.axis = axis, .start = start, .count = count});
}

static inline ThTensor th_stop_gradient(ThTensor x) {
    return th_unary(TH_OP_STOP_GRADIENT, x);
}

/* `axis` counted from 0; -1, with a mistake recorded, if x has no such axis. */
static inline int64_t th_axis(ThTensor x, int64_t axis) {
    int64_t rank = th_rank(x);
    th_dim(x, axis);
    return axis < -rank || axis >= rank ? -1 : axis < 0 ? axis + rank : axis;
}

/* Replaces one axis by those of `with`: none drop an axis of size 1, and several split it. */
static inline ThTensor th_replace_axis(ThTensor x, int64_t axis, ThShape with) {
    ThShape old = th_shape(x), shape = {0, {0}};
    if ((axis = th_axis(x, axis)) < 0)
        return x;
    shape.rank = old.rank - 1 + with.rank; /* the reshape refuses a rank that is too high */
    for (int64_t i = 0; i < th_min_int(shape.rank, TH_MAX_RANK); i++)
        shape.dims[i] = i < axis               ? old.dims[i]
                        : i < axis + with.rank ? with.dims[i - axis]
                                               : old.dims[i + 1 - with.rank];
    return th_reshape(x, shape);
}

static inline ThTensor th_squeeze(ThTensor x, int64_t axis) {
    return th_replace_axis(x, axis, TH_SCALAR_SHAPE);
}

/* The result has size 1 at `axis`. */
static inline ThTensor th_unsqueeze(ThTensor x, int64_t axis) {
    int64_t rank = th_rank(x);
    if (rank == 0)
        return th_reshape(x, TH_SHAPE(1));
    if (axis == rank || axis == -1)
        return th_replace_axis(x, -1, TH_SHAPE(th_dim(x, -1), 1));
    axis += axis < 0;
    return th_replace_axis(x, axis, TH_SHAPE(1, th_dim(x, axis)));
}

/* Joins `axis` and all the axes after it. */
static inline ThTensor th_flatten(ThTensor x, int64_t axis) {
    ThShape shape = th_shape(x);
    if (shape.rank == 0)
        return th_reshape(x, TH_SHAPE(1));
    if ((axis = th_axis(x, axis)) < 0)
        return x;
    shape.dims[axis] = th_shape_span(&shape, axis, shape.rank);
    shape.rank = axis + 1;
    return th_reshape(x, shape);
}

static inline ThTensor th_transpose(ThTensor x, int64_t a, int64_t b) {
    ThShape axes = {th_rank(x), {0, 1, 2, 3, 4, 5, 6, 7}};
    if ((a = th_axis(x, a)) < 0 || (b = th_axis(x, b)) < 0)
        return x;
    axes.dims[a] = b;
    axes.dims[b] = a;
    return th_permute(x, axes);
}

/* Position `index` of `axis`, without that axis. */
static inline ThTensor th_at(ThTensor x, int64_t axis, int64_t index) {
    return th_squeeze(th_slice(x, axis, index, 1), axis);
}

/* Part `index` of `parts` equal ones. */
static inline ThTensor th_chunk(ThTensor x, int64_t axis, int64_t parts, int64_t index) {
    int64_t size = th_dim(x, axis);
    if (th_present(x))
        th_require(th_scope_of(x), parts > 0 && size % parts == 0,
                   "chunk: a size of %lld has no %lld equal parts", (long long)size,
                   (long long)parts);
    size /= th_max_int(parts, 1);
    return th_slice(x, axis, index * size, size);
}

/* ---- Elementwise ---- */

#define th_neg(x) th_unary(TH_OP_NEG, x)
#define th_abs(x) th_unary(TH_OP_ABS, x)
#define th_floor(x) th_unary(TH_OP_FLOOR, x)
#define th_exp(x) th_unary(TH_OP_EXP, x)
#define th_log(x) th_unary(TH_OP_LOG, x)
#define th_log1p(x) th_unary(TH_OP_LOG1P, x)
#define th_sqrt(x) th_unary(TH_OP_SQRT, x)
#define th_sin(x) th_unary(TH_OP_SIN, x)
#define th_cos(x) th_unary(TH_OP_COS, x)
#define th_tanh(x) th_unary(TH_OP_TANH, x)
#define th_sigmoid(x) th_unary(TH_OP_SIGMOID, x)
#define th_erf(x) th_unary(TH_OP_ERF, x)

#define th_add(a, b) th_binary(TH_OP_ADD, a, b)
#define th_sub(a, b) th_binary(TH_OP_SUB, a, b)
#define th_mul(a, b) th_binary(TH_OP_MUL, a, b)
#define th_div(a, b) th_binary(TH_OP_DIV, a, b)
#define th_pow(a, b) th_binary(TH_OP_POW, a, b)
#define th_maximum(a, b) th_binary(TH_OP_MAXIMUM, a, b)
#define th_minimum(a, b) th_binary(TH_OP_MINIMUM, a, b)
#define th_less(a, b) th_binary(TH_OP_LESS, a, b)
#define th_less_equal(a, b) th_binary(TH_OP_LESS_EQUAL, a, b)
#define th_equal(a, b) th_binary(TH_OP_EQUAL, a, b)

static inline ThTensor th_cast(ThTensor x, ThDtype dtype) {
    return th_op(TH_OP_CAST, &x, 1, (ThAttributes){.dtype = dtype});
}

/* To the nearest TH_BF16 or TH_F16 value, in x's own type. The gradient is rounded likewise. */
static inline ThTensor th_round_to(ThTensor x, ThDtype dtype) {
    return th_op(TH_OP_ROUND, &x, 1, (ThAttributes){.dtype = dtype});
}

static inline ThTensor th_select(ThTensor condition, ThTensor then, ThTensor otherwise) {
    return th_op(TH_OP_SELECT, TH_TENSORS(condition, then, otherwise), (ThAttributes){.flags = 0});
}

/* A scalar to combine with x: of x's type, or real if that type cannot hold the value. */
static inline ThTensor th_like(ThTensor x, double value) {
    ThDtype dtype = th_dtype(x);
    bool whole = dtype >= TH_I32 && value == floor(value) && fabs(value) <= INT32_MAX;
    if (!th_present(x))
        return x;
    return th_scalar_as(th_scope_of(x), th_dtype_is_float(dtype) || whole ? dtype : TH_F32, value);
}

static inline ThTensor th_zeros(ThScope s, ThDtype dtype, ThShape shape) {
    return th_broadcast(th_scalar_as(s, dtype, 0), shape);
}

static inline ThTensor th_scale(ThTensor x, double factor) {
    return th_mul(x, th_like(x, factor));
}

static inline ThTensor th_offset(ThTensor x, double amount) {
    return th_add(x, th_like(x, amount));
}

static inline ThTensor th_square(ThTensor x) {
    return th_mul(x, x);
}

static inline ThTensor th_clamp(ThTensor x, double low, double high) {
    return th_minimum(th_maximum(x, th_like(x, low)), th_like(x, high));
}

/* a + t * (b - a) */
static inline ThTensor th_lerp(ThTensor a, ThTensor b, double t) {
    return th_op(TH_OP_LERP, TH_TENSORS(a, b, th_like(a, t)), (ThAttributes){.flags = 0});
}

static inline ThTensor th_relu(ThTensor x) {
    ThTensor zero = th_like(x, 0);
    return th_select(th_less_equal(x, zero), zero, x);
}

static inline ThTensor th_leaky_relu(ThTensor x, double slope) {
    ThTensor is_low = th_less_equal(x, th_like(x, 0));
    return th_select(is_low, th_scale(x, slope), x);
}

static inline ThTensor th_activate(ThTensor x, ThActivation kind) {
    return th_op(TH_OP_ACTIVATION, &x, 1, (ThAttributes){.flags = kind});
}

#define th_gelu(x) th_activate(x, TH_GELU)
#define th_gelu_tanh(x) th_activate(x, TH_GELU_TANH)
#define th_silu(x) th_activate(x, TH_SILU)
#define th_swoosh_l(x) th_activate(x, TH_SWOOSH_L)
#define th_swoosh_r(x) th_activate(x, TH_SWOOSH_R)

/* ---- Reductions ---- */

/* TH_OP_SUM, TH_OP_MAX or TH_OP_ARGMAX over `count` axes from `axis` on, which keep size 1. */
static inline ThTensor th_reduce(ThOpCode code, ThTensor x, int64_t axis, int64_t count) {
    return th_op(code, &x, 1, (ThAttributes){.axis = axis, .count = count});
}

static inline ThTensor th_sum(ThTensor x, int64_t axis) {
    return th_squeeze(th_reduce(TH_OP_SUM, x, axis, 1), axis);
}

static inline ThTensor th_max(ThTensor x, int64_t axis) {
    return th_squeeze(th_reduce(TH_OP_MAX, x, axis, 1), axis);
}

static inline ThTensor th_argmax(ThTensor x, int64_t axis) {
    return th_squeeze(th_reduce(TH_OP_ARGMAX, x, axis, 1), axis);
}

/* The axis keeps size 1. */
static inline ThTensor th_mean_kept(ThTensor x, int64_t axis) {
    return th_scale(th_reduce(TH_OP_SUM, x, axis, 1), 1 / (double)th_dim(x, axis));
}

static inline ThTensor th_mean(ThTensor x, int64_t axis) {
    return th_squeeze(th_mean_kept(x, axis), axis);
}

static inline ThTensor th_sum_all(ThTensor x) {
    return th_sum(th_flatten(x, 0), 0);
}

static inline ThTensor th_mean_all(ThTensor x) {
    return th_mean(th_flatten(x, 0), 0);
}

/* A float64 scalar. */
static inline ThTensor th_sum_squares(ThTensor x) {
    return th_unary(TH_OP_SUM_SQUARES, x);
}

/* Both along the last axis. */
static inline ThTensor th_softmax(ThTensor x) {
    return th_unary(TH_OP_SOFTMAX, x);
}

static inline ThTensor th_log_softmax(ThTensor x) {
    return th_op(TH_OP_SOFTMAX, &x, 1, (ThAttributes){.flags = TH_SOFTMAX_LOG});
}

/* ---- Joining and indexing ---- */

/* th_concat(1, TH_TENSORS(a, b)), or with an array and its length. */
static inline ThTensor th_concat(int64_t axis, const ThTensor *parts, int64_t count) {
    return th_op(TH_OP_CONCAT, parts, count, (ThAttributes){.axis = axis});
}

/* x, with `before` and `after` further positions of `axis` that hold `value`. */
static inline ThTensor th_pad(ThTensor x, int64_t axis, int64_t before, int64_t after,
                              double value) {
    ThShape front = th_shape(x), back = front;
    if ((axis = th_axis(x, axis)) < 0)
        return x;
    if (!th_require(th_scope_of(x), before >= 0 && after >= 0,
                    "padding cannot be negative; th_slice crops"))
        return x;
    front.dims[axis] = before;
    back.dims[axis] = after;
    ThTensor filler = th_like(x, value);
    ThTensor parts[] = {th_broadcast(filler, front), x, th_broadcast(filler, back)};
    return th_concat(axis, parts + !before, 1 + !!before + !!after);
}

/* Each position of `axis`, so many times in a row: PyTorch's repeat_interleave. */
static inline ThTensor th_repeat(ThTensor x, int64_t axis, int64_t times) {
    ThShape shape = th_shape(x);
    if ((axis = th_axis(x, axis)) < 0)
        return x;
    ThShape copies = TH_SHAPE(th_shape_span(&shape, 0, axis), shape.dims[axis], 1,
                              th_shape_span(&shape, axis + 1, shape.rank));
    x = th_reshape(x, copies);
    copies.dims[2] = times;
    shape.dims[axis] *= times;
    return th_reshape(th_broadcast(x, copies), shape);
}

/* x at `index` along `axis`. Both have the same rank and broadcast along the other axes. */
static inline ThTensor th_gather(ThTensor x, int64_t axis, ThTensor index) {
    return th_op(TH_OP_GATHER, TH_TENSORS(x, index), (ThAttributes){.axis = axis});
}

/* The reverse of th_gather: a tensor with `size` positions along `axis`. */
static inline ThTensor th_scatter_add(ThTensor x, int64_t axis, ThTensor index, int64_t size) {
    return th_op(TH_OP_SCATTER_ADD, TH_TENSORS(x, index),
                 (ThAttributes){.axis = axis, .count = size});
}

/* Whole slices of x, as an embedding is looked up: the axes of `index` replace `axis`. */
static inline ThTensor th_take(ThTensor x, int64_t axis, ThTensor index) {
    ThShape along = {th_rank(x), {1, 1, 1, 1, 1, 1, 1, 1}};
    if ((axis = th_axis(x, axis)) < 0)
        return x;
    along.dims[axis] = th_count(index);
    return th_replace_axis(th_gather(x, axis, th_reshape(index, along)), axis, th_shape(index));
}

/* Both ascending, along the last axis. */
static inline ThTensor th_argsort(ThTensor x) {
    return th_unary(TH_OP_ARGSORT, x);
}

static inline ThTensor th_sort(ThTensor x) {
    return th_gather(x, -1, th_argsort(x));
}

/* int64 0 .. count - 1. */
static inline ThTensor th_arange(ThScope s, int64_t count) {
    int64_t *values = TH_SCRATCH(s, int64_t, count);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = i;
    return th_constant(s, TH_I64, TH_SHAPE(count), values);
}

/* ---- Products and layers without parameters of their own ---- */

#define th_matmul(a, b) th_binary(TH_OP_MATMUL, a, b)

/* In float32 even under mixed precision: for a product that makes a target or resamples data. */
static inline ThTensor th_precise_matmul(ThTensor a, ThTensor b) {
    return th_op(TH_OP_MATMUL, TH_TENSORS(a, b), (ThAttributes){.flags = TH_FULL_PRECISION});
}

/* x [..., in] times the transpose of weight [out, in], plus bias [out] if present. */
static inline ThTensor th_affine(ThTensor x, ThTensor weight, ThTensor bias) {
    return th_op(TH_OP_LINEAR, TH_TENSORS(x, weight, bias), (ThAttributes){.flags = 0});
}

/* PyTorch's conv1d, conv2d and conv3d, but with the channels last: x is [batch, space..., in] and
 * the result [batch, space..., out]. The weight is [out, in / groups, taps...], and bias [out]
 * optional. */
static inline ThTensor th_convolve(ThTensor x, ThTensor weight, ThTensor bias, ThWindow window) {
    return th_op(TH_OP_CONVOLUTION, TH_TENSORS(x, weight, bias), (ThAttributes){.window = window});
}

/* PyTorch's conv_transpose1d to 3d, with the channels last. The weight is [in, out / groups,
 * taps...], and the window's `before` and `after` are cut off the result. `output_padding` has a
 * size for each axis of space, or is TH_SCALAR_SHAPE for none. */
static inline ThTensor th_convolve_transposed(ThTensor x, ThTensor weight, ThTensor bias,
                                              ThWindow window, ThShape output_padding) {
    ThShape shape = th_shape(x), filters = th_shape(weight);
    int64_t space_axes = th_min_int(shape.rank - 2, TH_SPACE_AXES);
    if (!th_present(x) ||
        !th_require(th_scope_of(x), !output_padding.rank || output_padding.rank == space_axes,
                    "transposed convolution: output padding needs a size for each axis of space"))
        return x;
    for (int64_t i = 0; i < space_axes; i++) {
        int64_t stride = th_max_int(window.stride[i], 1), extra = output_padding.dims[i];
        int64_t dilation = th_max_int(window.dilation[i], 1);
        th_require(th_scope_of(x), extra >= 0 && extra < th_max_int(stride, dilation),
                   "transposed convolution: output padding must be below the stride or dilation");
        x = th_pad(x, 1 + i, 0, extra / stride, 0); /* the op itself adds less than a stride */
        shape.dims[1 + i] = (shape.dims[1 + i] - 1) * stride + extra + 1 - window.before[i] -
                            window.after[i] + (filters.dims[2 + i] - 1) * dilation;
    }
    shape.dims[th_max_int(shape.rank - 1, 0)] = filters.dims[1] * th_max_int(window.groups, 1);
    x = th_op(TH_OP_CONVOLUTION_INPUT_GRAD, TH_TENSORS(x, weight),
              (ThAttributes){.shape = shape, .window = window});
    return th_present(bias) ? th_add(x, th_reshape(bias, TH_SHAPE(th_dim(x, -1)))) : x;
}

/* `scale` and `shift` are optional, and [width] or [groups, width]. The rows of x fall into that
 * many equal runs, or into those that start at `segments`, int32 [groups + 1] from 0 to the number
 * of rows. So one op is a plain layer norm, or one modulated for each sample of a packed batch. */
typedef struct ThNorm {
    double epsilon;
    bool rms; /* the mean is not subtracted */
    ThTensor scale, shift, segments;
} ThNorm;

static inline ThTensor th_normalize(ThTensor x, ThNorm norm) {
    return th_op(
        TH_OP_NORM, TH_TENSORS(x, norm.scale, norm.shift, norm.segments),
        (ThAttributes){.value = norm.epsilon, .flags = norm.rms ? (uint32_t)TH_NORM_RMS : 0});
}

/* residual + gate * x, with `gate` and `segments` as in ThNorm. `residual` is optional. */
static inline ThTensor th_gated_add(ThTensor residual, ThTensor gate, ThTensor x,
                                    ThTensor segments) {
    return th_op(TH_OP_GATED, TH_TENSORS(x, gate, residual, segments), (ThAttributes){.flags = 0});
}

/* Turns each neighbouring pair of x [..., tokens, heads, d] by an angle [tokens, d/2]. */
static inline ThTensor th_rope(ThTensor x, ThTensor cos, ThTensor sin) {
    return th_op(TH_OP_ROPE, TH_TENSORS(x, cos, sin), (ThAttributes){.flags = 0});
}

/* Which keys a query sees; each part is optional. A query that sees none gives zeros. */
typedef struct ThMask {
    /* int32 [sequences + 1], from 0 to the number of tokens: the one row of the batch holds several
     * sequences end to end, and each attends to itself. */
    ThTensor segments;
    /* int32, broadcast to [batch, queries]: a query sees only the keys before this position. That
     * covers lengths, causal and frame-causal masks, and hidden keys cost no work. */
    ThTensor visible;
    /* Broadcast to [batch, heads, queries, keys] and added to the scores; minus infinity hides. */
    ThTensor bias;
} ThMask;

#define TH_NO_MASK ((ThMask){TH_NONE, TH_NONE, TH_NONE})

/* softmax(scale * q.k) v, for q [batch, queries, heads, d], k [batch, keys, heads, d] and
 * v [batch, keys, heads, e]. The result is [batch, queries, heads, e]. */
static inline ThTensor th_scaled_attention(ThTensor q, ThTensor k, ThTensor v, ThMask mask,
                                           double scale) {
    return th_op(TH_OP_ATTENTION, TH_TENSORS(q, k, v, mask.segments, mask.visible, mask.bias),
                 (ThAttributes){.value = scale});
}

static inline ThTensor th_attention(ThTensor q, ThTensor k, ThTensor v, ThMask mask) {
    return th_scaled_attention(q, k, v, mask, 1 / sqrt((double)th_dim(q, -1)));
}

/* To scores [..., m, n] adds, for query i and key j, queries[i] . table[:, m - 1 + j - i]. So
 * `queries` is [..., m, d], and `table` [..., d, m + n - 1] has a column for each offset j - i. */
static inline ThTensor th_add_relative_scores(ThTensor scores, ThTensor queries, ThTensor table) {
    return th_op(TH_OP_RELATIVE_SCORES, TH_TENSORS(scores, queries, table),
                 (ThAttributes){.flags = 0});
}

typedef struct ThPaths {
    ThTensor total; /* [batch]: the logarithm of the sum, over all paths, of exp(score) */
    ThTensor uses;  /* its derivative: the chance that a path takes each arc. It has no gradient */
} ThPaths;

/* A path starts in state 0, takes `lengths` steps and stops in the state `ends`, both integers
 * [batch]. `arcs` [batch, steps, states, moves] scores going on by 0, 1, ... states in a step, and
 * minus infinity forbids it. With no path, the total is minus infinity and the uses are 0. */
static inline ThPaths th_trellis(ThTensor arcs, ThTensor lengths, ThTensor ends) {
    ThTensor outputs[TH_MAX_OUTPUTS];
    th_record(TH_OP_TRELLIS, TH_TENSORS(arcs, th_cast(lengths, TH_I32), th_cast(ends, TH_I32)),
              (ThAttributes){.flags = 0}, outputs);
    return (ThPaths){outputs[0], th_stop_gradient(outputs[1])};
}

typedef struct ThAdamState {
    ThTensor weight, m, v;
} ThAdamState;

/* One step of AdamW. `settings` is indexed by TH_ADAMW_KEEP and its fellows:
 *     g = GRADIENT_SCALE * gradient;  m += MIX1 * (g - m);  v += MIX2 * (g * g - v)
 *     weight = KEEP * weight - STEP_SIZE * m / (UNBIAS * sqrt(v) + EPSILON) */
static inline ThAdamState th_adamw(ThAdamState old, ThTensor gradient, ThTensor settings) {
    ThTensor outputs[TH_MAX_OUTPUTS];
    th_record(TH_OP_ADAMW, TH_TENSORS(old.weight, old.m, old.v, gradient, settings),
              (ThAttributes){.flags = 0}, outputs);
    return (ThAdamState){outputs[0], outputs[1], outputs[2]};
}

#endif
