/* The ops that take or give positions: gather, scatter and sort. */
#include <trainhost/scalar.h>

#include "cpu.h"
#include "views.h"
#include "walk.h"

/* ---- Checking indices ---- */

typedef struct IndexCheck {
    ThDtype dtype;
    int64_t size;
    ThStatus *status;
    ThError *error;
} IndexCheck;

static void check_block(const Block *block, const void *context) {
    const IndexCheck *check = context;
    for (int64_t row = 0; row < block->rows && *check->status == TH_OK; row++)
        for (int64_t column = 0; column < block->columns; column++) {
            long long index = index_at(block_row(block, 0, row), check->dtype, column);
            if (index < 0 || index >= check->size) {
                *check->status =
                    th_refuse(check->error, "index %lld is outside an axis of size %lld", index,
                              (long long)check->size);
                return;
            }
        }
}

static ThStatus check_indices(ThView index, int64_t size, ThError *error) {
    for (int64_t axis = 0; axis < index.shape.rank; axis++)
        if (index.strides[axis] == 0)
            index.shape.dims[axis] = th_min_int(index.shape.dims[axis], 1);
    ThStatus status = TH_OK;
    IndexCheck check = {index.dtype, size, &status, error};
    walk(NULL, (const ThView *[]){&index}, 1, check_block, &check);
    return status;
}

/* ---- Gather and scatter ---- */

/* Both walk a plain tensor, the index, and an indexed tensor whose `axis` is held at 0. */
enum { PLAIN, INDEX, INDEXED };

typedef struct Indexing {
    const MapKernels *maps;
    ThView views[3];
    int64_t step;              /* the indexed tensor's stride along `axis` */
    int64_t split_axis, slice; /* a scatter's tasks are slices of another axis */
} Indexing;

static Indexing describe(const Cpu *cpu, const ThCall *call, const ThView *plain,
                         const ThView *indexed) {
    int64_t axis = call->attributes.axis;
    Indexing job = {cpu->kernels.maps, {*plain, call->inputs[1], *indexed}, indexed->strides[axis]};
    job.views[INDEXED].strides[axis] = 0;
    return job;
}

static void walk_indexing(Pool *pool, const Indexing *job, Map *map) {
    const ThView *views = job->views;
    walk(pool, (const ThView *[]){&views[PLAIN], &views[INDEX], &views[INDEXED]}, 3, map, job);
}

static bool takes_whole_rows(const Block *block) {
    return block->operands[INDEX].stride == 0 && block->operands[INDEXED].stride == 1;
}

static inline int64_t indexed_offset(const Indexing *job, const Block *block, int64_t row,
                                     int64_t column) {
    int64_t index = index_at(block_row(block, INDEX, row), job->views[INDEX].dtype,
                             column * block->operands[INDEX].stride);
    return index * job->step + column * block->operands[INDEXED].stride;
}

static inline void gather_elements(const Block *block, const Indexing *job, int64_t size) {
    for (int64_t row = 0; row < block->rows; row++) {
        char *to = block_row(block, PLAIN, row);
        const char *from = block_row(block, INDEXED, row);
        if (takes_whole_rows(block))
            memcpy(to, from + indexed_offset(job, block, row, 0) * size,
                   (size_t)(block->columns * size));
        else
            for (int64_t i = 0; i < block->columns; i++)
                memcpy(to + i * size, from + indexed_offset(job, block, row, i) * size,
                       (size_t)size);
    }
}

static void gather_block(const Block *block, const void *context) {
    const Indexing *job = context;
    switch (th_dtype_size(job->views[PLAIN].dtype)) { /* a constant size makes memcpy one move */
    case 1: gather_elements(block, job, 1); break;
    case 2: gather_elements(block, job, 2); break;
    case 4: gather_elements(block, job, 4); break;
    default: gather_elements(block, job, 8); break;
    }
}

static ThStatus launch_gather(const Cpu *cpu, const ThCall *call, ThError *error) {
    const ThView *x = &call->inputs[0];
    TH_TRY(check_indices(call->inputs[1], x->shape.dims[call->attributes.axis], error));
    Indexing job = describe(cpu, call, call->outputs, x);
    walk_indexing(cpu->pool, &job, gather_block);
    return TH_OK;
}

const Op gather_op = {launch_gather};

static void scatter_block(const Block *block, const void *context) {
    const Indexing *job = context;
    ThDtype dtype = job->views[PLAIN].dtype;
    for (int64_t row = 0; row < block->rows; row++) {
        void *x = block_row(block, PLAIN, row), *sums = block_row(block, INDEXED, row);
        if (dtype == TH_F32 && takes_whole_rows(block)) {
            Operand target = {(char *)((float *)sums + indexed_offset(job, block, row, 0)), 0, 1};
            Block addition = {1, block->columns, {target, target, {x, 0, 1}}};
            job->maps->primitives[TH_OP_ADD](&addition, NULL);
            continue;
        }
        for (int64_t i = 0; i < block->columns; i++) {
            int64_t at = indexed_offset(job, block, row, i);
            th_store(sums, dtype, at, th_load(sums, dtype, at) + th_load(x, dtype, i));
        }
    }
}

static void scatter_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    Indexing part = *(const Indexing *)job;
    int64_t axis = part.split_axis, start = task * part.slice;
    int64_t *size = &part.views[PLAIN].shape.dims[axis];
    *size = th_min_int(part.slice, *size - start);
    for (ThView *view = part.views; view < part.views + TH_COUNT(part.views); view++)
        view->data = view_at(view, start * view->strides[axis]);
    walk_indexing(NULL, &part, scatter_block);
}

/* Slices of the outermost other axis share no output. If there is none, one task takes all. */
static void split_scatter(Indexing *job, int64_t axis) {
    enum { NARROWEST_ROW = 128 };
    const ThShape *shape = &job->views[PLAIN].shape;
    job->split_axis = axis;
    job->slice = shape->dims[axis];
    for (int64_t other = shape->rank - 1; other >= 0; other--)
        if (other != axis && shape->dims[other] > 1) {
            int64_t inner = th_shape_span(shape, other + 1, shape->rank);
            job->split_axis = other;
            job->slice = th_max_int(TASK_ELEMENTS * shape->dims[other] / th_shape_count(shape),
                                    th_ceil_div(NARROWEST_ROW, inner));
        }
}

static void clear_block(const Block *block, const void *context) {
    const ThView *view = context;
    for (int64_t row = 0; row < block->rows; row++)
        memset(block_row(block, 0, row), 0, (size_t)(block->columns * th_dtype_size(view->dtype)));
}

static ThStatus launch_scatter_add(const Cpu *cpu, const ThCall *call, ThError *error) {
    const ThView *x = &call->inputs[0], *out = call->outputs;
    TH_TRY(check_indices(call->inputs[1], call->attributes.count, error));
    walk(cpu->pool, &out, 1, clear_block, out);
    if (view_count(x) == 0)
        return TH_OK;
    Indexing job = describe(cpu, call, x, out);
    split_scatter(&job, call->attributes.axis);
    pool_run(cpu->pool, th_ceil_div(x->shape.dims[job.split_axis], job.slice), scatter_task, &job);
    return TH_OK;
}

const Op scatter_add_op = {launch_scatter_add};

/* ---- Sorting ---- */

typedef struct Entry {
    double value;
    int64_t position;
} Entry;

/* Merges the sorted runs from[0 .. middle) and from[middle .. end); of equals, the first's lead. */
static void merge(Entry *to, const Entry *from, int64_t middle, int64_t end) {
    for (int64_t i = 0, left = 0, right = middle; i < end; i++) {
        bool take_right = left == middle ||
                          (right < end && th_scalar_precedes(from[right].value, from[left].value));
        to[i] = from[take_right ? right++ : left++];
    }
}

static void sort_task(const void *job, int64_t row, int64_t thread) {
    const ThCall *call = job;
    const ThView *x = call->inputs;
    int64_t width = view_width(x), last = th_max_int(x->shape.rank - 1, 0);
    int64_t offset = th_view_offset(x, 0, last, row);
    Entry *sorted = (Entry *)call->workspace + 2 * width * thread, *spare = sorted + width;
    for (int64_t i = 0; i < width; i++)
        sorted[i] = (Entry){th_load(x->data, x->dtype, offset + i * x->strides[last]), i};
    for (int64_t run = 1; run < width; run *= 2) {
        Entry *from = sorted;
        for (int64_t i = 0; i < width; i += 2 * run)
            merge(spare + i, from + i, th_min_int(run, width - i), th_min_int(2 * run, width - i));
        sorted = spare;
        spare = from;
    }
    int64_t *out = view_at(call->outputs, row * width);
    for (int64_t i = 0; i < width; i++)
        out[i] = sorted[i].position;
}

static Pool *sorting_pool(const Cpu *cpu, const ThView *x) {
    return view_count(x) > view_width(x) && view_count(x) > TASK_ELEMENTS / 16 ? cpu->pool : NULL;
}

static void prepare_argsort(const Cpu *cpu, const ThCall *call, ThPrepared *prepared) {
    int64_t threads = sorting_pool(cpu, call->inputs) ? cpu->threads : 1;
    prepared->workspace_bytes = threads * 2 * view_width(call->inputs) * (int64_t)sizeof(Entry);
}

static ThStatus launch_argsort(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    const ThView *x = call->inputs;
    pool_run(sorting_pool(cpu, x), view_count(x) / view_width(x), sort_task, call);
    return TH_OK;
}

const Op argsort_op = {launch_argsort, prepare_argsort};
