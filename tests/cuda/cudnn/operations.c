/* What the stand-in's operations compute, in plain loops. */
#include <math.h>

#include "stand_in.h"

#define OPERATION(name) CUDNN_ATTR_OPERATION_##name

static int64_t count_of(const Values *values) {
    return th_shape_count(&values->shape);
}

/* A row along the last axis. An axis of size 1 is broadcast. */
static const float *row_of(const Values *values, const ThShape *whole, int64_t row) {
    const int64_t *own = values->shape.dims;
    int64_t offset = 0, span = own[whole->rank - 1];
    for (int64_t axis = whole->rank - 2; axis >= 0; axis--) {
        offset += own[axis] > 1 ? row % whole->dims[axis] * span : 0;
        row /= whole->dims[axis];
        span *= own[axis];
    }
    return values->items + offset;
}

static float apply(int64_t mode, float x, float other, float condition) {
    switch (mode) {
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_ADD: return x + other;
    case CUDNN_POINTWISE_SUB: return x - other;
    case CUDNN_POINTWISE_MUL: return x * other;
    case CUDNN_POINTWISE_DIV: return x / other;
    case CUDNN_POINTWISE_EXP: return expf(x);
    case CUDNN_POINTWISE_LOG: return logf(x);
    case CUDNN_POINTWISE_CMP_LT: return x < other ? 1 : 0;
    case CUDNN_POINTWISE_LOGICAL_AND: return x != 0 && other != 0 ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return condition != 0 ? x : other;
    default: return NAN;
    }
}

static void run_pointwise(Execution *e, const Described *op) {
    const Described *how = linked_to(op, OPERATION(POINTWISE_PW_DESCRIPTOR), 0);
    int64_t mode = number_of(how, CUDNN_ATTR_POINTWISE_MODE),
            axis = number_of(how, CUDNN_ATTR_POINTWISE_AXIS);
    const Values *x = read_tensor(e, op, OPERATION(POINTWISE_XDESC));
    const Values *other = read_tensor(e, op, OPERATION(POINTWISE_BDESC));
    const Values *condition = read_tensor(e, op, OPERATION(POINTWISE_TDESC));
    Values *y = new_result(e, op, OPERATION(POINTWISE_YDESC));
    int64_t last = y->shape.rank - 1, width = y->shape.dims[last], rows = count_of(y) / width;
    int64_t step = other && other->shape.dims[last] > 1;
    for (int64_t row = 0; row < rows; row++) {
        const float *xs = row_of(x, &y->shape, row),
                    *others = row_of(other ? other : x, &y->shape, row);
        const float *conditions = row_of(condition ? condition : x, &y->shape, row);
        for (int64_t i = 0; i < width; i++)
            y->items[row * width + i] = mode == CUDNN_POINTWISE_GEN_INDEX
                                            ? (float)(axis == 3 ? i : row % y->shape.dims[2])
                                            : apply(mode, xs[i], others[i * step], conditions[i]);
    }
    finish_result(e, NULL);
}

static void run_reduction(Execution *e, const Described *op) {
    bool is_max = number_of(linked_to(op, OPERATION(REDUCTION_DESC), 0),
                            CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_MAX;
    const Values *x = read_tensor(e, op, OPERATION(REDUCTION_XDESC));
    Values *y = new_result(e, op, OPERATION(REDUCTION_YDESC));
    for (int64_t row = 0, rows = count_of(y), width = x->shape.dims[3]; row < rows; row++) {
        const float *xs = x->items + row * width;
        y->items[row] = xs[0];
        for (int64_t i = 1; i < width; i++)
            y->items[row] = is_max ? fmaxf(y->items[row], xs[i]) : y->items[row] + xs[i];
    }
    finish_result(e, NULL);
}

/* A reshape is another view of the same memory. The only one in use exchanges the last two axes. */
static void run_reshape(Execution *e, const Described *op) {
    const int64_t *from =
        attribute_of(linked_to(op, OPERATION(RESHAPE_XDESC), 0), CUDNN_ATTR_TENSOR_STRIDES)->values;
    const int64_t *to =
        attribute_of(linked_to(op, OPERATION(RESHAPE_YDESC), 0), CUDNN_ATTR_TENSOR_STRIDES)->values;
    if (from[2] != to[3] || from[3] != to[2])
        emulator_fault("cuDNN: this reshape is no transpose");
    const Values *x = read_tensor(e, op, OPERATION(RESHAPE_XDESC));
    Values *y = new_result(e, op, OPERATION(RESHAPE_YDESC));
    int64_t rows = x->shape.dims[2], columns = x->shape.dims[3];
    for (int64_t row = 0, all = count_of(x) / columns; row < all; row++)
        for (int64_t i = 0, first = row / rows * columns * rows + row % rows; i < columns; i++)
            y->items[first + i * rows] = x->items[row * columns + i];
    finish_result(e, NULL);
}

static int64_t true_size(const Values *counts, int64_t sample, int64_t size) {
    if (counts && (counts->items[sample] < 1 || counts->items[sample] > (float)size))
        emulator_fault("cuDNN: a length of %g does not fit %lld", counts->items[sample],
                       (long long)size);
    return counts ? th_min_int((int64_t)counts->items[sample], size) : size;
}

/* Terms past the true depth are 0 times the padding, which a kernel would load with its tile. */
static void run_product(Execution *e, const Described *op) {
    const Values *a = read_tensor(e, op, OPERATION(MATMUL_ADESC)),
                 *b = read_tensor(e, op, OPERATION(MATMUL_BDESC));
    const Values *row_counts = read_tensor(e, op, OPERATION(MATMUL_GEMM_M_OVERRIDE_DESC));
    const Values *column_counts = read_tensor(e, op, OPERATION(MATMUL_GEMM_N_OVERRIDE_DESC));
    const Values *depths = read_tensor(e, op, OPERATION(MATMUL_GEMM_K_OVERRIDE_DESC));
    Values *c = new_result(e, op, OPERATION(MATMUL_CDESC));
    const int64_t *dims = c->shape.dims, depth = a->shape.dims[3];
    for (int64_t matrix = 0; matrix < dims[0] * dims[1]; matrix++) {
        int64_t sample = matrix / dims[1], rows = true_size(row_counts, sample, dims[2]);
        int64_t columns = true_size(column_counts, sample, dims[3]),
                terms = true_size(depths, sample, depth);
        for (int64_t row = matrix * dims[2]; row < matrix * dims[2] + rows; row++)
            for (int64_t k = 0; k < depth; k++) {
                float factor = k < terms ? a->items[row * depth + k] : 0;
                for (int64_t i = 0; i < columns; i++)
                    c->items[row * dims[3] + i] +=
                        factor * b->items[(matrix * depth + k) * dims[3] + i];
            }
    }
    finish_result(e, row_counts);
}

/* ---- Convolution, of tensors [batch, channels, space...] ---- */

/* The input pixel that an output pixel reads with a tap, or -1. */
static int64_t pixel_read(const Described *window, const ThShape *const shapes[3], int64_t pixel,
                          int64_t tap) {
    int64_t number = 0, span = 1;
    for (int64_t i = shapes[0]->rank - 3; i >= 0; i--) {
        int64_t inputs = shapes[0]->dims[2 + i], taps = shapes[1]->dims[2 + i],
                outputs = shapes[2]->dims[2 + i];
        int64_t stride = attribute_of(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)->values[i];
        int64_t dilation = attribute_of(window, CUDNN_ATTR_CONVOLUTION_DILATIONS)->values[i];
        int64_t before = attribute_of(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)->values[i];
        int64_t after = attribute_of(window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)->values[i];
        int64_t at = pixel % outputs * stride + tap % taps * dilation - before;
        if (outputs != (before + inputs + after - (taps - 1) * dilation - 1) / stride + 1)
            emulator_fault("cuDNN: a convolution's output has the wrong size");
        if (at < 0 || at >= inputs)
            return -1;
        number += at * span;
        span *= inputs, pixel /= outputs, tap /= taps;
    }
    return number;
}

/* Each of x, w and y is the sum of products of the other two. `names` ends with the window's. */
static void run_convolution(Execution *e, const Described *op,
                            const cudnnBackendAttributeName_t names[4], int result) {
    const Values *tensors[3];
    int first = (result + 1) % 3, second = (result + 2) % 3;
    tensors[first] = read_tensor(e, op, names[first]);
    tensors[second] = read_tensor(e, op, names[second]);
    tensors[result] = new_result(e, op, names[result]);
    const ThShape *const shapes[] = {&tensors[0]->shape, &tensors[1]->shape, &tensors[2]->shape};
    int64_t batch = shapes[0]->dims[0], in = shapes[1]->dims[1], out = shapes[1]->dims[0];
    int64_t inputs = count_of(tensors[0]) / batch / in, taps = count_of(tensors[1]) / out / in;
    int64_t outputs = count_of(tensors[2]) / batch / out;
    for (int64_t pair = 0; pair < outputs * taps; pair++) {
        int64_t from = pixel_read(linked_to(op, names[3], 0), shapes, pair / taps, pair % taps);
        for (int64_t i = 0; from >= 0 && i < batch * out * in; i++) {
            int64_t at[] = {(i / in / out * in + i % in) * inputs + from,
                            i % (out * in) * taps + pair % taps, i / in * outputs + pair / taps};
            tensors[result]->items[at[result]] +=
                tensors[first]->items[at[first]] * tensors[second]->items[at[second]];
        }
    }
    finish_result(e, NULL);
}

#define CONVOLUTION(way, x, w, y)                                                                  \
    (const cudnnBackendAttributeName_t[]) {                                                        \
        OPERATION(CONVOLUTION_##way##_##x), OPERATION(CONVOLUTION_##way##_##w),                    \
            OPERATION(CONVOLUTION_##way##_##y), OPERATION(CONVOLUTION_##way##_CONV_DESC)           \
    }

void run_operation(Execution *e, const Described *op) {
    switch (op->type) {
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: run_pointwise(e, op); break;
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: run_reduction(e, op); break;
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: run_reshape(e, op); break;
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: run_product(e, op); break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        run_convolution(e, op, CONVOLUTION(FORWARD, X, W, Y), 2);
        break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        run_convolution(e, op, CONVOLUTION(BWD_DATA, DX, W, DY), 0);
        break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        run_convolution(e, op, CONVOLUTION(BWD_FILTER, X, DW, DY), 1);
        break;
    default: emulator_fault("cuDNN: the stand-in has no operation %d", op->type);
    }
}
