#include "attention_graph.h"

#include "../views.h"

static ThShape shape_of(const AttentionShape *s, AttentionSlot slot) {
    switch (slot) {
    case SLOT_Q:
    case SLOT_DQ: return TH_SHAPE(s->batch, s->queries, s->heads, s->key_width);
    case SLOT_K:
    case SLOT_DK: return TH_SHAPE(s->batch, s->keys, s->heads, s->key_width);
    case SLOT_V:
    case SLOT_DV: return TH_SHAPE(s->batch, s->keys, s->heads, s->value_width);
    case SLOT_OUT:
    case SLOT_DY: return TH_SHAPE(s->batch, s->queries, s->heads, s->value_width);
    case SLOT_LOG_SUMS:
    case SLOT_DELTA: return TH_SHAPE(s->batch, s->heads, s->queries, 1);
    case SLOT_DQ_SUMS: return TH_SHAPE(s->batch, s->heads, s->queries, s->key_width);
    case SLOT_BIAS: return TH_SHAPE(s->batch, s->bias_heads, s->queries, s->keys);
    default: return TH_SHAPE(s->batch, 1, 1, 1);
    }
}

ThView attention_layout(const AttentionShape *shape, AttentionSlot slot) {
    ThDtype dtype = slot <= SLOT_DV || slot == SLOT_BIAS ? (ThDtype)shape->dtype
                    : slot < SLOT_BIAS                   ? TH_F32
                                                         : TH_I32;
    ThView layout = dense_view(NULL, dtype, shape_of(shape, slot));
    if (slot < SLOT_DQ && shape->strides[slot][1])
        memcpy(layout.strides, shape->strides[slot], sizeof shape->strides[slot]);
    return layout;
}

/* What both graphs start from. The counts are absent where every sequence is whole. */
typedef struct Attention {
    Graph *graph;
    const AttentionShape *shape;
    Symbol q, keys_transposed, scale, query_counts, key_counts;
} Attention;

/* cuDNN lists the heads before the tokens. */
static ThView heads_first(const Attention *a, AttentionSlot slot) {
    ThView layout = attention_layout(a->shape, slot);
    return slot <= SLOT_DV ? swap_axes(layout, 1, 2) : layout;
}

static Symbol stored(const Attention *a, AttentionSlot slot) {
    return graph_stored(a->graph, slot, heads_first(a, slot));
}

static Symbol stored_transposed(const Attention *a, AttentionSlot slot) {
    return graph_stored(a->graph, slot, swap_axes(heads_first(a, slot), 2, 3));
}

static Attention begin(Graph *graph, const AttentionShape *shape) {
    Attention a = {graph, shape};
    a.q = stored(&a, SLOT_Q);
    a.keys_transposed = stored_transposed(&a, SLOT_K);
    a.scale = graph_number(graph, SLOT_SCALE);
    if (shape->has_counts) {
        a.query_counts = stored(&a, SLOT_QUERY_COUNTS);
        a.key_counts = stored(&a, SLOT_KEY_COUNTS);
    }
    return a;
}

static Symbol combine(const Attention *a, cudnnPointwiseMode_t mode, Symbol x, Symbol other) {
    return graph_pointwise(a->graph, (Pointwise){mode, x, other});
}

static Symbol hide_padding(const Attention *a, Symbol scores) {
    Graph *g = a->graph;
    Symbol row = graph_pointwise(
        g, (Pointwise){CUDNN_POINTWISE_GEN_INDEX, scores, .dtype = TH_I32, .axis = 2});
    Symbol column = graph_pointwise(
        g, (Pointwise){CUDNN_POINTWISE_GEN_INDEX, scores, .dtype = TH_I32, .axis = 3});
    Symbol is_query = graph_pointwise(
        g, (Pointwise){CUDNN_POINTWISE_CMP_LT, row, a->query_counts, .dtype = TH_BOOL});
    Symbol is_key = graph_pointwise(
        g, (Pointwise){CUDNN_POINTWISE_CMP_LT, column, a->key_counts, .dtype = TH_BOOL});
    Symbol is_real = graph_pointwise(
        g, (Pointwise){CUDNN_POINTWISE_LOGICAL_AND, is_query, is_key, .dtype = TH_BOOL});
    return graph_pointwise(g, (Pointwise){CUDNN_POINTWISE_BINARY_SELECT, scores,
                                          graph_number(g, SLOT_MINUS_INFINITY), is_real});
}

/* [queries, keys], from a row for each query and a column for each key. */
static Symbol pair_up(const Attention *a, Symbol rows, Symbol columns) {
    return graph_multiply(
        a->graph, (Product){rows, columns, .rows = a->query_counts, .columns = a->key_counts});
}

static Symbol sum_over_keys(const Attention *a, Symbol pairs, Symbol of_keys,
                            AttentionSlot result) {
    return graph_multiply(a->graph, (Product){pairs, of_keys, stored(a, result),
                                              .rows = a->query_counts, .depth = a->key_counts});
}

static void sum_over_queries(const Attention *a, Symbol pairs, Symbol of_queries,
                             AttentionSlot result) {
    Symbol transposed = graph_transpose(a->graph, pairs, (ThDtype)a->shape->dtype);
    graph_multiply(a->graph, (Product){transposed, of_queries, stored(a, result),
                                       .rows = a->key_counts, .depth = a->query_counts});
}

static Symbol scores_of(const Attention *a) {
    Symbol scores = combine(a, CUDNN_POINTWISE_MUL, pair_up(a, a->q, a->keys_transposed), a->scale);
    if (a->shape->bias_heads)
        scores = combine(a, CUDNN_POINTWISE_ADD, scores, stored(a, SLOT_BIAS));
    return a->shape->has_counts ? hide_padding(a, scores) : scores;
}

void record_attention(Graph *graph, const void *shape) {
    Attention a = begin(graph, shape);
    Symbol scores = scores_of(&a);
    Symbol top = graph_reduce(graph, CUDNN_REDUCE_TENSOR_MAX, scores);
    Symbol shifted = combine(&a, CUDNN_POINTWISE_SUB, scores, top);
    Symbol weights = graph_pointwise(graph, (Pointwise){CUDNN_POINTWISE_EXP, shifted});
    Symbol total = graph_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, weights);
    Symbol log_total = graph_pointwise(graph, (Pointwise){CUDNN_POINTWISE_LOG, total});
    graph_pointwise(
        graph, (Pointwise){CUDNN_POINTWISE_ADD, top, log_total, .out = stored(&a, SLOT_LOG_SUMS)});
    Symbol shares = graph_virtual(graph, dense_view(NULL, a.q.layout.dtype, scores.layout.shape));
    graph_pointwise(graph, (Pointwise){CUDNN_POINTWISE_DIV, weights, total, .out = shares});
    sum_over_keys(&a, shares, stored(&a, SLOT_V), SLOT_OUT);
}

void record_attention_gradient(Graph *graph, const void *shape) {
    Attention a = begin(graph, shape);
    Symbol dy = stored(&a, SLOT_DY);
    Symbol sums = graph_reduce(graph, CUDNN_REDUCE_TENSOR_ADD,
                               combine(&a, CUDNN_POINTWISE_MUL, dy, stored(&a, SLOT_OUT)));
    Symbol delta = stored(&a, SLOT_DELTA);
    graph_pointwise(
        graph, (Pointwise){CUDNN_POINTWISE_MUL, sums, graph_number(graph, SLOT_ONE), .out = delta});

    Symbol scores = scores_of(&a);
    Symbol shifted = combine(&a, CUDNN_POINTWISE_SUB, scores, stored(&a, SLOT_LOG_SUMS));
    Symbol shares = graph_pointwise(graph, (Pointwise){CUDNN_POINTWISE_EXP, shifted});
    sum_over_queries(&a, shares, dy, SLOT_DV);

    Symbol of_scores =
        combine(&a, CUDNN_POINTWISE_SUB, pair_up(&a, dy, stored_transposed(&a, SLOT_V)), delta);
    of_scores = combine(&a, CUDNN_POINTWISE_MUL, of_scores, shares);
    of_scores = combine(&a, CUDNN_POINTWISE_MUL, of_scores, a.scale);
    sum_over_queries(&a, of_scores, a.q, SLOT_DK);

    /* Where dq goes selects the kernel: one keeps all of `of_scores`, the other adds atomically. */
    Symbol keys = graph_transpose(graph, a.keys_transposed, a.q.layout.dtype);
    Symbol dq =
        sum_over_keys(&a, of_scores, keys, a.shape->is_deterministic ? SLOT_DQ : SLOT_DQ_SUMS);
    if (!a.shape->is_deterministic)
        graph_pointwise(graph,
                        (Pointwise){CUDNN_POINTWISE_IDENTITY, dq, .out = stored(&a, SLOT_DQ)});
}
