/* For back ends: the sizes of a convolution, the same for the op and for both of its gradients. */
#ifndef TRAINHOST_CONVOLUTION_H
#define TRAINHOST_CONVOLUTION_H

#include "kernel.h"

/* Output j reads the inputs j * stride + t * dilation - before, for each t below `taps`. */
typedef struct ThSlide {
    int64_t inputs, outputs, taps, stride, dilation, before, after;
} ThSlide;

typedef struct ThConvolution {
    int64_t batch, groups;
    int64_t in, out;               /* the channels of one group */
    int64_t inputs, outputs, taps; /* the products over the axes */
    ThSlide axes[TH_SPACE_AXES];   /* with fewer axes of space, the first have size 1 */
} ThConvolution;

static inline bool th_op_is_convolution(ThOpCode op) {
    return op >= TH_OP_CONVOLUTION && op <= TH_OP_CONVOLUTION_WEIGHT_GRAD;
}

static inline ThConvolution th_convolution_of_shapes(const ThShape *x, const ThShape *weight,
                                                     const ThWindow *window) {
    int64_t groups = th_max_int(window->groups, 1), unused = TH_SPACE_AXES - (x->rank - 2);
    ThConvolution c = {x->dims[0], groups, weight->dims[1], weight->dims[0] / groups, 1, 1,
                       1,          {{0}}};
    for (int64_t axis = 0; axis < TH_SPACE_AXES; axis++) {
        ThSlide slide = {1, 1, 1, 1, 1, 0, 0};
        int64_t i = axis - unused;
        if (i >= 0) {
            slide.inputs = x->dims[1 + i];
            slide.taps = weight->dims[2 + i];
            slide.stride = th_max_int(window->stride[i], 1);
            slide.dilation = th_max_int(window->dilation[i], 1);
            slide.before = window->before[i];
            slide.after = window->after[i];
        }
        int64_t starts =
            slide.before + slide.inputs + slide.after - (slide.taps - 1) * slide.dilation;
        slide.outputs = th_ceil_div(th_max_int(starts, 0), slide.stride);
        c.inputs *= slide.inputs;
        c.outputs *= slide.outputs;
        c.taps *= slide.taps;
        c.axes[axis] = slide;
    }
    return c;
}

static inline ThConvolution th_convolution_of(const ThCall *call) {
    const ThView *x = call->op == TH_OP_CONVOLUTION_INPUT_GRAD ? call->outputs : call->inputs;
    const ThView *weight =
        call->op == TH_OP_CONVOLUTION_WEIGHT_GRAD ? call->outputs : &call->inputs[1];
    return th_convolution_of_shapes(&x->shape, &weight->shape, &call->attributes.window);
}

/* Each channel has one filter, and no other channel takes part in it. */
static inline bool th_convolution_is_depthwise(const ThConvolution *c) {
    return c->in == 1 && c->out == 1;
}

/* Each output reads just the input at its own place. */
static inline bool th_convolution_is_pointwise(const ThConvolution *c) {
    for (const ThSlide *axis = c->axes; axis < c->axes + TH_SPACE_AXES; axis++)
        if (axis->taps > 1 || axis->stride > 1 || axis->before || axis->after)
            return false;
    return true;
}

#endif
