/* Matrix products and linear layers. */
#include <trainhost/scalar.h>

#include "blocks.h"
#include "views.h"

/* The stride of an axis with one position is free, and may as well be the 1 that kernels want. */
static Matrix without_data(int64_t rows, int64_t row_stride, int64_t columns,
                           int64_t column_stride) {
    return (Matrix){NULL, rows <= 1 ? 1 : row_stride, columns <= 1 ? 1 : column_stride};
}

static Matrix last_two_axes(const ThView *view) {
    int64_t axis = view->shape.rank - 2;
    return without_data(view->shape.dims[axis], view->strides[axis], view->shape.dims[axis + 1],
                        view->strides[axis + 1]);
}

static int64_t batch_axes(const ThCall *call) {
    return call->op == TH_OP_LINEAR ? 0 : call->inputs[0].shape.rank - 2;
}

static void *matrix_data(const ThCall *call, const ThView *view, int64_t number) {
    return view_at(view, th_view_offset(view, 0, batch_axes(call), number));
}

static void locate(const void *context, int64_t number, Product *p) {
    const ThCall *call = context;
    p->out.data = matrix_data(call, call->outputs, number);
    p->a.data = matrix_data(call, &call->inputs[0], number);
    p->b.data = matrix_data(call, &call->inputs[1], number);
}

static Products describe(const ThCall *call) {
    const ThView *a = &call->inputs[0], *b = &call->inputs[1];
    int64_t last = a->shape.rank - 1;
    Product p = {th_shape_span(&a->shape, batch_axes(call), last), view_width(call->outputs),
                 view_width(a), .b = last_two_axes(b)};
    p.out = (Matrix){NULL, p.columns, 1};
    p.a = without_data(p.rows, th_view_run_stride(a, batch_axes(call), last), p.depth,
                       a->strides[last]);
    if (call->op == TH_OP_LINEAR) {
        p.b = matrix_transposed(p.b);
        p.addend = (Matrix){call->inputs[2].dtype ? call->inputs[2].data : NULL, 0, 1};
    }
    return (Products){p, th_shape_span(&a->shape, 0, batch_axes(call)), locate, call};
}

static bool is_usable(Matrix m) {
    return m.row_stride >= 0 && (m.row_stride == 1 || m.column_stride == 1);
}

static void prepare_matmul(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    (void)cpu;
    Product p = describe(call).each;
    if (call->op == TH_OP_LINEAR)
        require_dense_unless(view_has_dense_rows(&call->inputs[2]), 2, prepared);
    if (call->outputs[0].dtype != TH_F32 || p.depth == 0)
        return;
    require_dense_unless(is_usable(p.a), 0, prepared);
    require_dense_unless(is_usable(p.b), 1, prepared);
}

static void any_type_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    const Products *products = job;
    const ThCall *call = products->context;
    const Product *p = &products->each;
    const ThView *a = &call->inputs[0], *b = &call->inputs[1], *out = call->outputs;
    const void *left = matrix_data(call, a, task / p->rows);
    const void *right = matrix_data(call, b, task / p->rows);
    for (int64_t j = 0, i = task % p->rows; j < p->columns; j++) {
        double sum = 0;
        for (int64_t k = 0; k < p->depth; k++)
            sum += th_load(left, a->dtype, i * p->a.row_stride + k * p->a.column_stride) *
                   th_load(right, b->dtype, k * p->b.row_stride + j * p->b.column_stride);
        th_store(out->data, out->dtype, task * p->columns + j, sum);
    }
}

static ThStatus launch_matmul(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    Products products = describe(call);
    Kernels kernels = cpu->kernels;
    if (call->attributes.dtype == TH_BF16)
        kernels.products = cpu->bfloat16_products;
    if (call->outputs[0].dtype == TH_F32)
        multiply_together(cpu, &kernels, &products);
    else
        pool_run(cpu->pool, products.count * products.each.rows, any_type_task, &products);
    return TH_OK;
}

const Op matmul_op = {launch_matmul, prepare_matmul};
