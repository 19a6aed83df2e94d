/* Attention as the graphs in which cuDNN recognises its fused kernels. It matches them as patterns,
 * so an equivalent graph will not do. */
#ifndef CUDA_CUDNN_ATTENTION_GRAPH_H
#define CUDA_CUDNN_ATTENTION_GRAPH_H

#include "graph.h"

typedef enum AttentionSlot {
    /* [batch, tokens, heads, width]. The gradients are dense. */
    SLOT_Q,
    SLOT_K,
    SLOT_V,
    SLOT_OUT,
    SLOT_DY,
    SLOT_DQ,
    SLOT_DK,
    SLOT_DV,
    SLOT_LOG_SUMS,     /* float32 [batch, heads, queries] */
    SLOT_DELTA,        /* likewise, for the gradient to write */
    SLOT_DQ_SUMS,      /* float32 of q's size, for the gradient that is not deterministic */
    SLOT_BIAS,         /* [batch, bias_heads, queries, keys] */
    SLOT_QUERY_COUNTS, /* int32 [batch] */
    SLOT_KEY_COUNTS,
    /* Floats in the host's memory. */
    SLOT_SCALE,
    SLOT_ONE,
    SLOT_MINUS_INFINITY,
} AttentionSlot;

/* All of one type, so that it has no padding and can be compared as bytes. */
typedef struct AttentionShape {
    int64_t dtype, batch, heads, queries, keys, key_width, value_width;
    int64_t has_counts, bias_heads, is_deterministic;
    /* Of the batch, the tokens and the heads; all 0 for a dense tensor. */
    int64_t strides[SLOT_DQ][3];
} AttentionShape;

/* The layout of a slot's tensor, in the order of axes given above. */
ThView attention_layout(const AttentionShape *shape, AttentionSlot slot);

void record_attention(Graph *graph, const void *shape);
void record_attention_gradient(Graph *graph, const void *shape);

#endif
