/* What the ops ask about their tensors. */
#ifndef CUDA_VIEWS_H
#define CUDA_VIEWS_H

#include <trainhost/backend.h>

static inline int64_t view_count(const ThView *view) {
    return th_shape_count(&view->shape);
}

/* The size of the last axis, and the product of the others. */
static inline int64_t view_width(const ThView *view) {
    return view->shape.rank ? view->shape.dims[view->shape.rank - 1] : 1;
}

static inline int64_t view_rows(const ThView *view) {
    return th_shape_span(&view->shape, 0, view->shape.rank - 1);
}

static inline void *view_at(const ThView *view, int64_t offset) {
    return (char *)view->data + offset * th_dtype_size(view->dtype);
}

/* The types that kernels hold as float. */
static inline bool is_real(ThDtype dtype) {
    return dtype == TH_F32 || dtype == TH_BF16 || dtype == TH_F16;
}

static inline bool is_narrow(ThDtype dtype) {
    return dtype == TH_BF16 || dtype == TH_F16;
}

static inline void require_dense_unless(bool usable, int input, ThPrepared *prepared) {
    if (!usable)
        prepared->dense_inputs |= (uint64_t)1 << input;
}

static inline ThView dense_view(void *data, ThDtype dtype, ThShape shape) {
    ThView view = {data, dtype, shape, {0}};
    for (int64_t axis = 0; axis < shape.rank; axis++)
        view.strides[axis] = th_shape_span(&shape, axis + 1, shape.rank);
    return view;
}

static inline ThView swap_axes(ThView view, int64_t a, int64_t b) {
    ThView swapped = view;
    swapped.shape.dims[a] = view.shape.dims[b], swapped.strides[a] = view.strides[b];
    swapped.shape.dims[b] = view.shape.dims[a], swapped.strides[b] = view.strides[a];
    return swapped;
}

/* ---- A workspace of several parts, each aligned as NVIDIA's libraries like ---- */

enum { PART_ALIGNMENT = 256 };

/* Adds a part to the bytes that are needed, and returns its offset. */
static inline int64_t workspace_take(int64_t *needed, int64_t bytes) {
    int64_t offset =
        th_ceil_div(th_max_int(*needed - PART_ALIGNMENT, 0), PART_ALIGNMENT) * PART_ALIGNMENT;
    *needed = PART_ALIGNMENT + offset + bytes; /* with room to align the first */
    return offset;
}

static inline void *workspace_at(const ThCall *call, int64_t offset) {
    return (char *)call->workspace + -(uintptr_t)call->workspace % PART_ALIGNMENT + offset;
}

/* ---- Overlaps ---- */

/* The addresses from a view's first byte to past its last. */
typedef struct Range {
    uintptr_t start, end;
} Range;

static inline Range view_range(const ThView *view) {
    int64_t last = 0;
    for (int64_t axis = 0; axis < view->shape.rank; axis++)
        last += (view->shape.dims[axis] - 1) * view->strides[axis];
    int64_t bytes = view_count(view) ? (last + 1) * th_dtype_size(view->dtype) : 0;
    Range range = {(uintptr_t)view->data, (uintptr_t)view->data + (uintptr_t)bytes};
    return range;
}

static inline bool ranges_overlap(Range a, Range b) {
    return a.start < b.end && b.start < a.end;
}

/* ---- A view as [outer, size, inner], around some of its axes ---- */

typedef struct Around {
    int64_t outer, size, inner;
    int64_t outer_stride, stride, inner_stride; /* -1 where the axes have no even stride */
} Around;

static inline Around view_around(const ThView *view, int64_t axis, int64_t count) {
    const ThShape *shape = &view->shape;
    int64_t end = axis + count;
    Around around = {th_shape_span(shape, 0, axis),
                     th_shape_span(shape, axis, end),
                     th_shape_span(shape, end, shape->rank),
                     0,
                     0,
                     0};
    if (view_count(view)) {
        around.outer_stride = th_view_run_stride(view, 0, axis);
        around.stride = th_view_run_stride(view, axis, end);
        around.inner_stride = th_view_run_stride(view, end, shape->rank);
    }
    return around;
}

static inline bool is_even(Around around) {
    return around.outer_stride >= 0 && around.stride >= 0 && around.inner_stride >= 0;
}

/* ---- Walking several views of one shape ---- */

enum { MOST_WALKED = 4 };

/* The fewest axes that express all the views, innermost first. There is at least one. */
typedef struct Walk {
    int rank;
    int64_t dims[TH_MAX_RANK];
    int64_t strides[MOST_WALKED][TH_MAX_RANK];
} Walk;

/* Over the first `axes` axes of the first view's shape. */
static inline Walk walk_views(const ThView *const *views, int count, int64_t axes) {
    Walk walk = {0, {1}, {{0}}};
    for (int64_t axis = axes - 1; axis >= 0; axis--) {
        int64_t size = views[0]->shape.dims[axis];
        int last = walk.rank - 1;
        bool joins = last >= 0;
        for (int i = 0; joins && i < count; i++)
            joins = views[i]->strides[axis] == walk.strides[i][last] * walk.dims[last];
        if (joins) {
            walk.dims[last] *= size;
        } else if (size != 1) {
            for (int i = 0; i < count; i++)
                walk.strides[i][walk.rank] = views[i]->strides[axis];
            walk.dims[walk.rank++] = size;
        }
    }
    walk.rank += !walk.rank;
    return walk;
}

/* The number of runs along the innermost axis. */
static inline int64_t walk_rows(const Walk *walk) {
    int64_t rows = 1;
    for (int axis = 1; axis < walk->rank; axis++)
        rows *= walk->dims[axis];
    return rows;
}

#endif
