/* PyTorch's pooling, for x [batch, space..., channels] with one to three axes of space. A box's
 * maximum or mean is found one axis at a time, from views of x. */
#ifndef TRAINHOST_POOLING_H
#define TRAINHOST_POOLING_H

#include "custom_op.h"
#include "interpolation.h"

/* For each axis of space in order. What is left at 0 has PyTorch's default. */
typedef struct ThPooling {
    int32_t stride[TH_SPACE_AXES];   /* by default the size of the window */
    int32_t padding[TH_SPACE_AXES];  /* on both sides; at most half of the window */
    int32_t dilation[TH_SPACE_AXES]; /* only for a maximum */
    bool ceil_mode;                  /* the last window may hang over the end */
    bool excludes_padding;           /* count_include_pad=False: a mean is of real elements only */
} ThPooling;

/* ---- Parts ---- */

typedef struct ThPoolingAxis {
    int64_t axis, inputs, outputs, taps, stride, padding, dilation;
} ThPoolingAxis;

/* False after a mistake. */
static inline bool th_pooling_axes(ThTensor x, ThShape taps, ThPooling pooling,
                                   ThPoolingAxis *axes) {
    if (!th_require_space(x, taps, "pooling"))
        return false;
    for (int64_t i = 0; i < taps.rank; i++) {
        ThPoolingAxis *a = &axes[i];
        a->axis = 1 + i;
        a->inputs = th_dim(x, a->axis);
        a->taps = taps.dims[i];
        a->stride = pooling.stride[i] ? pooling.stride[i] : a->taps;
        a->padding = pooling.padding[i];
        a->dilation = pooling.dilation[i] ? pooling.dilation[i] : 1;
        if (!th_require(th_scope_of(x),
                        a->stride > 0 && a->dilation > 0 && a->padding >= 0 &&
                            a->padding <= a->taps / 2,
                        "pooling: stride, dilation and padding cannot be negative, nor the padding "
                        "more than half of the window"))
            return false;
        int64_t room = a->inputs + 2 * a->padding - (a->taps - 1) * a->dilation - 1;
        room += pooling.ceil_mode ? a->stride - 1 : 0;
        if (!th_require(th_scope_of(x), room >= 0,
                        "pooling: axis %lld, of size %lld, is too small for its window",
                        (long long)a->axis, (long long)a->inputs))
            return false;
        /* No window starts in the padding at the end. */
        a->outputs =
            th_min_int(room / a->stride + 1, th_ceil_div(a->inputs + a->padding, a->stride));
    }
    return true;
}

/* Pads the axis and splits it into [steps, stride], so that each tap of all windows is a view. */
static inline ThTensor th_pooling_steps(ThTensor x, ThPoolingAxis a, double filler) {
    int64_t steps = a.outputs + (a.taps - 1) * a.dilation / a.stride;
    int64_t after = steps * a.stride - a.padding - a.inputs;
    x = th_slice(x, a.axis, 0, a.inputs + th_min_int(after, 0));
    x = th_pad(x, a.axis, a.padding, th_max_int(after, 0), filler);
    return th_replace_axis(x, a.axis, TH_SHAPE(steps, a.stride));
}

/* Combines the taps of each window in their order. */
static inline ThTensor th_pooling_fold(ThTensor steps, ThPoolingAxis a,
                                       ThTensor (*combine)(ThTensor so_far, ThTensor next)) {
    ThTensor result = TH_NONE, run = TH_NONE;
    for (int64_t tap = 0, step = -1; tap < a.taps; tap++) {
        if (step != tap * a.dilation / a.stride) { /* taps that share it share one gradient too */
            step = tap * a.dilation / a.stride;
            run = th_slice(steps, a.axis, step, a.outputs);
        }
        ThTensor next = th_at(run, a.axis + 1, tap * a.dilation % a.stride);
        result = tap ? combine(result, next) : next;
    }
    return result;
}

static inline void th_define_first_maximum(const ThNode *node, ThTensor *outputs) {
    outputs[0] = th_maximum(node->inputs[0], node->inputs[1]);
}

static inline void th_first_maximum_gradient(const ThNode *node, const ThTensor *of_outputs,
                                             ThTensor *of_inputs) {
    ThTensor second_wins = node->inputs[2], zero = th_like(of_outputs[0], 0);
    of_inputs[0] = th_select(second_wins, zero, of_outputs[0]);
    of_inputs[1] = th_select(second_wins, of_outputs[0], zero);
}

/* As th_maximum, but at a tie `a` gets all of the gradient, for which only a mask is kept. */
static inline ThTensor th_first_maximum(ThTensor a, ThTensor b) {
    static const ThOp op = {
        sizeof(ThOp), "max_pool", NULL, th_define_first_maximum, th_first_maximum_gradient, NULL};
    ThTensor second_wins = th_less(a, b);
    return th_custom(&op, TH_TENSORS(a, b, second_wins));
}

static inline ThTensor th_pooling_add(ThTensor a, ThTensor b) {
    return th_add(a, b);
}

/* How many elements the mean of window `output` divides by. */
static inline int64_t th_pooling_divisor(ThPoolingAxis a, int64_t output, bool excludes_padding) {
    int64_t margin = excludes_padding ? 0 : a.padding, start = output * a.stride - a.padding;
    return th_min_int(start + a.taps, a.inputs + margin) - th_max_int(start, -margin);
}

/* Output i is the mean from floor(i n / outputs) up to ceil((i + 1) n / outputs). */
static inline ThTensor th_adaptive_mean_along(ThTensor x, int64_t axis, int64_t outputs) {
    int64_t inputs = th_dim(x, axis), taps = th_ceil_div(inputs, outputs) + 1;
    if (inputs % outputs == 0)
        return th_mean(th_replace_axis(x, axis, TH_SHAPE(outputs, inputs / outputs)), axis + 1);
    int64_t entries = taps * outputs, *places = TH_SCRATCH(th_scope_of(x), int64_t, entries);
    double *weights = TH_SCRATCH(th_scope_of(x), double, entries);
    for (int64_t i = 0; places && weights && i < outputs; i++) {
        int64_t first = i * inputs / outputs;
        int64_t count = th_ceil_div((i + 1) * inputs, outputs) - first;
        for (int64_t tap = 0; tap < taps; tap++) {
            places[tap * outputs + i] = first + th_min_int(tap, count - 1);
            weights[tap * outputs + i] = tap < count ? 1 / (double)count : 0;
        }
    }
    return th_blend_along(x, axis, TH_SHAPE(taps, outputs), places, weights);
}

/* ---- The layers ---- */

/* th_max_pool(x, TH_SHAPE(3, 3), (ThPooling){.stride = {2, 2}, .padding = {1, 1}})
 * Of equal elements the first has the gradient, as in PyTorch: hence the last axis goes first. */
static inline ThTensor th_max_pool(ThTensor x, ThShape taps, ThPooling pooling) {
    ThPoolingAxis axes[TH_SPACE_AXES];
    if (!th_pooling_axes(x, taps, pooling, axes))
        return x;
    x = th_dtype_is_float(th_dtype(x)) ? x : th_cast(x, TH_F32);
    for (int64_t i = taps.rank - 1; i >= 0; i--)
        x = th_pooling_fold(th_pooling_steps(x, axes[i], -INFINITY), axes[i], th_first_maximum);
    return x;
}

static inline ThTensor th_avg_pool(ThTensor x, ThShape taps, ThPooling pooling) {
    ThPoolingAxis axes[TH_SPACE_AXES];
    if (!th_pooling_axes(x, taps, pooling, axes))
        return x;
    ThScope s = th_scope_of(x);
    x = th_dtype_is_float(th_dtype(x)) ? x : th_cast(x, TH_F32);
    ThTensor divisors = th_like(x, 1);
    for (int64_t i = 0; i < taps.rank; i++) {
        ThPoolingAxis a = axes[i];
        double *counts = TH_SCRATCH(s, double, a.outputs);
        if (!th_require(s, a.dilation == 1, "pooling: a mean has no dilation"))
            return x;
        for (int64_t j = 0; j < a.outputs; j++)
            counts[j] = (double)th_pooling_divisor(a, j, pooling.excludes_padding);
        divisors = th_mul(divisors, th_reals_along(x, a.axis, TH_SHAPE(a.outputs), counts));
        x = th_pooling_steps(x, a, 0);
        x = a.taps == a.stride ? th_sum(x, a.axis + 1) : th_pooling_fold(x, a, th_pooling_add);
    }
    return th_div(x, divisors);
}

/* To the given sizes of space. All of them 1 is the global mean. */
static inline ThTensor th_adaptive_avg_pool(ThTensor x, ThShape sizes) {
    if (!th_require_space(x, sizes, "adaptive pooling"))
        return x;
    for (int64_t i = 0; i < sizes.rank; i++)
        if (th_dim(x, 1 + i) != sizes.dims[i])
            x = th_adaptive_mean_along(x, 1 + i, sizes.dims[i]);
    return x;
}

#endif
