/* Moving the sequences of an attention call to and from a padded batch, which is what cuDNN takes.
 * Their lengths and masks are read on the device, so the host never waits for them. */
#ifndef CUDA_CUDNN_PADDING_H
#define CUDA_CUDNN_PADDING_H

#include "../gpu.h"

#ifdef __cplusplus
extern "C" {
#endif

/* `batch` of the call's sequences, from `first` on. Any past the last one are empty. */
typedef struct PaddedBatch {
    ThView segments, visible, bias; /* the call's */
    int64_t sequences, queries, keys;
    int64_t first, batch, padded_queries, padded_keys;

    /* padding_make_mask writes these. Without `mask`, the counts say all. */
    int32_t *query_counts, *key_counts; /* [batch] */
    ThView mask;                        /* [batch, mask_heads, padded_queries, padded_keys] */
    /* [batch, mask_heads, padded_queries]: what was taken off each row of the mask, or minus
     * infinity if the query sees no key. */
    float *shifts;
    int64_t mask_heads;
} PaddedBatch;

/* Whether `visible` gives each row of the batch one length. */
TH_ANYWHERE static inline bool limits_are_lengths(const PaddedBatch *p) {
    return p->visible.dtype && !p->segments.dtype &&
           (p->visible.strides[1] == 0 || p->queries == 1);
}

/* One of the call's tensors and its padded copy, both as [batch, tokens, heads, width]. */
typedef struct PaddedPair {
    ThView own, padded;
    bool has_keys; /* and not queries, as its tokens */
    bool is_log_sums;
} PaddedPair;

void padding_make_mask(Gpu *gpu, const PaddedBatch *batch);
/* All that cuDNN should not see becomes 0: it multiplies whole tiles, and garbage could be NaN. */
void padding_copy_in(Gpu *gpu, const PaddedBatch *batch, const PaddedPair *pair);
void padding_copy_out(Gpu *gpu, const PaddedBatch *batch, const PaddedPair *pair);

#ifdef __cplusplus
}
#endif

#endif
