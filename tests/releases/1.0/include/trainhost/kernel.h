/* What a kernel is given, whether it belongs to a back end or to a plugin's own op. */
#ifndef TRAINHOST_KERNEL_H
#define TRAINHOST_KERNEL_H

#include "opcodes.h"

/* A tensor in the device's memory. Strides count elements and are 0 along a broadcast axis. */
typedef struct ThView {
    void *data;
    ThDtype dtype; /* 0 for an optional tensor that is absent */
    ThShape shape;
    int64_t strides[TH_MAX_RANK];
} ThView;

/* Outputs are dense, never empty, and hold garbage on entry. They overlap no input, except that an
 * elementwise op (TH_OP_LERP and TH_OP_ADAMW too) may be given a dense input as its output. */
typedef struct ThCall {
    size_t size;
    ThOpCode op;
    int32_t input_count, output_count;
    const ThView *inputs;
    const ThView *outputs;
    ThAttributes attributes;
    void *workspace; /* as many bytes as were asked for, aligned to 64 */
    void *stream;    /* for a plugin's own kernel: the back end's, or NULL */
} ThCall;

/* The stride with which axes from .. to - 1 can be walked as one axis, or -1 if they cannot. */
static inline int64_t th_view_run_stride(const ThView *view, int64_t from, int64_t to) {
    int64_t stride = 1, span = 0;
    for (int64_t axis = to - 1; axis >= from; axis--) {
        if (view->shape.dims[axis] == 1)
            continue;
        if (!span)
            stride = view->strides[axis];
        else if (view->strides[axis] != stride * span)
            return -1;
        span = (span ? span : 1) * view->shape.dims[axis];
    }
    return stride;
}

static inline bool th_view_is_dense(const ThView *view) {
    return th_view_run_stride(view, 0, view->shape.rank) == 1;
}

/* The offset, in elements, of the position that is `index` in row-major order over the axes
 * from .. to - 1. */
static inline int64_t th_view_offset(const ThView *view, int64_t from, int64_t to, int64_t index) {
    int64_t offset = 0;
    for (int64_t axis = to - 1; axis >= from && index; axis--) {
        offset += index % view->shape.dims[axis] * view->strides[axis];
        index /= view->shape.dims[axis];
    }
    return offset;
}

#endif
