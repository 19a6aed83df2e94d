#include "check/observer.h"

enum { MOST_USES_OF_ONE_OP = 3 };

/* NULL, with the failure recorded, if there is no memory. Under a th_when that is off, zeros. */
static Variable *keep(Observer *observer, const char *name, ThTensor x) {
    Variable *variable = store_declare(&observer->kept, name, th_dtype(x), th_shape(x));
    if (variable)
        graph_write(variable, graph_lift(x, th_like(x, 0), 0));
    else
        graph_out_of_memory(graph_of(x));
    return variable;
}

static ThTensor hold(Observer *observer, ThTensor stopped) {
    Path name = path_format("stop %lld", (long long)observer->stops++);
    if (observer->takes_notes) {
        keep(observer, name.text, stopped);
        return stopped;
    }
    Variable *held = store_find(&observer->kept, name.text);
    return held && th_shape_equal(&held->shape, &th_type(stopped)->shape)
               ? graph_read(th_scope_of(stopped), held)
               : stopped;
}

static bool is_worth_noting(const Observer *observer, const OpUse *use, ThShape shape) {
    int64_t count = 0;
    for (int64_t i = 0; i < observer->uses.count; i++) {
        const OpUse *known = &observer->uses.items[i];
        count += known->op == use->op;
        if (known->op == use->op && (known->varied & use->varied) == use->varied &&
            known->attributes.flags == use->attributes.flags &&
            known->attributes.axis == use->attributes.axis &&
            known->attributes.value == use->attributes.value &&
            th_shape_equal(&known->inputs[0]->shape, &shape))
            return false;
    }
    return count < MOST_USES_OF_ONE_OP;
}

static void note_use(Observer *observer, OpUse use, const ThTensor *inputs) {
    Graph *graph = graph_of(inputs[0]);
    for (int64_t i = 0; i < use.input_count; i++)
        use.varied |= (uint32_t)th_needs_gradient(inputs[i]) << i;
    if (!is_worth_noting(observer, &use, th_shape(inputs[0])))
        return;
    use.module = pool_copy_text(&observer->kept.pool,
                                graph->scopes.items[th_scope_of(use.outputs[0]).id].path);
    for (int64_t i = 0; i < use.input_count; i++) {
        Path name =
            path_format("use %lld input %lld", (long long)observer->uses.count, (long long)i);
        use.inputs[i] = th_present(inputs[i]) ? keep(observer, name.text, inputs[i]) : NULL;
    }
    if (graph->status == TH_OK && (!use.module || !LIST_PUSH(observer->uses, use)))
        graph_out_of_memory(graph);
}

/* A further output may be meant for the op's gradient alone. */
static void note_reading(Observer *observer, ThTensor x) {
    for (int64_t i = 0; th_present(x) && i < observer->uses.count; i++)
        for (int output = 1; output < TH_MAX_OUTPUTS; output++)
            if (observer->uses.items[i].outputs[output].id == x.id)
                observer->uses.items[i].scored |= 1U << output;
}

static void apply(ThOpCode code, const ThOp *op, const ThTensor *inputs, int64_t count,
                  const ThAttributes *attributes, ThTensor *outputs) {
    const ThTensor *first = inputs;
    while (!th_present(*first))
        first++;
    Graph *graph = graph_of(*first);
    Observer *observer = (Observer *)graph->handle.api;
    graph_api.apply(code, op, inputs, count, attributes, outputs);
    if (graph->status != TH_OK)
        return;
    for (int64_t i = 0; code != TH_OP_STOP_GRADIENT && i < count; i++)
        note_reading(observer, inputs[i]);
    if (code == TH_OP_STOP_GRADIENT && graph->setup.pass.training && th_needs_gradient(*first))
        outputs[0] = hold(observer, outputs[0]);
    if (code != TH_OP_CUSTOM)
        return;
    const ThTensor *defined_as = node_of(outputs[0])->defined_as;
    if (defined_as && defined_as[0].id == first->id) {
        observer->has_seen_hooks = true;
        outputs[0] = *first;
    } else if (observer->takes_notes && (op->kernel || op->gradient) && count <= MOST_OPERANDS) {
        OpUse use = {op, .attributes = *attributes, .input_count = count, .scored = 1};
        memcpy(use.outputs, outputs, sizeof use.outputs);
        note_use(observer, use, inputs);
    }
}

void observer_begin(Observer *observer, Model *model) {
    *observer = (Observer){graph_api, model, .kept = store_new(&model->device)};
    observer->api.apply = apply;
}

void observer_free(Observer *observer) {
    LIST_FREE(observer->uses);
    store_free(&observer->kept);
}

static ThStatus allocate_kept(void *context, Graph *graph, ThError *error) {
    Observer *observer = context;
    (void)graph;
    for (int64_t i = 0; i < observer->uses.count; i++)
        memset(observer->uses.items[i].outputs, 0, sizeof observer->uses.items[i].outputs);
    return store_allocate(&observer->kept, error);
}

static ThStatus run(Observer *observer, const Passes *passes, ThError *error) {
    observer->stops = 0;
    observer->model->api = &observer->api;
    ThStatus status = model_run(observer->model, passes, error);
    observer->model->api = NULL;
    return status;
}

ThStatus observer_note(Observer *observer, Passes passes, ThError *error) {
    observer->takes_notes = true;
    passes.inspect = allocate_kept;
    passes.context = observer;
    return run(observer, &passes, error);
}

ThStatus observer_loss(Observer *observer, const Batch *batch, double *loss, ThError *error) {
    observer->takes_notes = false;
    TH_TRY(run(observer, &(Passes){batch, 1, {.training = true}}, error));
    TH_TRY(meters_read(&observer->model->meters, error));
    *loss = observer->model->meters.loss;
    return TH_OK;
}
