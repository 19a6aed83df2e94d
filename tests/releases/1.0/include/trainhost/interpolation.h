/* PyTorch's interpolate, and its kinds of padding that copy from the tensor itself. */
#ifndef TRAINHOST_INTERPOLATION_H
#define TRAINHOST_INTERPOLATION_H

#include "ops.h"

typedef int32_t ThInterpolation;
enum {
    TH_NEAREST = 0,
    TH_NEAREST_EXACT = 1,
    TH_LINEAR = 2,         /* also bilinear and trilinear; without antialiasing */
    TH_LINEAR_ALIGNED = 3, /* align_corners=True */
};

typedef int32_t ThEdges;
enum { TH_REPLICATE = 0, TH_REFLECT = 1, TH_CIRCULAR = 2 };

/* ---- Parts ---- */

/* Whether x is [batch, space..., channels], with a positive size in `sizes` for each axis of space.
 * If not, that is a mistake of `what`. */
static inline bool th_require_space(ThTensor x, ThShape sizes, const char *what) {
    ThShape shape = th_shape(x);
    bool fits = sizes.rank >= 1 && sizes.rank <= TH_SPACE_AXES && shape.rank == sizes.rank + 2;
    for (int64_t i = 0; fits && i < sizes.rank; i++)
        fits = sizes.dims[i] > 0 && shape.dims[1 + i] > 0;
    if (!fits && th_present(x))
        th_require(th_scope_of(x), false,
                   "%s: input %s must be [batch, space..., channels], and %s a positive size for "
                   "each of its 1 to %d axes of space",
                   what, th_shape_text(&shape).text, th_shape_text(&sizes).text, TH_SPACE_AXES);
    return fits && !th_failed(th_scope_of(x));
}

/* A constant whose axes broadcast in the place of x's `axis`. */
static inline ThTensor th_reals_along(ThTensor x, int64_t axis, ThShape shape,
                                      const double *values) {
    for (int64_t later = axis + 1; later < th_rank(x) && shape.rank < TH_MAX_RANK; later++)
        shape.dims[shape.rank++] = 1;
    return th_reals(th_scope_of(x), shape, values);
}

/* Each output is a weighted sum of some places of `axis`. Both tables are [taps, outputs]. */
static inline ThTensor th_blend_along(ThTensor x, int64_t axis, ThShape table,
                                      const int64_t *places, const double *weights) {
    ThTensor taken = th_take(x, axis, th_constant(th_scope_of(x), TH_I64, table, places));
    return th_sum(th_mul(taken, th_reals_along(x, axis, table, weights)), axis);
}

/* Places are worked out in float32, as PyTorch does: exact ones would sometimes differ. */
static inline int64_t th_nearest_place(int64_t output, int64_t inputs, int64_t outputs,
                                       ThInterpolation mode) {
    float step = (float)inputs / (float)outputs;
    float middle = (float)output + (mode == TH_NEAREST_EXACT ? 0.5f : 0);
    return th_min_int((int64_t)(middle * step), inputs - 1);
}

static inline float th_linear_place(int64_t output, int64_t inputs, int64_t outputs,
                                    ThInterpolation mode) {
    if (mode == TH_LINEAR_ALIGNED)
        return outputs > 1 ? (float)(inputs - 1) / (float)(outputs - 1) * (float)output : 0;
    return fmaxf((float)inputs / (float)outputs * ((float)output + 0.5f) - 0.5f, 0);
}

static inline ThTensor th_nearest_along(ThTensor x, int64_t axis, int64_t outputs,
                                        ThInterpolation mode) {
    int64_t inputs = th_dim(x, axis), *places = TH_SCRATCH(th_scope_of(x), int64_t, outputs);
    bool only_repeats = outputs % inputs == 0;
    for (int64_t i = 0; places && i < outputs; i++) {
        places[i] = th_nearest_place(i, inputs, outputs, mode);
        only_repeats = only_repeats && places[i] == i / (outputs / inputs);
    }
    if (only_repeats)
        return th_repeat(x, axis, outputs / inputs);
    return th_take(x, axis, th_constant(th_scope_of(x), TH_I64, TH_SHAPE(outputs), places));
}

static inline ThTensor th_linear_along(ThTensor x, int64_t axis, int64_t outputs,
                                       ThInterpolation mode) {
    int64_t inputs = th_dim(x, axis), *places = TH_SCRATCH(th_scope_of(x), int64_t, 2 * outputs);
    double *weights = TH_SCRATCH(th_scope_of(x), double, 2 * outputs);
    for (int64_t i = 0; places && weights && i < outputs; i++) {
        double place = th_linear_place(i, inputs, outputs, mode);
        places[i] = th_min_int((int64_t)place, inputs - 1);
        places[outputs + i] = th_min_int(places[i] + 1, inputs - 1);
        weights[outputs + i] = fmin(place - (double)places[i], 1);
        weights[i] = 1 - weights[outputs + i];
    }
    return th_blend_along(x, axis, TH_SHAPE(2, outputs), places, weights);
}

/* ---- The layers ---- */

/* x [batch, space..., channels] at other sizes of space: interpolate(x, size=sizes). */
static inline ThTensor th_interpolate(ThTensor x, ThShape sizes, ThInterpolation mode) {
    if (!th_require_space(x, sizes, "interpolation") ||
        !th_require(th_scope_of(x), mode >= TH_NEAREST && mode <= TH_LINEAR_ALIGNED,
                    "interpolation: there is no mode %d", mode))
        return x;
    for (int64_t i = 0; i < sizes.rank; i++)
        if (th_dim(x, 1 + i) != sizes.dims[i])
            x = (mode < TH_LINEAR ? th_nearest_along : th_linear_along)(x, 1 + i, sizes.dims[i],
                                                                        mode);
    return x;
}

/* The same with a whole scale_factor for every axis of space. */
static inline ThTensor th_upsample(ThTensor x, int64_t factor, ThInterpolation mode) {
    ThShape sizes = {th_max_int(th_rank(x) - 2, 0), {0}};
    for (int64_t i = 0; i < sizes.rank; i++)
        sizes.dims[i] = factor * th_dim(x, 1 + i);
    return th_interpolate(x, sizes, mode);
}

/* As th_pad, but the new positions are copies of old ones. */
static inline ThTensor th_pad_edges(ThTensor x, int64_t axis, int64_t before, int64_t after,
                                    ThEdges edges) {
    int64_t size = th_dim(x, axis), total = before + size + after;
    int64_t most = edges == TH_REPLICATE && size > 0 ? INT32_MAX : size - (edges == TH_REFLECT);
    if (!th_present(x) ||
        !th_require(th_scope_of(x), edges >= TH_REPLICATE && edges <= TH_CIRCULAR,
                    "padding: there is no kind %d", edges) ||
        !th_require(th_scope_of(x),
                    th_min_int(before, after) >= 0 && th_max_int(before, after) <= most,
                    "padding: an axis of size %lld cannot give %lld and %lld positions",
                    (long long)size, (long long)before, (long long)after))
        return x;
    int64_t *places = TH_SCRATCH(th_scope_of(x), int64_t, total);
    for (int64_t i = 0; places && i < total; i++) {
        int64_t place = i - before, edge = th_min_int(th_max_int(place, 0), size - 1);
        places[i] = edges == TH_REPLICATE ? edge
                    : edges == TH_REFLECT ? 2 * edge - place
                                          : (place + size) % size;
    }
    return th_take(x, axis, th_constant(th_scope_of(x), TH_I64, TH_SHAPE(total), places));
}

#endif
