#include "trial.h"

#include <trainhost/random.h>

#include "graph/ops/ops.h"

/* ---- Layouts ---- */

static ThShape reversed(ThShape shape) {
    ThShape result = shape;
    for (int64_t axis = 0; axis < shape.rank; axis++)
        result.dims[axis] = shape.dims[shape.rank - 1 - axis];
    return result;
}

static ThShape stored_shape(ThShape shape, Layout layout) {
    ThShape stored = shape;
    int64_t last = shape.rank - 1;
    switch (layout) {
    case DENSE: break;
    case TRANSPOSED:
        stored.dims[last] = shape.dims[last - 1];
        stored.dims[last - 1] = shape.dims[last];
        break;
    case REVERSED: stored = reversed(shape); break;
    case PADDED: stored.dims[last] += 3; break;
    case PACKED: stored.dims[last - 1] *= 3; break;
    case SPACED: stored.dims[stored.rank++] = 2; break;
    }
    return stored;
}

static ThTensor view_of(ThTensor stored, Layout layout) {
    switch (layout) {
    case TRANSPOSED: return th_transpose(stored, -1, -2);
    case REVERSED:
        return th_permute(stored, reversed((ThShape){th_rank(stored), {0, 1, 2, 3, 4, 5, 6, 7}}));
    case PADDED: return th_slice(stored, -1, 1, th_dim(stored, -1) - 3);
    case PACKED: return th_chunk(stored, -2, 3, 1);
    case SPACED: return th_at(stored, -1, 1);
    default: return stored;
    }
}

/* ---- Inputs ---- */

static double element(const Input *input, uint64_t key, int64_t index) {
    if (input->values.count)
        return input->values.items[index % input->values.count];
    if (input->formula)
        return input->formula(index);
    if (input->low == input->high)
        return th_random_normal(key, (uint64_t)index);
    double value =
        input->low + (input->high - input->low) * th_random_uniform(key, (uint64_t)index);
    return th_dtype_is_float(input->dtype) ? value : floor(value);
}

static ThStatus make_room(Trial *trial, Numbers *numbers, ThDtype dtype, ThShape shape,
                          ThError *error) {
    int64_t count = th_shape_count(&shape);
    *numbers = (Numbers){dtype, shape, count, POOL_NEW(&trial->pool, double, count)};
    return numbers->values ? TH_OK : th_out_of_memory(error);
}

static ThStatus generate(Trial *trial, Numbers *numbers, const Input *input, uint64_t number,
                         ThError *error) {
    uint64_t key = th_random_named(number, trial->test->name);
    TH_TRY(
        make_room(trial, numbers, input->dtype, stored_shape(input->shape, input->layout), error));
    for (int64_t i = 0; i < numbers->count; i++) {
        double value = element(input, key, i);
        numbers->values[i] = input->dtype == TH_F32 ? (float)value : value;
    }
    return TH_OK;
}

ThStatus trial_prepare(Trial *trial, const Case *test, ThError *error) {
    *trial = (Trial){test};
    for (int i = 0; i < MAX_CASE_INPUTS; i++)
        if (test->inputs[i].dtype)
            TH_TRY(generate(trial, &trial->inputs[i], &test->inputs[i], (uint64_t)i, error));
    return TH_OK;
}

void trial_free(Trial *trial) {
    pool_free(&trial->pool);
}

/* ---- Recording ---- */

/* The device's side of a trial. A variable is NULL where the trial has no such tensor. */
typedef struct Run {
    Trial *trial;
    Store store;
    Graph graph;
    Variable *inputs[MAX_CASE_INPUTS], *outputs[TH_MAX_OUTPUTS];
} Run;

static ThStatus declare(Run *run, Variable **variable, ThDtype dtype, ThShape shape,
                        ThError *error) {
    char name[24];
    snprintf(name, sizeof name, "%lld", (long long)run->store.variables.count);
    *variable = store_declare(&run->store, name, dtype, shape);
    return *variable ? TH_OK : th_out_of_memory(error);
}

static ThStatus record_input(Run *run, int i, bool with_gradient, ThTensor *input, ThError *error) {
    const Input *wanted = &run->trial->test->inputs[i];
    ThShape shape = run->trial->inputs[i].shape;
    TH_TRY(declare(run, &run->inputs[i], wanted->dtype, shape, error));
    if (with_gradient && th_dtype_is_float(wanted->dtype) && !wanted->is_fixed)
        TH_TRY(declare(run, &run->inputs[i]->gradient, wanted->dtype, shape, error));
    *input = view_of(graph_read(graph_root(&run->graph), run->inputs[i]), wanted->layout);
    return TH_OK;
}

static void record_op(Run *run, const ThTensor *inputs, ThTensor *outputs) {
    const Case *test = run->trial->test;
    if (test->record) {
        outputs[0] = test->record(graph_root(&run->graph), inputs);
        return;
    }
    int64_t count = builtin_op(test->op)->input_count;
    if (count == ANY_COUNT)
        for (count = 0; count < MAX_CASE_INPUTS && th_present(inputs[count]);)
            count++;
    th_record(test->op, inputs, count, test->attributes, outputs);
    if (test->op ==
        TH_OP_ATTENTION) /* its definition has no log-sum-exp; the gradients check that */
        outputs[1] = TH_NONE;
}

/* Where the first input is a slice, so is this gradient: kernels must take those too. */
static ThStatus seed_backward_pass(Run *run, ThTensor output, ThError *error) {
    Trial *trial = run->trial;
    Input wanted = {TH_F32, th_shape(output)};
    TH_TRY(generate(trial, &trial->upstream, &wanted, MAX_CASE_INPUTS, error));
    ThTensor gradient = th_reals(graph_root(&run->graph), wanted.shape, trial->upstream.values);
    Layout layout = trial->test->inputs[0].layout;
    if (layout == PADDED && wanted.shape.rank > 0)
        gradient = th_chunk(th_concat(-1, TH_TENSORS(gradient, gradient)), -1, 2, 1);
    if (layout == PACKED && wanted.shape.rank > 1)
        gradient = th_chunk(th_concat(-2, TH_TENSORS(gradient, gradient)), -2, 2, 1);
    graph_seed(output, gradient);
    return TH_OK;
}

static ThStatus record(Run *run, bool with_gradients, ThError *error) {
    const Case *test = run->trial->test;
    ThTensor inputs[MAX_CASE_INPUTS] = {{0}}, outputs[TH_MAX_OUTPUTS] = {{0}};
    for (int i = 0; i < MAX_CASE_INPUTS; i++)
        if (test->inputs[i].dtype)
            TH_TRY(record_input(run, i, with_gradients, &inputs[i], error));
    record_op(run, inputs, outputs);
    TH_TRY(graph_check(&run->graph, error));
    for (int i = 0; i < TH_MAX_OUTPUTS && th_present(outputs[i]); i++) {
        if (test->in_place)
            run->outputs[i] = run->inputs[i];
        else
            TH_TRY(
                declare(run, &run->outputs[i], th_dtype(outputs[i]), th_shape(outputs[i]), error));
        graph_write(run->outputs[i], outputs[i]);
    }
    return th_needs_gradient(outputs[0]) ? seed_backward_pass(run, outputs[0], error) : TH_OK;
}

/* ---- Running ---- */

static ThStatus fetch(Run *run, const Variable *variable, Numbers *numbers, ThError *error) {
    *numbers = (Numbers){0};
    if (!variable)
        return TH_OK;
    TH_TRY(make_room(run->trial, numbers, variable->dtype, variable->shape, error));
    return variable_read(run->store.device, variable, TH_F64, numbers->values, error);
}

static ThStatus record_and_run(Run *run, Rig *rig, bool with_gradients, ThError *error) {
    Trial *trial = run->trial;
    TH_TRY(record(run, with_gradients, error));
    TH_TRY(store_initialise(&run->store, 0, error)); /* a gradient that is not reached stays zero */
    for (int i = 0; i < MAX_CASE_INPUTS; i++)
        if (run->inputs[i])
            TH_TRY(variable_write(&rig->bench.device, run->inputs[i], TH_F64,
                                  trial->inputs[i].values, error));
    TH_TRY(rig_run(rig, &run->graph, error));
    for (int i = 0; i < TH_MAX_OUTPUTS; i++)
        TH_TRY(fetch(run, run->outputs[i], &trial->outputs[i], error));
    for (int i = 0; with_gradients && run->graph.seeds.count && i < MAX_CASE_INPUTS; i++)
        if (run->inputs[i])
            TH_TRY(fetch(run, run->inputs[i]->gradient, &trial->gradients[i], error));
    return TH_OK;
}

ThStatus trial_run(Trial *trial, Rig *rig, bool with_gradients, ThError *error) {
    Run run = {trial, store_new(&rig->bench.device)};
    graph_begin(&run.graph, (GraphSetup){&rig->bench.device, &run.store, .draw_key = 7});
    ThStatus status =
        record_and_run(&run, rig, with_gradients && !trial->test->forward_only, error);
    graph_free(&run.graph);
    store_free(&run.store);
    return status;
}
