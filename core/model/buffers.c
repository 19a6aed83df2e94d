#include "model/buffers.h"

typedef void BufferWork(ThScope root, Variable *buffer, void *context);

/* Each function in turn records its work for every buffer that is ever updated. */
static ThStatus run_for_buffers(Model *model, BufferWork *const *stages, void *context,
                                ThError *error) {
    Graph graph;
    graph_begin(&graph, (GraphSetup){.device = &model->device,
                                     .exchange.sharding =
                                         model_ranks(model) > 1 ? &model->sharding : NULL});
    for (; *stages; stages++)
        for (int64_t i = 0; i < model->store.variables.count; i++)
            if (model->store.variables.items[i]->pending)
                (*stages)(graph_root(&graph), model->store.variables.items[i], context);
    ThStatus status = graph.writes.count ? executor_run(&model->executor, &graph, error)
                                         : graph_check(&graph, error);
    graph_free(&graph);
    return status;
}

static void clear_change(ThScope root, Variable *buffer, void *context) {
    (void)context;
    if (!buffer->change.keep)
        return;
    graph_write(buffer->change.keep, th_broadcast(th_scalar_as(root, TH_F64, 1), buffer->shape));
    graph_write(buffer->change.add, th_zeros(root, TH_F64, buffer->shape));
}

static void copy_to_pending(ThScope root, Variable *buffer, void *context) {
    (void)context;
    graph_write(buffer->pending, graph_read(root, buffer));
}

ThStatus buffers_begin_step(Model *model, ThError *error) {
    return run_for_buffers(model, (BufferWork *[]){copy_to_pending, clear_change, NULL}, NULL,
                           error);
}

static void copy_from_pending(ThScope root, Variable *buffer, void *context) {
    (void)context;
    graph_write(buffer, graph_read(root, buffer->pending));
}

ThStatus buffers_commit(Model *model, ThError *error) {
    return run_for_buffers(model, (BufferWork *[]){copy_from_pending, NULL}, NULL, error);
}

/* ---- Several ranks ---- */

typedef struct Merge {
    const Team *team;
    ThTensor *changes; /* of each buffer: [ranks, 2, elements] */
    int64_t sent, applied;
} Merge;

/* Each rank fills its own row of zeros, so that the sum has every rank's change. */
static void send_change(ThScope root, Variable *buffer, void *context) {
    Merge *merge = context;
    int64_t count = variable_count(buffer), rank = merge->team->rank;
    ThShape row = TH_SHAPE(1, 1, count);
    ThTensor own = th_concat(1, TH_TENSORS(th_reshape(graph_read(root, buffer->change.keep), row),
                                           th_reshape(graph_read(root, buffer->change.add), row)));
    ThTensor before = th_zeros(root, TH_F64, TH_SHAPE(rank, 2, count));
    ThTensor after = th_zeros(root, TH_F64, TH_SHAPE(merge->team->size - rank - 1, 2, count));
    merge->changes[merge->sent++] =
        th_unary(TH_OP_ACROSS_SHARDS, th_concat(0, TH_TENSORS(before, own, after)));
}

static void apply_changes(ThScope root, Variable *buffer, void *context) {
    Merge *merge = context;
    ThTensor changes = merge->changes[merge->applied++];
    ThTensor value =
        th_reshape(graph_read(root, buffer->pending), TH_SHAPE(variable_count(buffer)));
    for (int64_t rank = 0; rank < merge->team->size; rank++) {
        ThTensor change = th_at(changes, 0, rank);
        value = graph_updated(value, th_at(change, 0, 0), th_at(change, 0, 1));
    }
    graph_write(buffer->pending, value);
}

ThStatus buffers_merge_ranks(Model *model, ThError *error) {
    if (model_ranks(model) == 1)
        return TH_OK;
    Merge merge = {model->sharding.team, NEW(ThTensor, model->store.variables.count)};
    BufferWork *stages[] = {send_change, apply_changes, clear_change, NULL};
    ThStatus status =
        merge.changes ? run_for_buffers(model, stages, &merge, error) : th_out_of_memory(error);
    memory_free(merge.changes);
    return status;
}
