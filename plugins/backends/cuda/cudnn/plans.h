/* cuDNN's plans. Making one can take a second, so they are kept. */
#ifndef CUDA_CUDNN_PLANS_H
#define CUDA_CUDNN_PLANS_H

#include "../gpu.h"
#include "graph.h"

/* What a plan is for. Requests are told apart by `record` and the bytes of `shape`. */
typedef struct Request {
    void (*record)(Graph *graph, const void *shape);
    const void *shape;
    size_t shape_bytes;
    bool is_deterministic;
    bool is_precompiled; /* for shapes that change too often to compile each */
    const char *key;     /* the option that does without cuDNN here */
    const ThCall *call;  /* for messages */
} Request;

typedef struct Plan {
    Descriptor descriptor; /* NULL if cuDNN has none */
    int64_t workspace_bytes;
    uint32_t slots;
} Plan;

/* Opens cuDNN the first time. The plan lasts until the next call. */
ThStatus plan_find(Gpu *gpu, const Request *request, Plan *plan, ThError *error);
ThStatus plan_run(Gpu *gpu, Plan plan, void *const addresses[MOST_SLOTS], void *workspace,
                  ThError *error);

static inline bool all_aligned(const ThView *views, int count) {
    for (int i = 0; i < count; i++)
        if (views[i].dtype && (uintptr_t)views[i].data % CUDNN_ALIGNMENT)
            return false;
    return true;
}

/* Where a slice starts is known only at the launch, so the op's own kernel stands by. */
static inline bool tensors_are_aligned(const ThCall *call) {
    return all_aligned(call->inputs, call->input_count) &&
           all_aligned(call->outputs, call->output_count);
}

static inline void prefer_op(ThPrepared *prepared, const Op *op, int64_t workspace_bytes) {
    prepared->kernel = op;
    prepared->workspace_bytes = th_max_int(prepared->workspace_bytes, workspace_bytes);
}

#endif
