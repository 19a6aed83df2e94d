/* Matrix products, cut into tiles of the output that one thread computes each. */
#include <dlfcn.h>

#include <dnnl.h>
#include <trainhost/scalar.h>

#include "cpu.h"
#include "views.h"

enum {
    TILE_ROWS = 256,
    TILE_COLUMNS = 384,
};

typedef struct Matmul {
    const Cpu *cpu;
    const ThCall *call;
    int64_t batches, batch_axes, rows, columns, depth;
    Matrix a, b; /* without data: only their strides */
    int64_t tile_rows, tile_columns, row_tiles, column_tiles;
    atomic_int *failure;
} Matmul;

ThStatus matmul_start(Cpu *cpu, ThError *error) {
#if DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP
    /* Looked up, not linked: the compiler's own OpenMP library need not be the one oneDNN uses. */
    cpu->set_openmp_threads = (void (*)(int))dlsym(RTLD_DEFAULT, "omp_set_num_threads");
#endif
    if (!cpu->set_openmp_threads && DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_SEQ)
        return th_fail(error, "cannot limit oneDNN's threads; use its OpenMP or sequential build");
    return TH_OK;
}

/* ---- Layouts ---- */

/* How BLAS reads a matrix; `leading` is 0 if it cannot. */
typedef struct BlasLayout {
    char transposed;
    int64_t leading;
} BlasLayout;

static BlasLayout blas_layout(Matrix m, int64_t rows, int64_t columns) {
    if ((columns == 1 || m.column_stride == 1) && (rows == 1 || m.row_stride >= columns))
        return (BlasLayout){'N', rows == 1 ? columns : m.row_stride};
    if ((rows == 1 || m.row_stride == 1) && (columns == 1 || m.column_stride >= rows))
        return (BlasLayout){'T', columns == 1 ? rows : m.column_stride};
    return (BlasLayout){0};
}

static Matrix last_two_axes(const ThView *view) {
    return (Matrix){NULL, view->strides[view->shape.rank - 2], view->strides[view->shape.rank - 1]};
}

static void describe_linear(Matmul *m, const ThView *x, const ThView *weight) {
    int64_t last = x->shape.rank - 1;
    m->rows = th_shape_span(&x->shape, 0, last);
    m->a = (Matrix){NULL, th_view_run_stride(x, 0, last), x->strides[last]};
    m->b = matrix_transposed(last_two_axes(weight));
}

static void describe_batches(Matmul *m, const ThView *a, const ThView *b) {
    m->batch_axes = a->shape.rank - 2;
    m->batches = th_shape_span(&a->shape, 0, m->batch_axes);
    m->rows = a->shape.dims[m->batch_axes];
    m->a = last_two_axes(a);
    m->b = last_two_axes(b);
}

static Matmul describe(const Cpu *cpu, const ThCall *call) {
    Matmul m = {cpu, call, .batches = 1};
    m.columns = view_width(call->outputs);
    m.depth = view_width(call->inputs);
    if (call->op == TH_OP_LINEAR)
        describe_linear(&m, &call->inputs[0], &call->inputs[1]);
    else
        describe_batches(&m, &call->inputs[0], &call->inputs[1]);
    return m;
}

static void prepare_matmul(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    Matmul m = describe(cpu, call);
    if (call->op == TH_OP_LINEAR)
        require_dense_unless(view_has_dense_rows(&call->inputs[2]), 2, prepared);
    if (call->outputs[0].dtype != TH_F32 || m.depth == 0)
        return;
    require_dense_unless(blas_layout(m.a, m.rows, m.depth).leading, 0, prepared);
    require_dense_unless(blas_layout(m.b, m.depth, m.columns).leading, 1, prepared);
}

/* ---- Tiles ---- */

/* The size of `parts` nearly equal parts, as a multiple of `unit`. */
static int64_t part_size(int64_t size, int64_t parts, int64_t unit) {
    return th_max_int(th_ceil_div(th_ceil_div(size, parts), unit) * unit, unit);
}

static void size_tiles(Matmul *m) {
    int64_t row_tiles = th_max_int(th_ceil_div(m->rows, TILE_ROWS), 1);
    int64_t column_tiles = th_max_int(th_ceil_div(m->columns, TILE_COLUMNS), 1);
    int64_t tiles = m->batches * row_tiles * column_tiles;
    /* A few tiles are shared badly unless their number is even. */
    if (tiles % 2 && tiles < 8 && m->rows * m->columns * m->depth >= TASK_PRODUCTS) {
        if (m->rows / row_tiles >= m->columns / column_tiles)
            row_tiles++;
        else
            column_tiles++;
    }
    m->tile_rows = part_size(m->rows, row_tiles, 8);
    m->tile_columns = part_size(m->columns, column_tiles, 16);
    m->row_tiles = th_ceil_div(m->rows, m->tile_rows);
    m->column_tiles = th_ceil_div(m->columns, m->tile_columns);
}

static void start_from_addend(const Product *p) {
    for (int64_t row = 0; row < p->rows; row++)
        memcpy(matrix_from(p->out, row, 0).data, matrix_from(p->addend, row, 0).data,
               (size_t)p->columns * sizeof(float));
}

void multiply_with_onednn(const Cpu *cpu, const Product *p, atomic_int *failure) {
    BlasLayout a = blas_layout(p->a, p->rows, p->depth),
               b = blas_layout(p->b, p->depth, p->columns);
    if (cpu->set_openmp_threads)
        cpu->set_openmp_threads(1); /* a setting of each thread */
    if (p->addend.data && p->addend.data != p->out.data)
        start_from_addend(p);
    dnnl_status_t status = dnnl_sgemm(a.transposed, b.transposed, p->rows, p->columns, p->depth, 1,
                                      p->a.data, a.leading, p->b.data, b.leading,
                                      p->addend.data ? 1 : 0, p->out.data, p->out.row_stride);
    if (status != dnnl_success)
        *failure = (int)status;
}

ThStatus check_onednn(int failure, ThError *error) {
    return failure ? th_fail(error, "oneDNN failed with status %d", failure) : TH_OK;
}

/* Where a tile starts in each tensor. */
typedef struct Offsets {
    int64_t out, a, b;
} Offsets;

static void multiply_any_type(const Matmul *m, Offsets at, int64_t rows, int64_t columns) {
    const ThView *a = &m->call->inputs[0], *b = &m->call->inputs[1], *out = m->call->outputs;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            int64_t row = at.a + i * m->a.row_stride, column = at.b + j * m->b.column_stride;
            double sum = 0;
            for (int64_t k = 0; k < m->depth; k++)
                sum += th_load(a->data, a->dtype, row + k * m->a.column_stride) *
                       th_load(b->data, b->dtype, column + k * m->b.row_stride);
            th_store(out->data, out->dtype, at.out + i * m->columns + j, sum);
        }
}

static void tile_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    const Matmul *m = job;
    const ThView *inputs = m->call->inputs, *out = m->call->outputs;
    int64_t column = task % m->column_tiles * m->tile_columns, strip = task / m->column_tiles;
    int64_t row = strip % m->row_tiles * m->tile_rows, batch = strip / m->row_tiles;
    Offsets at = {(batch * m->rows + row) * m->columns + column,
                  th_view_offset(&inputs[0], 0, m->batch_axes, batch) + row * m->a.row_stride,
                  th_view_offset(&inputs[1], 0, m->batch_axes, batch) +
                      column * m->b.column_stride};
    Product p = {th_min_int(m->tile_rows, m->rows - row),
                 th_min_int(m->tile_columns, m->columns - column), m->depth};
    if (out->dtype != TH_F32) {
        multiply_any_type(m, at, p.rows, p.columns);
        return;
    }
    p.out = (Matrix){view_at(out, at.out), m->columns, 1};
    p.a = (Matrix){view_at(&inputs[0], at.a), m->a.row_stride, m->a.column_stride};
    p.b = (Matrix){view_at(&inputs[1], at.b), m->b.row_stride, m->b.column_stride};
    if (m->call->op == TH_OP_LINEAR && inputs[2].dtype)
        p.addend = (Matrix){view_at(&inputs[2], column), 0, 1};
    if (m->depth == 0)
        m->cpu->kernels.matrices->multiply(&p);
    else
        multiply_with_onednn(m->cpu, &p, m->failure);
}

static ThStatus launch_matmul(const Cpu *cpu, const ThCall *call, ThError *error) {
    atomic_int failure = 0;
    Matmul m = describe(cpu, call);
    m.failure = &failure;
    size_tiles(&m);
    Pool *pool = m.batches * m.rows * m.columns * m.depth >= TASK_PRODUCTS ? cpu->pool : NULL;
    pool_run(pool, m.batches * m.row_tiles * m.column_tiles, tile_task, &m);
    return check_onednn(failure, error);
}

const Op matmul_op = {launch_matmul, prepare_matmul};
