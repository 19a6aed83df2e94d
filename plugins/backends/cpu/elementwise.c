/* The ops that find each element of their output by itself. */
#include <trainhost/scalar.h>

#include "cpu.h"
#include "views.h"
#include "walk.h"

/* ---- Copies, which keep every bit ---- */

static inline void copy_elements(const Block *block, int64_t size) {
    int64_t stride = block->operands[1].stride;
    for (int64_t row = 0; row < block->rows; row++) {
        char *to = block_row(block, 0, row);
        const char *from = block_row(block, 1, row);
        if (stride == 1)
            memmove(to, from, (size_t)(block->columns * size));
        else
            for (int64_t i = 0; i < block->columns; i++)
                memcpy(to + i * size, from + i * stride * size, (size_t)size);
    }
}

static void copy_1_byte(const Block *block, const void *context) {
    (void)context;
    copy_elements(block, 1);
}

static void copy_2_bytes(const Block *block, const void *context) {
    (void)context;
    copy_elements(block, 2);
}

static void copy_4_bytes(const Block *block, const void *context) {
    const Kernels *kernels = context;
    Operand to = block->operands[0], from = block->operands[1];
    if (from.stride > 1 && from.row_bytes == (int64_t)sizeof(float))
        kernels->matrices->transpose((Matrix){(float *)to.data, to.row_bytes / 4, 1},
                                     (Matrix){(float *)from.data, from.stride, 1}, block->columns,
                                     block->rows);
    else
        kernels->maps->primitives[TH_OP_CAST](block, NULL);
}

static void copy_8_bytes(const Block *block, const void *context) {
    (void)context;
    copy_elements(block, 8);
}

static void copy_view(const Cpu *cpu, Pool *pool, const ThView *to, const ThView *from) {
    static Map *const by_size[] = {
        [1] = copy_1_byte, [2] = copy_2_bytes, [4] = copy_4_bytes, [8] = copy_8_bytes};
    walk(pool, (const ThView *[]){to, from}, 2, by_size[th_dtype_size(to->dtype)], &cpu->kernels);
}

/* ---- Arithmetic ---- */

static void map_any_type(const Block *block, const void *context) {
    const ThCall *call = context;
    for (int64_t row = 0; row < block->rows; row++)
        for (int64_t column = 0; column < block->columns; column++) {
            double x[3] = {0};
            for (int i = 0; i < call->input_count; i++)
                x[i] = th_load(block_row(block, 1 + i, row), call->inputs[i].dtype,
                               column * block->operands[1 + i].stride);
            th_store(block_row(block, 0, row), call->outputs[0].dtype, column,
                     call->op == TH_OP_ROUND ? th_scalar_round(x[0], call->attributes.dtype)
                                             : th_scalar_op(call->op, x[0], x[1], x[2]));
        }
}

static Map *choose_cast(const MapKernels *maps, ThDtype from, ThDtype to) {
    if (from == TH_BF16)
        return maps->from_bfloat16;
    if (to != TH_F32 || from > TH_I32)
        return map_any_type;
    return from == TH_I32 ? maps->from_int32 : maps->from_bytes;
}

static Map *choose_map(const MapKernels *maps, const ThCall *call) {
    ThDtype first = call->inputs[0].dtype, out = call->outputs[0].dtype;
    switch (call->op) {
    case TH_OP_ACTIVATION: return maps->activations[call->attributes.flags];
    case TH_OP_ACTIVATION_GRAD: return maps->activation_grads[call->attributes.flags];
    case TH_OP_LERP: return maps->lerp;
    case TH_OP_CAST: return choose_cast(maps, first, out);
    case TH_OP_SELECT:
        return first <= TH_U8 && out == TH_F32 ? maps->primitives[call->op] : map_any_type;
    default: return first == TH_F32 ? maps->primitives[call->op] : map_any_type;
    }
}

/* Walks the outputs and the first `inputs` inputs. */
static void walk_call(const Cpu *cpu, const ThCall *call, int inputs, Map *map,
                      const void *context) {
    const ThView *views[MAX_OPERANDS];
    for (int i = 0; i < call->output_count; i++)
        views[i] = &call->outputs[i];
    for (int i = 0; i < inputs; i++)
        views[call->output_count + i] = &call->inputs[i];
    walk(cpu->pool, views, call->output_count + inputs, map, context);
}

static ThStatus launch_elementwise(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    if (call->op == TH_OP_CAST && call->inputs[0].dtype == call->outputs[0].dtype)
        copy_view(cpu, cpu->pool, call->outputs, call->inputs);
    else
        walk_call(cpu, call, call->input_count, choose_map(cpu->kernels.maps, call), call);
    return TH_OK;
}

const Op elementwise_op = {launch_elementwise};

static ThStatus launch_adamw(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    const ThView *given = &call->inputs[4];
    float settings[TH_ADAMW_SETTINGS];
    for (int i = 0; i < TH_ADAMW_SETTINGS; i++)
        settings[i] = ((const float *)given->data)[i * given->strides[0]];
    walk_call(cpu, call, 4, cpu->kernels.maps->adamw, settings);
    return TH_OK;
}

const Op adamw_op = {launch_adamw};

/* ---- Concatenation ---- */

typedef struct Concat {
    const Cpu *cpu;
    const ThCall *call;
    int64_t tasks;
    Pool *pool; /* for each part, unless the parts are shared out */
} Concat;

static void concat_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    const Concat *concat = job;
    const ThCall *call = concat->call;
    int64_t axis = call->attributes.axis, start = 0;
    int64_t first = call->input_count * task / concat->tasks;
    int64_t end = call->input_count * (task + 1) / concat->tasks;
    for (int64_t i = 0; i < end; start += call->inputs[i++].shape.dims[axis]) {
        if (i < first)
            continue;
        ThView place = call->outputs[0];
        place.shape = call->inputs[i].shape;
        place.data = view_at(&place, start * place.strides[axis]);
        copy_view(concat->cpu, concat->pool, &place, &call->inputs[i]);
    }
}

static ThStatus launch_concat(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    int64_t tasks = th_ceil_div(view_count(call->outputs), TASK_ELEMENTS);
    bool small_parts = tasks <= call->input_count;
    Concat concat = {cpu, call, small_parts ? tasks : 1, small_parts ? NULL : cpu->pool};
    pool_run(cpu->pool, concat.tasks, concat_task, &concat);
    return TH_OK;
}

const Op concat_op = {launch_concat};

/* ---- Draws ---- */

enum { TASK_DRAWS = 2048 };

typedef struct Draws {
    const MapKernels *maps;
    const ThView *out;
    uint64_t key;
    bool normal;
} Draws;

static void draw_task(const void *job, int64_t task, int64_t thread) {
    (void)thread;
    const Draws *draws = job;
    int64_t first = task * TASK_DRAWS;
    int64_t count = th_min_int(TASK_DRAWS, view_count(draws->out) - first);
    draws->maps->draw(view_at(draws->out, first), draws->key, first, count, draws->normal);
}

static ThStatus launch_random(const Cpu *cpu, const ThCall *call, ThError *error) {
    (void)error;
    Draws draws = {cpu->kernels.maps, call->outputs, *(const uint64_t *)call->inputs[0].data,
                   call->attributes.flags & TH_RANDOM_NORMAL};
    pool_run(cpu->pool, th_ceil_div(view_count(call->outputs), TASK_DRAWS), draw_task, &draws);
    return TH_OK;
}

const Op random_op = {launch_random};
