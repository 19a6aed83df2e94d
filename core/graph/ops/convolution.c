/* Convolution and its transpose, each of which is the gradient of the other's input. */
#include <trainhost/convolution.h>

#include "graph/ops/ops.h"

enum { X, WEIGHT, BIAS };

static ThConvolution sizes_of(const ThNode *node) {
    ThShape x = th_shape(node->inputs[X]), weight = th_shape(node->inputs[WEIGHT]);
    return th_convolution_of_shapes(&x, &weight, &node->attributes.window);
}

/* `weight_axes` names the first two. */
static ThStatus check_window(const ThNode *node, const char *weight_axes, ThError *error) {
    ThTensor x = node->inputs[X], weight = node->inputs[WEIGHT];
    const ThWindow *window = &node->attributes.window;
    int64_t space_axes = th_rank(x) - 2;
    if (space_axes < 1 || space_axes > TH_SPACE_AXES || th_rank(weight) != th_rank(x))
        return th_refuse(error,
                         "input %s and weight %s must be [batch, space..., in] and "
                         "[%s / groups, taps...], with 1 to %d axes of space",
                         SHAPE_OF(x), SHAPE_OF(weight), weight_axes, TH_SPACE_AXES);
    if (window->groups < 0)
        return th_refuse(error, "the number of groups cannot be negative");
    for (int64_t i = 0; i < TH_SPACE_AXES; i++) {
        int32_t any =
            window->stride[i] | window->dilation[i] | window->before[i] | window->after[i];
        if (any < 0)
            return th_refuse(error, "stride, dilation and padding cannot be negative");
        if (any && i >= space_axes)
            return th_refuse(error, "the window has %lld axes of space, but the input only %lld",
                             (long long)i + 1, (long long)space_axes);
    }
    return TH_OK;
}

static ThStatus infer_convolution(const ThNode *node, ThType *outputs, ThError *error) {
    ThTensor x = node->inputs[X], weight = node->inputs[WEIGHT], bias = node->inputs[BIAS];
    int64_t space_axes = th_rank(x) - 2;
    TH_TRY(check_window(node, "out, in", error));
    ThConvolution c = sizes_of(node);
    if (th_dim(x, -1) != c.groups * c.in || th_dim(weight, 0) % c.groups || th_count(weight) == 0)
        return th_refuse(error, "input %s, channels last, does not fit weight %s in %lld group%s",
                         SHAPE_OF(x), SHAPE_OF(weight), (long long)c.groups,
                         c.groups == 1 ? "" : "s");
    if (th_present(bias) && !has_shape(bias, TH_SHAPE(th_dim(weight, 0))))
        return th_refuse(error, "bias %s does not fit weight %s", SHAPE_OF(bias), SHAPE_OF(weight));
    if (c.outputs == 0)
        return th_refuse(error, "input %s, with its padding, is too small for weight %s",
                         SHAPE_OF(x), SHAPE_OF(weight));
    outputs[0] = type_of(x);
    for (int64_t i = 0; i < space_axes; i++)
        outputs[0].shape.dims[1 + i] = c.axes[TH_SPACE_AXES - space_axes + i].outputs;
    outputs[0].shape.dims[1 + space_axes] = th_dim(weight, 0);
    return TH_OK;
}

/* [outputs, taps]: the places that each output reads, counted with the padding. */
static ThTensor places_read(ThScope s, ThSlide slide) {
    int64_t *places = TH_SCRATCH(s, int64_t, slide.outputs * slide.taps);
    for (int64_t i = 0; places && i < slide.outputs * slide.taps; i++)
        places[i] = i / slide.taps * slide.stride + i % slide.taps * slide.dilation;
    return th_constant(s, TH_I64, TH_SHAPE(slide.outputs, slide.taps), places);
}

/* Replaces an axis by two: the outputs, and the taps of each. */
static ThTensor unfold(ThScope s, ThTensor x, int64_t axis, ThSlide slide) {
    x = th_pad(x, axis, slide.before, slide.after, 0);
    return th_take(x, axis, places_read(s, slide));
}

static void define_convolution(const ThNode *node, ThTensor *outputs) {
    ThConvolution c = sizes_of(node);
    ThType result;
    ThError error;
    if (infer_convolution(node, &result, &error) != TH_OK)
        return;
    ThTensor x = th_reshape(node->inputs[X], TH_SHAPE(c.batch, c.axes[0].inputs, c.axes[1].inputs,
                                                      c.axes[2].inputs, c.groups * c.in));
    for (int64_t axis = TH_SPACE_AXES - 1; axis >= 0; axis--) {
        ThSlide slide = c.axes[axis];
        bool is_idle = slide.taps == 1 && slide.stride == 1 && slide.outputs == slide.inputs;
        x = is_idle ? th_unsqueeze(x, 2 + axis) : unfold(node->scope, x, 1 + axis, slide);
    }
    ThTensor patches = th_reshape(th_permute(x, TH_SHAPE(0, 1, 3, 5, 7, 2, 4, 6)),
                                  TH_SHAPE(c.batch * c.outputs, c.groups, c.in * c.taps));
    ThTensor filters = th_reshape(node->inputs[WEIGHT], TH_SHAPE(c.groups, c.out, c.in * c.taps));
    ThTensor y = th_matmul(th_transpose(patches, 0, 1), th_transpose(filters, 1, 2));
    y = th_reshape(th_transpose(y, 0, 1), result.shape);
    outputs[0] = th_present(node->inputs[BIAS]) ? th_add(y, node->inputs[BIAS]) : y;
}

static void convolution_gradient(const ThNode *node, const ThTensor *of_outputs,
                                 ThTensor *of_inputs) {
    ThTensor x = node->inputs[X], weight = node->inputs[WEIGHT], dy = of_outputs[0];
    ThAttributes attributes = node->attributes;
    of_inputs[BIAS] = dy;
    attributes.shape = th_shape(weight);
    of_inputs[WEIGHT] = th_op(TH_OP_CONVOLUTION_WEIGHT_GRAD, TH_TENSORS(x, dy), attributes);
    attributes.shape = th_shape(x);
    of_inputs[X] = th_op(TH_OP_CONVOLUTION_INPUT_GRAD, TH_TENSORS(dy, weight), attributes);
}

/* ---- The transpose: x, weight ---- */

/* Those of the convolution that goes the other way. */
static ThConvolution transposed_sizes(const ThNode *node) {
    ThShape weight = th_shape(node->inputs[WEIGHT]);
    return th_convolution_of_shapes(&node->attributes.shape, &weight, &node->attributes.window);
}

static ThStatus infer_transposed(const ThNode *node, ThType *outputs, ThError *error) {
    ThTensor x = node->inputs[X], weight = node->inputs[WEIGHT];
    const ThShape *shape = &node->attributes.shape;
    TH_TRY(check_window(node, "in, out", error));
    int64_t groups = th_max_int(node->attributes.window.groups, 1), last = th_rank(x) - 1;
    if (th_dim(x, -1) != th_dim(weight, 0) || th_dim(x, -1) % groups || th_count(weight) == 0)
        return th_refuse(error, "input %s, channels last, does not fit weight %s in %lld group%s",
                         SHAPE_OF(x), SHAPE_OF(weight), (long long)groups, groups == 1 ? "" : "s");
    bool fits = shape->rank == th_rank(x) && shape->dims[0] == th_dim(x, 0) &&
                shape->dims[last] == groups * th_dim(weight, 1);
    for (int64_t axis = 1; fits && axis < last; axis++)
        fits = shape->dims[axis] > 0 && th_dim(x, axis) > 0 &&
               transposed_sizes(node).axes[TH_SPACE_AXES - last + axis].outputs == th_dim(x, axis);
    if (!fits)
        return th_refuse(error, "input %s, less its padding, is too small for a result %s",
                         SHAPE_OF(x), th_shape_text(shape).text);
    outputs[0] = (ThType){th_dtype(x), *shape};
    return TH_OK;
}

/* The reverse of `unfold`, for x [batch, space..., channels] whose axis has [outputs * taps]. */
static ThTensor fold(ThScope s, ThTensor x, int64_t axis, ThSlide slide) {
    ThShape along = TH_SHAPE(1, 1, 1, 1, 1);
    along.dims[axis] = slide.outputs * slide.taps;
    x = th_scatter_add(x, axis, th_reshape(places_read(s, slide), along),
                       slide.before + slide.inputs + slide.after);
    return th_slice(x, axis, slide.before, slide.inputs);
}

static void define_transposed(const ThNode *node, ThTensor *outputs) {
    ThConvolution c = transposed_sizes(node);
    const ThSlide *a = c.axes;
    ThTensor x = th_reshape(node->inputs[X], TH_SHAPE(c.batch * c.outputs, c.groups, c.out));
    ThTensor filters = th_reshape(node->inputs[WEIGHT], TH_SHAPE(c.groups, c.out, c.in * c.taps));
    ThTensor y = th_transpose(th_matmul(th_transpose(x, 0, 1), filters), 0, 1);
    y = th_reshape(y, TH_SHAPE(c.batch, a[0].outputs, a[1].outputs, a[2].outputs, c.groups * c.in,
                               a[0].taps, a[1].taps, a[2].taps));
    y = th_reshape(th_permute(y, TH_SHAPE(0, 1, 5, 2, 6, 3, 7, 4)),
                   TH_SHAPE(c.batch, a[0].outputs * a[0].taps, a[1].outputs * a[1].taps,
                            a[2].outputs * a[2].taps, c.groups * c.in));
    for (int64_t axis = 0; axis < TH_SPACE_AXES; axis++)
        y = fold(node->scope, y, 1 + axis, a[axis]);
    outputs[0] = th_reshape(y, node->attributes.shape);
}

static void transposed_gradient(const ThNode *node, const ThTensor *of_outputs,
                                ThTensor *of_inputs) {
    ThTensor x = node->inputs[X], weight = node->inputs[WEIGHT], dy = of_outputs[0];
    ThAttributes attributes = node->attributes;
    attributes.shape = th_shape(weight);
    of_inputs[WEIGHT] = th_op(TH_OP_CONVOLUTION_WEIGHT_GRAD, TH_TENSORS(dy, x), attributes);
    of_inputs[X] = th_convolve(dy, weight, TH_NONE, attributes.window);
}

static ThStatus infer_gradient(const ThNode *node, ThType *outputs, ThError *error) {
    (void)error;
    outputs[0] = (ThType){th_dtype(node->inputs[0]), node->attributes.shape};
    return TH_OK;
}

const BuiltinOp convolution_ops[] = {
    {TH_OP_CONVOLUTION,
     OP("convolution", infer_convolution, define_convolution, convolution_gradient), 3,
     .optional = INPUT(BIAS), .promoted = ALL_INPUTS, .is_real = true},
    {TH_OP_CONVOLUTION_INPUT_GRAD,
     OP("transposed convolution", infer_transposed, define_transposed, transposed_gradient), 2,
     .promoted = ALL_INPUTS, .is_real = true},
    {TH_OP_CONVOLUTION_WEIGHT_GRAD, OP("convolution's weight gradient", infer_gradient), 2},
    {0},
};
