#include "runtime/executor.h"

#include "formats/convert.h"
#include "profile/profile.h"
#include "support/message.h"

static void discard(Plan *plan) {
    if (plan)
        plan_free(plan);
    memory_free(plan);
}

void executor_free(Executor *executor) {
    for (int64_t i = 0; i < MOST_PLANS; i++)
        discard(executor->plans[i]);
    if (executor->arena)
        device_release(executor->device, executor->arena);
    *executor = (Executor){.device = executor->device};
}

/* ---- The cache of plans ---- */

/* Whether a gradient is replaced or added to is known only now, and is part of the plan. */
static void sign_accumulation(Graph *graph) {
    for (int64_t i = 0; graph->seeds.count && i < graph->nodes.count; i++) {
        const Variable *variable = graph->nodes.items[i].variable;
        if (variable && variable->gradient && variable->gradient->is_written)
            graph_sign(graph, &i, 1);
    }
}

static ThStatus make_plan(Graph *graph, Plan **made, ThError *error) {
    XXH128_hash_t key = graph->signature;
    graph_backward(graph);
    TH_TRY(graph_check(graph, error));
    Plan *plan = NEW(Plan, 1);
    ThStatus status = plan ? plan_make(plan, graph, error) : th_out_of_memory(error);
    if (status == TH_OK && !(plan->staging = POOL_NEW(&plan->pool, char, plan->feed_bytes)))
        status = th_out_of_memory(error);
    if (status != TH_OK) {
        discard(plan);
        return status;
    }
    plan->key = key;
    *made = plan;
    return TH_OK;
}

/* A recording that finds its plan has no backward pass; the constants of that stay as they were. */
static void stage_feeds(Plan *plan, const Graph *graph) {
    for (int64_t i = 0; i < plan->feeds.count && plan->feeds.items[i].node < graph->nodes.count;
         i++) {
        const Node *node = &graph->nodes.items[plan->feeds.items[i].node];
        elements_convert(plan->staging + plan->feeds.items[i].offset,
                         value_of(node->outputs[0])->type.dtype, node->feed.data, node->feed.dtype,
                         th_shape_count(&node->feed.shape));
    }
}

static void forget_oldest_plans(Executor *executor) {
    for (int64_t i = 0, bytes = 0; i < MOST_PLANS && executor->plans[i]; i++)
        if ((bytes += plan_own_bytes(executor->plans[i])) > MOST_PLAN_BYTES && i >= FEWEST_PLANS) {
            discard(executor->plans[i]);
            executor->plans[i] = NULL;
        }
}

ThStatus executor_plan(Executor *executor, Graph *graph, const Plan **plan, ThError *error) {
    TH_TRY(graph_check(graph, error));
    sign_accumulation(graph);
    Plan **plans = executor->plans;
    int64_t at = 0;
    while (at < MOST_PLANS - 1 && plans[at] && !XXH128_isEqual(plans[at]->key, graph->signature))
        at++;
    Plan *found = plans[at];
    bool is_new = !found || !XXH128_isEqual(found->key, graph->signature);
    if (is_new) {
        TH_TRY(make_plan(graph, &found, error));
        discard(plans[at]);
        executor->plans_made++;
    }
    memmove(&plans[1], &plans[0], (size_t)at * sizeof(Plan *));
    *plan = plans[0] = found;
    stage_feeds(found, graph);
    if (is_new)
        forget_oldest_plans(executor);
    return TH_OK;
}

ThStatus executor_measure(Executor *executor, Graph *graph, int64_t *arena_bytes, ThError *error) {
    const Plan *plan;
    TH_TRY(executor_plan(executor, graph, &plan, error));
    *arena_bytes = th_max_int(*arena_bytes, plan->arena_bytes);
    return TH_OK;
}

/* ---- Running ---- */

ThStatus executor_reserve(Executor *executor, int64_t bytes, ThError *error) {
    if (executor->arena && bytes <= executor->arena_bytes)
        return TH_OK;
    device_release(executor->device, executor->arena);
    executor->arena_bytes = 0;
    TH_TRY(th_within("the tensors of one pass",
                     device_allocate(executor->device, bytes, &executor->arena, error), error));
    executor->arena_bytes = bytes;
    return TH_OK;
}

static void *address(const Executor *executor, const Plan *plan, Location location) {
    if (location.buffer < 0)
        return NULL;
    const Buffer *buffer = &plan->buffers.items[location.buffer];
    int64_t offset = buffer->offset + location.byte_offset;
    const Choice *choice = buffer->choice;
    if (choice) {
        Location side = plan->staging[choice->flag_offset] ? choice->then : choice->otherwise;
        return address(executor, plan, (Location){side.buffer, side.byte_offset + offset});
    }
    if (buffer->outer >= 0)
        return address(executor, plan, (Location){buffer->outer, offset});
    return (char *)(buffer->variable ? buffer->variable->data : executor->arena) + offset;
}

static ThStatus transfer(const Sharding *sharding, const Step *step, ThError *error) {
    Transfer *transfer = step->transfer;
    if (step->awaits)
        return team_await(sharding->team, transfer->ticket, error);
    transfer->collective.group = sharding->groups[transfer->circle];
    transfer->collective.send = step->views[0].data;
    transfer->collective.receive = step->views[1].data;
    return team_begin(sharding->team, transfer->collective, &transfer->ticket, error);
}

static ThStatus launch(const Executor *executor, const Plan *plan, Step *step,
                       const Sharding *sharding, ThError *error) {
    const Device *device = executor->device;
    for (int32_t i = 0; i < step->call.input_count + step->call.output_count; i++)
        step->views[i].data = address(executor, plan, step->locations[i]);
    if (sharding)
        TH_TRY(team_progress(sharding->team, error));
    if (sharding && step->transfer)
        return transfer(sharding, step, error);
    step->call.workspace = address(executor, plan, step->workspace);
    /* Asking for the stream ends a back end's collecting of launches, so only these do. */
    if (step->custom_kernel && device->backend->stream)
        step->call.stream = device->backend->stream(device->self);
    ThStatus status = step->custom_kernel
                          ? step->custom_kernel(&step->call, error)
                          : device->backend->launch(device->self, step->kernel, &step->call, error);
    return th_within(step->module, th_within(step->name, status, error), error);
}

static ThStatus launch_timed(const Executor *executor, const Plan *plan, Step *step,
                             const Sharding *sharding, ThError *error) {
    double began = clock_seconds();
    TH_TRY(launch(executor, plan, step, sharding, error));
    return profile_note_launch(executor->profile, executor, step, began, error);
}

ThStatus executor_run(Executor *executor, Graph *graph, ThError *error) {
    const Plan *plan;
    double began = clock_seconds();
    TH_TRY(executor_plan(executor, graph, &plan, error));
    if (executor->profile)
        profile_note_plan(executor->profile, graph->began, began);
    TH_TRY(executor_reserve(executor, plan->arena_bytes, error));
    TH_TRY(device_upload(executor->device, executor->arena, TH_U8, plan->staging, TH_U8,
                         plan->feed_bytes, error));
    for (int64_t i = 1; i < plan->gate_count; i++) {
        Gate *gate = &plan->gates[i];
        gate->is_open = plan->gates[gate->parent].is_open && plan->staging[gate->flag_offset];
    }
    for (int64_t i = 0; i < plan->steps.count; i++)
        if (plan->gates[plan->steps.items[i].region].is_open)
            TH_TRY((executor->profile ? launch_timed : launch)(
                executor, plan, &plan->steps.items[i], graph->setup.exchange.sharding, error));
    for (int64_t i = 0; i < plan->targets.count; i++)
        plan->targets.items[i]->is_written = true;
    return TH_OK;
}
