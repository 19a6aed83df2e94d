#include "check/experiment.h"

#include <trainhost/random.h>

#include "runtime/executor.h"

typedef struct Bench {
    const Experiment *experiment;
    Store store;
    Graph graph;
    Executor executor;
    Variable *inputs[MOST_OPERANDS], *outputs[TH_MAX_OUTPUTS];
} Bench;

static double weight_of(int64_t output, int64_t index) {
    return 2 * th_random_uniform((uint64_t)output, (uint64_t)index) - 1;
}

ThStatus numbers_read(Numbers *numbers, const Device *device, const Variable *variable, Pool *pool,
                      ThError *error) {
    *numbers = (Numbers){{variable->declared_dtype, variable->shape},
                         POOL_NEW(pool, double, variable_count(variable))};
    if (!numbers->values)
        return th_out_of_memory(error);
    /* A gradient that nothing reached is zeros. */
    return variable->role != TH_STATE || variable->is_written
               ? variable_read(device, variable, TH_F64, numbers->values, error)
               : TH_OK;
}

static Variable *declare(Bench *bench, const char *what, int64_t index, ThType type) {
    Path name = path_format("%s %lld", what, (long long)index);
    Variable *variable = store_declare(&bench->store, name.text, type.dtype, type.shape);
    if (!variable)
        graph_out_of_memory(&bench->graph);
    return variable;
}

static void keep_output(Bench *bench, int64_t index, ThTensor output) {
    ThScope s = graph_root(&bench->graph);
    if (!(bench->outputs[index] = declare(bench, "output", index, *th_type(output))))
        return;
    graph_write(bench->outputs[index], output);
    double *weights = th_needs_gradient(output) ? TH_SCRATCH(s, double, th_count(output)) : NULL;
    for (int64_t i = 0; weights && i < th_count(output); i++)
        weights[i] = weight_of(index, i);
    if (weights)
        graph_seed(output, th_reals(s, th_shape(output), weights));
}

static void record(Bench *bench) {
    const Experiment *experiment = bench->experiment;
    ThTensor inputs[MOST_OPERANDS] = {{0}}, outputs[TH_MAX_OUTPUTS] = {{0}};
    for (int64_t i = 0; i < MOST_OPERANDS; i++) {
        ThType type = experiment->inputs[i].type;
        if (!type.dtype || !(bench->inputs[i] = declare(bench, "input", i, type)))
            continue;
        if (experiment->varied >> i & 1)
            bench->inputs[i]->gradient = declare(bench, "gradient", i, type);
        inputs[i] = graph_read(graph_root(&bench->graph), bench->inputs[i]);
    }
    if (bench->graph.status == TH_OK)
        experiment->record(experiment->context, inputs, outputs);
    for (int64_t i = 0; bench->graph.status == TH_OK && i < TH_MAX_OUTPUTS; i++)
        if (th_present(outputs[i]))
            keep_output(bench, i, outputs[i]);
}

static void add_to_score(Results *results, int64_t index) {
    const Numbers *output = &results->outputs[index];
    int64_t count = th_dtype_is_float(output->type.dtype) ? th_shape_count(&output->type.shape) : 0;
    for (int64_t i = 0; i < count; i++) {
        double term = isinf(output->values[i]) ? 0 : weight_of(index, i) * output->values[i];
        results->score += term;
        results->score_size = hypot(results->score_size, term);
    }
}

static ThStatus run(Bench *bench, Results *results, ThError *error) {
    const Device *device = bench->experiment->device;
    record(bench);
    TH_TRY(graph_check(&bench->graph, error));
    TH_TRY(store_allocate(&bench->store, error));
    for (int64_t i = 0; i < MOST_OPERANDS; i++)
        if (bench->inputs[i])
            TH_TRY(variable_write(device, bench->inputs[i], TH_F64,
                                  bench->experiment->inputs[i].values, error));
    TH_TRY(executor_run(&bench->executor, &bench->graph, error));
    for (int64_t i = 0; i < TH_MAX_OUTPUTS; i++)
        if (bench->outputs[i]) {
            TH_TRY(numbers_read(&results->outputs[i], device, bench->outputs[i], &results->pool,
                                error));
            add_to_score(results, i);
        }
    for (int64_t i = 0; i < MOST_OPERANDS; i++)
        if (bench->inputs[i] && bench->inputs[i]->gradient)
            TH_TRY(numbers_read(&results->gradients[i], device, bench->inputs[i]->gradient,
                                &results->pool, error));
    return TH_OK;
}

ThStatus experiment_run(const Experiment *experiment, Results *results, ThError *error) {
    const Device *device = experiment->device;
    Bench bench = {experiment, store_new(device), .executor = {device}};
    *results = (Results){0};
    graph_begin(&bench.graph, (GraphSetup){.device = device, .pass.training = true});
    ThStatus status = run(&bench, results, error);
    graph_free(&bench.graph);
    executor_free(&bench.executor);
    store_free(&bench.store);
    return status;
}

static bool numbers_agree(const Numbers *ours, const Numbers *expected, double tolerance,
                          const char *name, ThError *where) {
    if (!ours->values != !expected->values ||
        !th_shape_equal(&ours->type.shape, &expected->type.shape)) {
        th_set_error(where, "%s is %s, not %s", name,
                     ours->values ? th_shape_text(&ours->type.shape).text : "absent",
                     expected->values ? th_shape_text(&expected->type.shape).text : "absent");
        return false;
    }
    int64_t count = ours->values ? th_shape_count(&ours->type.shape) : 0;
    double largest = 0;
    for (int64_t i = 0; th_dtype_is_float(expected->type.dtype) && i < count; i++)
        largest = fmax(largest, isfinite(expected->values[i]) ? fabs(expected->values[i]) : 0);
    for (int64_t i = 0; i < count; i++) {
        double a = ours->values[i], b = expected->values[i];
        if (a != b && !(fabs(a - b) <= tolerance * largest) && !(isnan(a) && isnan(b))) {
            th_set_error(where, "element %lld of %s is %.9g, not %.9g", (long long)i, name, a, b);
            return false;
        }
    }
    return true;
}

bool results_agree(const Results *ours, const Results *expected, double tolerance, ThError *where) {
    for (int i = 0; i < TH_MAX_OUTPUTS; i++)
        if (!numbers_agree(&ours->outputs[i], &expected->outputs[i], tolerance,
                           path_format("output %d", i).text, where))
            return false;
    for (int i = 0; i < MOST_OPERANDS; i++)
        if (!numbers_agree(&ours->gradients[i], &expected->gradients[i], tolerance,
                           path_format("the gradient of input %d", i).text, where))
            return false;
    return true;
}
