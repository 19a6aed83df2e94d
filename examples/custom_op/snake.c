#include "snake.h"

#include <trainhost/custom_op.h>

enum { X, A };

/* The kernels rely on what this checks. */
static ThStatus infer(const ThNode *node, ThType *outputs, ThError *error) {
    ThType x = *th_type(node->inputs[X]), a = *th_type(node->inputs[A]);
    if (x.dtype != TH_F32 || a.dtype != TH_F32 || x.shape.rank < 1 || a.shape.rank != 1 ||
        a.shape.dims[0] != x.shape.dims[x.shape.rank - 1])
        return th_refuse(error, "input %s and frequencies %s must be reals of the same channels",
                         th_shape_text(&x.shape).text, th_shape_text(&a.shape).text);
    outputs[0] = x;
    return TH_OK;
}

/* For devices without a kernel, and for `check-plugin` to hold the kernels against. */
static void define(const ThNode *node, ThTensor *outputs) {
    ThTensor x = node->inputs[X], a = node->inputs[A];
    outputs[0] = th_add(x, th_div(th_square(th_sin(th_mul(a, x))), a));
}

/* The host sums the gradient of `a` over the axes that it was broadcast along. */
static void gradient(const ThNode *node, const ThTensor *of_outputs, ThTensor *of_inputs) {
    ThTensor x = node->inputs[X], a = node->inputs[A], dy = of_outputs[0];
    ThTensor slope = th_sin(th_scale(th_mul(a, x), 2));
    ThTensor bump = th_sub(node->outputs[0], x);
    of_inputs[X] = th_mul(dy, th_offset(slope, 1));
    of_inputs[A] = th_mul(dy, th_div(th_sub(th_mul(x, slope), bump), a));
}

static ThStatus snake_on_cpu(const ThCall *call, ThError *error) {
    (void)error;
    const float *x = call->inputs[X].data, *a = call->inputs[A].data;
    float *y = call->outputs[0].data;
    int64_t count = th_shape_count(&call->outputs[0].shape);
    for (int64_t i = 0, channels = call->inputs[A].shape.dims[0]; i < count; i++)
        y[i] = snake_of(x[i], a[i % channels]);
    return TH_OK;
}

static ThKernel kernel(const char *device) {
#ifdef SNAKE_HAS_CUDA
    if (!strcmp(device, "cuda"))
        return snake_on_cuda;
#endif
    return !strcmp(device, "cpu") ? snake_on_cpu : NULL;
}

const ThOp snake_op = {sizeof(ThOp), "snake", infer, define, gradient, kernel};
