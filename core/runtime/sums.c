/* TH_OP_ACROSS_SHARDS on several ranks. All that are recorded before one of them is used travel
 * together, in one all-reduce. */
#include "parallel/sharding.h"
#include "runtime/planner.h"

static const Node *open_sum(const Planner *p, int64_t index) {
    return &p->graph->nodes.items[p->open_sums.items[index]];
}

static ThStatus send_open_sums(Planner *p) {
    Transfer *transfer = POOL_NEW(&p->plan->pool, Transfer, 1);
    if (!transfer)
        return th_out_of_memory(p->error);
    int64_t count = 0;
    for (int64_t i = 0; i < p->open_sums.count; i++)
        count += th_count(open_sum(p, i)->inputs[0]);
    *transfer =
        (Transfer){{sizeof(ThCollective), TH_ALL_REDUCE, TH_COMBINE_SUM, TH_F64, .count = count},
                   p->graph->setup.exchange.parameters ? SHARD_RANKS : ALL_RANKS};
    Place all;
    TH_TRY(new_place(p, TH_F64, TH_SHAPE(count), &all));
    for (int64_t i = 0, first = 0; i < p->open_sums.count; i++) {
        const Node *node = open_sum(p, i);
        Place *slot = &p->places[node->outputs[0].id];
        *slot = place_within(all, first, th_shape(node->inputs[0]));
        TH_TRY(add_copy(p, node, p->places[node->inputs[0].id], *slot));
        first += th_count(node->inputs[0]);
    }
    TH_TRY(add_transfer(p, transfer, false, all, all));
    TH_TRY(add_transfer(p, transfer, true, all, all));
    for (int64_t i = 0; i < p->open_sums.count; i++) {
        ThTensor sum = open_sum(p, i)->outputs[0];
        TH_TRY(copy_as(p, open_sum(p, i), th_dtype(sum), &p->places[sum.id]));
    }
    p->open_sums.count = 0;
    return TH_OK;
}

ThStatus sums_provide(Planner *p, ThTensor value) {
    bool is_open = p->open_sums.count && th_present(value) &&
                   node_of(value)->code == TH_OP_ACROSS_SHARDS &&
                   value_of(value)->node >= p->open_sums.items[0];
    return is_open ? send_open_sums(p) : TH_OK;
}

ThStatus sums_meet_node(Planner *p, bool *is_taken) {
    const Node *node = &p->graph->nodes.items[p->now];
    const Exchange *exchange = &p->graph->setup.exchange;
    for (int64_t i = 0; i < node->input_count; i++)
        TH_TRY(sums_provide(p, node->inputs[i]));
    for (int64_t i = 0; node->defined_as && i < TH_MAX_OUTPUTS; i++)
        TH_TRY(sums_provide(p, node->defined_as[i]));
    *is_taken = node->code == TH_OP_ACROSS_SHARDS && exchange->sharding && !exchange->is_pass &&
                (!exchange->parameters || exchange->sharding->shard_count > 1);
    return !*is_taken || LIST_PUSH(p->open_sums, p->now) ? TH_OK : th_out_of_memory(p->error);
}
