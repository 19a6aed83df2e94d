/* Rows of the last axis, and the segments that cut them into runs. */
#ifndef CUDA_KERNELS_ROWS_CUH
#define CUDA_KERNELS_ROWS_CUH

#include "teams.cuh"

/* Dense rows, evenly spaced within runs that are evenly spaced: a slice of a packed qkv is one. */
struct Rows {
    Tensor tensor;
    int64_t run, stride, run_stride; /* `run` is 0 if the view is not like that */
};

static inline Rows rows_of(const ThView *view) {
    int64_t last = th_max_int(view->shape.rank - 1, 0);
    if (!view->dtype || !view_count(view))
        return {tensor_of(view), 1};
    for (int64_t split = 0; split <= last && (view_width(view) == 1 || view->strides[last] == 1);
         split++) {
        Around around = view_around(view, split, last - split);
        if (is_even(around))
            return {tensor_of(view), around.size, around.stride, around.outer_stride};
    }
    return {};
}

DEVICE int64_t row_start(const Rows &rows, int64_t row) {
    if (row < rows.run)
        return row * rows.stride;
    int64_t run = row / rows.run;
    return run * rows.run_stride + (row - run * rows.run) * rows.stride;
}

static inline ThStatus prepare_rows(Gpu *, const ThCall *call, ThPrepared *prepared, ThError *) {
    for (int i = 0; i < call->input_count; i++)
        if (is_real(call->inputs[i].dtype))
            require_dense_unless(rows_of(&call->inputs[i]).run > 0, i, prepared);
    return TH_OK;
}

/* `count` runs of `rows` rows: equal ones, or as `bounds` says. Bad bounds are reported, and never
 * lead outside the rows. */
struct Segments {
    const int32_t *bounds;
    int64_t stride, count, rows;
    Fault *fault;
};

static inline Segments segments_of(const Gpu *gpu, const ThView *view, int64_t rows,
                                   int64_t count_if_equal) {
    if (!view->dtype)
        return {nullptr, 0, count_if_equal, rows};
    return {(const int32_t *)view->data, view->strides[0], view->shape.dims[0] - 1, rows,
            gpu->fault};
}

DEVICE int64_t segment_start(const Segments &segments, int64_t segment) {
    if (!segments.bounds)
        return segments.rows / segments.count * segment;
    return th_min_int(th_max_int(segments.bounds[segment * segments.stride], 0), segments.rows);
}

DEVICE int64_t segment_of(const Segments &segments, int64_t row) {
    if (segments.count <= 1)
        return 0;
    if (!segments.bounds)
        return row / (segments.rows / segments.count);
    int64_t low = 0, high = segments.count - 1;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (segments.bounds[middle * segments.stride] <= row)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* The first block of a kernel does this on the side. */
DEVICE void check_segments(const Segments &segments) {
    if (blockIdx.x || !segments.bounds)
        return;
    for (int64_t i = threadIdx.x; i <= segments.count; i += BLOCK) {
        int64_t bound = segments.bounds[i * segments.stride];
        int64_t before = i ? segments.bounds[(i - 1) * segments.stride] : 0;
        if (i == 0 && bound != 0)
            report(segments.fault, FAULT_FIRST_SEGMENT, bound, 0);
        else if (bound < before)
            report(segments.fault, FAULT_SEGMENT_ORDER, bound, before);
        else if (i == segments.count && bound != segments.rows)
            report(segments.fault, FAULT_LAST_SEGMENT, bound, segments.rows);
    }
}

#endif
