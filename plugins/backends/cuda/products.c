/* Matrix products and linear layers. Each tries the most fused way first: an epilogue, then
 * cuBLASLt alone, then the plain kernel. */
#include "blas.h"
#include "views.h"

/* Beyond so many calls for one batch, copying the operands so that one call serves is cheaper. */
enum { MOST_CALLS = 8, MOST_IN_A_CALL = 65535, GELU_ROW_MULTIPLE = 8 };
/* Epilogues are reported to fault on a bias with less. */
enum { BIAS_ALIGNMENT = 16 };

typedef struct Product {
    ThView out, a, b, bias;
    bool adds, is_full_precision;
} Product;

/* A linear layer that waits to see whether a GELU follows. */
typedef struct Products {
    Product held;
    bool is_holding, has_warned;
} Products;

ThStatus products_start(Gpu *gpu, ThError *error) {
    if (!(gpu->products = calloc(1, sizeof(Products))))
        return th_out_of_memory(error);
    return gpu->cublas ? blas_start(gpu, error) : TH_OK;
}

void products_stop(Gpu *gpu) {
    blas_stop(gpu);
    free(gpu->products);
}

/* ---- From views to matrices ---- */

/* Of the last two axes. The stride is 0 if cuBLASLt cannot take them. */
static Matrices matrices_of(const ThView *view) {
    const int64_t *dims = view->shape.dims + view->shape.rank - 2;
    const int64_t *strides = view->strides + view->shape.rank - 2;
    for (int along = 1; along >= 0; along--) {
        int64_t stride = dims[!along] == 1 ? dims[along] : strides[!along];
        if ((dims[along] == 1 || strides[along] == 1) && stride >= dims[along] &&
            stride <= INT32_MAX && dims[!along] <= INT32_MAX)
            return (Matrices){view->data, view->dtype, along == 0, stride};
    }
    return (Matrices){0};
}

static bool suits_library(const Gpu *gpu, const Product *p) {
    return gpu->blas && view_width(&p->a) > 0 && is_real(p->a.dtype) && p->b.dtype == p->a.dtype &&
           (p->out.dtype == p->a.dtype || p->out.dtype == TH_F32);
}

static Walk walk_batch(const Product *p) {
    return walk_views((const ThView *[]){&p->out, &p->a, &p->b}, 3, p->out.shape.rank - 2);
}

/* For one matrix of each. Its size is 0 if the library cannot take them. */
static Gemm gemm_of(const Gpu *gpu, const Product *p) {
    Gemm gemm = {1,
                 p->out.shape.dims[p->out.shape.rank - 2],
                 view_width(&p->out),
                 view_width(&p->a),
                 matrices_of(&p->out),
                 matrices_of(&p->a),
                 matrices_of(&p->b),
                 p->adds,
                 gpu->tf32 && !p->is_full_precision && p->a.dtype == TH_F32};
    bool is_taken = suits_library(gpu, p) && gemm.a.stride && gemm.b.stride && gemm.out.stride &&
                    !gemm.out.is_transposed;
    return is_taken ? gemm : (Gemm){0};
}

/* ---- Multiplying ---- */

/* The views have the axes [batch, rows, columns]. */
static ThStatus multiply_batch(Gpu *gpu, const Product *p, ThError *error) {
    Gemm gemm = gemm_of(gpu, p);
    bool is_queued = false;
    gemm.batch = p->out.shape.dims[0];
    gemm.out.batch_stride = p->out.strides[0];
    gemm.a.batch_stride = p->a.strides[0];
    gemm.b.batch_stride = p->b.strides[0];
    TH_TRY(blas_multiply(gpu, &gemm, &is_queued, error));
    if (is_queued)
        return TH_OK;
    if (!gpu->products->has_warned)
        th_message(gpu->host, TH_WARNING,
                   "cuBLASLt has no kernel for %s @ %s in %s; a slow one stands in",
                   th_shape_text(&p->a.shape).text, th_shape_text(&p->b.shape).text,
                   th_dtype_name(p->a.dtype));
    gpu->products->has_warned = true;
    plain_product_start(gpu, &p->out, &p->a, &p->b, p->adds);
    return TH_OK;
}

static ThView part_of_batch(const ThView *view, int64_t first, int64_t count, int64_t stride) {
    int64_t last = view->shape.rank - 1;
    return (ThView){view_at(view, th_view_offset(view, 0, last - 1, first)),
                    view->dtype,
                    TH_SHAPE(count, view->shape.dims[last - 1], view->shape.dims[last]),
                    {stride, view->strides[last - 1], view->strides[last]}};
}

/* Without the bias. */
static ThStatus multiply(Gpu *gpu, const Product *p, ThError *error) {
    if (!gemm_of(gpu, p).batch) {
        plain_product_start(gpu, &p->out, &p->a, &p->b, p->adds);
        return TH_OK;
    }
    Walk walk = walk_batch(p);
    Product part = *p;
    for (int64_t first = 0, count; first < walk.dims[0] * walk_rows(&walk); first += count) {
        count = th_min_int(walk.dims[0] - first % walk.dims[0], MOST_IN_A_CALL);
        part.out = part_of_batch(&p->out, first, count, walk.strides[0][0]);
        part.a = part_of_batch(&p->a, first, count, walk.strides[1][0]);
        part.b = part_of_batch(&p->b, first, count, walk.strides[2][0]);
        TH_TRY(multiply_batch(gpu, &part, error));
    }
    return TH_OK;
}

ThStatus product_start(Gpu *gpu, const ThView *out, const ThView *a, const ThView *b, bool adds,
                       ThError *error) {
    return view_count(out) ? multiply(gpu, &(Product){*out, *a, *b, .adds = adds}, error) : TH_OK;
}

/* With `activated`, that gets the GELU of the output as well. */
static ThStatus try_epilogue(Gpu *gpu, const Product *p, const ThView *activated, bool *is_queued,
                             ThError *error) {
    Gemm gemm = gemm_of(gpu, p);
    *is_queued = false;
    if (!gemm.batch || p->bias.dtype != p->out.dtype || (uintptr_t)p->bias.data % BIAS_ALIGNMENT)
        return TH_OK;
    gemm.bias = p->bias.data;
    if (activated) {
        gemm.before_gelu = gemm.out.data;
        gemm.out.data = activated->data;
    }
    return blas_multiply(gpu, &gemm, is_queued, error);
}

static ThStatus multiply_with_bias(Gpu *gpu, Product p, ThError *error) {
    bool is_queued = false;
    if (p.bias.dtype && gpu->bias_epilogue)
        TH_TRY(try_epilogue(gpu, &p, NULL, &is_queued, error));
    if (is_queued)
        return TH_OK;
    /* Adding the product to the bias rounds once, as the epilogue does. */
    if ((p.adds = p.bias.dtype))
        copy_view(gpu, &p.out, &(ThView){p.bias.data, p.bias.dtype, p.out.shape, {0, 1}});
    return multiply(gpu, &p, error);
}

/* ---- The op ---- */

/* The stride of its rows is -1 if they have none. */
static ThView as_rows(const ThView *view) {
    int64_t last = view->shape.rank - 1;
    return (ThView){view->data,
                    view->dtype,
                    TH_SHAPE(view_rows(view), view_width(view)),
                    {th_view_run_stride(view, 0, last), view->strides[last]}};
}

static Product product_of(const ThCall *call) {
    const ThView *in = call->inputs;
    Product p = {call->outputs[0], in[0], in[1],
                 .is_full_precision = call->attributes.flags & TH_FULL_PRECISION};
    if (call->op == TH_OP_LINEAR) {
        p.out = as_rows(call->outputs);
        p.a = as_rows(&in[0]);
        p.b.shape = TH_SHAPE(in[1].shape.dims[1], in[1].shape.dims[0]);
        p.b.strides[0] = in[1].strides[1];
        p.b.strides[1] = in[1].strides[0];
        p.bias = in[2];
    }
    return p;
}

static ThStatus launch(Gpu *gpu, const ThCall *call, ThError *error) {
    return multiply_with_bias(gpu, product_of(call), error);
}

/* ---- A linear layer and the GELU after it ---- */

static ThStatus release_held(Gpu *gpu, ThError *error) {
    bool was_holding = gpu->products->is_holding;
    gpu->products->is_holding = false;
    return was_holding ? multiply_with_bias(gpu, gpu->products->held, error) : TH_OK;
}

/* The plan may have given the activation the memory of an input that the layer is done with. */
static bool is_its_gelu(const Gpu *gpu, const ThCall *next) {
    const Product *p = &gpu->products->held;
    const ThView *x = next->inputs;
    if (!gpu->products->is_holding || next->op != TH_OP_ACTIVATION ||
        next->attributes.flags != TH_GELU_TANH)
        return false;
    Range written = view_range(next->outputs);
    const ThView *used[] = {&p->out, &p->a, &p->b, &p->bias};
    for (int i = 0; i < TH_COUNT(used); i++)
        if (ranges_overlap(written, view_range(used[i])))
            return false;
    return x->data == p->out.data && th_view_is_dense(x) && view_count(x) == view_count(&p->out) &&
           x->dtype == p->out.dtype && next->outputs->dtype == x->dtype;
}

static ThStatus launch_or_hold(Gpu *gpu, const ThCall *call, ThError *error) {
    Products *products = gpu->products;
    bool is_queued = false;
    if (call->op == TH_OP_ACTIVATION)
        TH_TRY(try_epilogue(gpu, &products->held, call->outputs, &is_queued, error));
    products->is_holding &= !is_queued;
    TH_TRY(release_held(gpu, error));
    if (call->op == TH_OP_ACTIVATION)
        return is_queued ? TH_OK : elementwise_op.launch(gpu, call, error);
    products->held = product_of(call);
    products->is_holding = true;
    return TH_OK;
}

static const Op linear_before_gelu_op = {launch_or_hold, .flush = release_held,
                                         .joins = is_its_gelu};

static ThStatus prepare(Gpu *gpu, const ThCall *call, ThPrepared *prepared, ThError *error) {
    (void)error;
    Product p = product_of(call);
    if (call->op == TH_OP_LINEAR) {
        require_dense_unless(p.a.strides[0] >= 0, 0, prepared);
        require_dense_unless(!p.bias.dtype || th_view_is_dense(&p.bias), 2, prepared);
    }
    if (!suits_library(gpu, &p))
        return TH_OK;
    Walk walk = walk_batch(&p);
    bool is_scattered = walk_rows(&walk) > MOST_CALLS;
    const ThView *operands[] = {&p.a, &p.b};
    for (int i = 0; i < TH_COUNT(operands); i++) {
        bool is_uneven = th_view_run_stride(operands[i], 0, p.out.shape.rank - 2) < 0;
        require_dense_unless(matrices_of(operands[i]).stride && !(is_scattered && is_uneven), i,
                             prepared);
    }
    if (gpu->gelu_epilogue && p.bias.dtype && view_width(&p.out) % GELU_ROW_MULTIPLE == 0)
        prepared->kernel = &linear_before_gelu_op;
    return TH_OK;
}

const Op product_op = {launch, prepare};
