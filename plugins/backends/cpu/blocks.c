#include "blocks.h"

#include <math.h>

/* The size of `parts` nearly equal parts, as a multiple of `unit`. */
static int64_t part_size(int64_t size, int64_t parts, int64_t unit) {
    return th_max_int(th_ceil_div(th_ceil_div(size, th_max_int(parts, 1)), unit), 1) * unit;
}

static int64_t block_depth(const Product *p) {
    return part_size(p->depth, th_ceil_div(p->depth, BLOCK_DEPTH), 16);
}

/* Where a block starts, or how far the next ones do. */
typedef struct Corner {
    int64_t row, column, depth;
} Corner;

static void multiply_block(const ProductKernels *kernels, const Product *p, Corner at, Corner size,
                           Packs *packs) {
    Product block = {th_min_int(size.row, p->rows - at.row),
                     th_min_int(size.column, p->columns - at.column),
                     th_min_int(size.depth, p->depth - at.depth),
                     matrix_from(p->out, at.row, at.column),
                     matrix_from(p->a, at.row, at.depth),
                     {packs->b}};
    if (at.depth > 0 || p->addend.data)
        block.addend = matrix_from(at.depth > 0 ? p->out : p->addend, at.row, at.column);
    Matrix b = matrix_from(p->b, at.depth, at.column);
    if (packs->origin != b.data || packs->columns != block.columns)
        kernels->pack(packs->b, b, block.depth, block.columns);
    packs->origin = b.data;
    packs->columns = block.columns;
    kernels->multiply_packed(&block, packs->a);
}

/* ---- Few columns would leave the vectors half empty, so the product is made transposed ---- */

enum { NARROW_COLUMNS = 16, NARROW_ROWS = 128 };

bool is_narrow(const Kernels *kernels, const Product *p) {
    return p->columns <= NARROW_COLUMNS && p->columns < kernels->products->strip &&
           th_min_int(p->rows, p->depth) >= 2 * (int64_t)NARROW_COLUMNS;
}

static void multiply_narrow_block(const Kernels *kernels, const Product *p, int64_t row,
                                  Packs *packs) {
    _Alignas(64) float floats[NARROW_COLUMNS * NARROW_ROWS];
    Matrix sums = {floats, NARROW_ROWS, 1};
    int64_t rows = th_min_int(NARROW_ROWS, p->rows - row);
    Product turned = {p->columns,
                      rows,
                      p->depth,
                      sums,
                      matrix_transposed(p->b),
                      matrix_transposed(matrix_from(p->a, row, 0))};
    if (p->addend.data) {
        turned.addend = sums;
        kernels->matrices->transpose(sums, matrix_from(p->addend, row, 0), rows, p->columns);
    }
    Corner at = {0}, size = {p->columns, rows, block_depth(p)};
    for (; at.depth < p->depth; at.depth += size.depth) {
        packs->columns = 0;
        multiply_block(kernels->products, &turned, at, size, packs);
    }
    kernels->matrices->transpose(matrix_from(p->out, row, 0), sums, p->columns, rows);
}

/* ---- On one thread ---- */

static void multiply_wide(const ProductKernels *kernels, const Product *p, Packs *packs) {
    int64_t column_blocks = th_ceil_div(p->columns, BLOCK_COLUMNS);
    Corner at,
        size = {BLOCK_ROWS, part_size(p->columns, column_blocks, kernels->strip), block_depth(p)};
    for (at.column = 0; at.column < p->columns; at.column += size.column)
        for (at.depth = 0; at.depth < th_max_int(p->depth, 1); at.depth += size.depth) {
            packs->columns = 0;
            for (at.row = 0; at.row < p->rows; at.row += size.row)
                multiply_block(kernels, p, at, size, packs);
        }
}

void multiply_alone(const Kernels *kernels, const Product *p, Packs *packs) {
    if (!is_narrow(kernels, p))
        multiply_wide(kernels->products, p, packs);
    else
        for (int64_t row = 0; row < p->rows; row += NARROW_ROWS)
            multiply_narrow_block(kernels, p, row, packs);
}

/* ---- On the pool: a job for each run of the depth, and in it a task for each block ---- */

typedef struct Job {
    const Cpu *cpu;
    const Kernels *kernels;
    const Products *products;
    Corner size;
    int64_t row_blocks, column_blocks, depth;
} Job;

static void block_task(const void *argument, int64_t task, int64_t thread) {
    const Job *job = argument;
    int64_t strip = task / job->row_blocks;
    Product p = job->products->each;
    job->products->locate(job->products->context, strip / job->column_blocks, &p);
    Corner at = {task % job->row_blocks * job->size.row,
                 strip % job->column_blocks * job->size.column, job->depth};
    multiply_block(job->kernels->products, &p, at, job->size, &job->cpu->packs[thread]);
}

static void narrow_task(const void *argument, int64_t task, int64_t thread) {
    const Job *job = argument;
    Product p = job->products->each;
    job->products->locate(job->products->context, task / job->row_blocks, &p);
    multiply_narrow_block(job->kernels, &p, task % job->row_blocks * NARROW_ROWS,
                          &job->cpu->packs[thread]);
}

/* Threads that share rows read the same `a`, and those that share columns pack the same `b`. That
 * costs least where each one's part of the result is a square. */
static int64_t column_parts(const Products *products, int64_t threads) {
    double sharers = (double)threads / (double)products->count;
    double parts = sqrt(sharers * (double)products->each.columns / (double)products->each.rows);
    return (int64_t)fmax(round(fmin(parts, sharers)), 1);
}

void multiply_together(const Cpu *cpu, const Kernels *kernels, const Products *products) {
    const Product *p = &products->each;
    bool is_shared = products->count * p->rows * p->columns * p->depth >= TASK_PRODUCTS;
    if (is_narrow(kernels, p)) {
        Job job = {cpu, kernels, products, .row_blocks = th_ceil_div(p->rows, NARROW_ROWS)};
        pool_run(is_shared ? cpu->pool : NULL, products->count * job.row_blocks, narrow_task, &job);
        return;
    }
    int64_t threads = is_shared ? cpu->threads : 1, parts = column_parts(products, threads);
    int64_t column_blocks = th_ceil_div(p->columns, parts * BLOCK_COLUMNS) * parts;
    int64_t columns = part_size(p->columns, column_blocks, kernels->products->strip);
    Job job = {cpu, kernels, products, {BLOCK_ROWS, columns, block_depth(p)}};
    job.row_blocks = th_ceil_div(p->rows, job.size.row);
    job.column_blocks = th_ceil_div(p->columns, job.size.column);
    for (; job.depth < th_max_int(p->depth, 1); job.depth += job.size.depth) {
        for (int64_t i = 0; i < threads; i++)
            cpu->packs[i].columns = 0;
        pool_run(is_shared ? cpu->pool : NULL, products->count * job.column_blocks * job.row_blocks,
                 block_task, &job);
    }
}
