/* What the ops ask about their tensors. */
#ifndef CPU_VIEWS_H
#define CPU_VIEWS_H

#include <trainhost/backend.h>

static inline int64_t view_count(const ThView *view) {
    return th_shape_count(&view->shape);
}

/* The size of the last axis. */
static inline int64_t view_width(const ThView *view) {
    return view->shape.rank ? view->shape.dims[view->shape.rank - 1] : 1;
}

static inline void *view_at(const ThView *view, int64_t offset) {
    return (char *)view->data + offset * th_dtype_size(view->dtype);
}

/* Whether neighbours along the last axis are neighbours in memory. True of an absent tensor. */
static inline bool view_has_dense_rows(const ThView *view) {
    return !view->dtype || view_width(view) <= 1 || view_count(view) == 0 ||
           view->strides[view->shape.rank - 1] == 1;
}

/* For an int32 or int64 tensor. */
static inline int64_t index_at(const void *data, ThDtype dtype, int64_t offset) {
    return dtype == TH_I32 ? ((const int32_t *)data)[offset] : ((const int64_t *)data)[offset];
}

static inline void require_dense_unless(bool usable, int input, ThPrepared *prepared) {
    if (!usable)
        prepared->dense_inputs |= (uint64_t)1 << input;
}

/* ---- Segments: int32 bounds of runs of rows ---- */

static inline int64_t segment_start(const ThView *segments, int64_t segment) {
    return ((const int32_t *)segments->data)[segment * segments->strides[0]];
}

static inline ThStatus check_segments(const ThView *segments, int64_t rows, ThError *error) {
    if (!segments->dtype)
        return TH_OK;
    long long bound = segment_start(segments, 0);
    if (bound != 0)
        return th_refuse(error, "segments must start at 0, not at %lld", bound);
    for (int64_t i = 1; i < segments->shape.dims[0]; i++) {
        long long next = segment_start(segments, i);
        if (next < bound)
            return th_refuse(error, "segments must not decrease, but %lld follows %lld", next,
                             bound);
        bound = next;
    }
    if (bound != rows)
        return th_refuse(error, "segments must end at %lld, not at %lld", (long long)rows, bound);
    return TH_OK;
}

#endif
