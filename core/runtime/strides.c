#include "runtime/strides.h"

ThView view_dense(ThDtype dtype, ThShape shape) {
    ThView view = {.dtype = dtype, .shape = shape};
    for (int64_t axis = shape.rank - 1, stride = 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= shape.dims[axis];
    }
    return view;
}

/* Pairs runs of old axes with runs of new ones that hold as many elements. Each old run must be
 * walkable as one axis. */
static bool reshape_strides(const ThView *old, ThView *fresh) {
    for (int64_t old_end = old->shape.rank, end = fresh->shape.rank; old_end > 0 && end > 0;) {
        int64_t old_start = old_end - 1, start = end - 1;
        int64_t old_span = old->shape.dims[old_start], span = fresh->shape.dims[start];
        while (old_span != span) {
            if (old_span < span)
                old_span *= old->shape.dims[--old_start];
            else
                span *= fresh->shape.dims[--start];
        }
        int64_t stride = th_view_run_stride(old, old_start, old_end);
        if (stride < 0)
            return false;
        for (int64_t axis = end - 1; axis >= start; axis--) {
            fresh->strides[axis] = stride;
            stride *= fresh->shape.dims[axis];
        }
        old_end = old_start;
        end = start;
    }
    return true;
}

bool view_apply(ThView *view, int64_t *offset, ThOpCode op, const ThAttributes *attributes,
                ThShape shape) {
    ThView fresh = view_dense(view->dtype, shape);
    int64_t added = shape.rank - view->shape.rank;
    if (th_shape_count(&shape) == 0 || (op == TH_OP_RESHAPE && th_view_is_dense(view))) {
        *view = fresh;
        return true;
    }
    if (op == TH_OP_RESHAPE && !reshape_strides(view, &fresh))
        return false;
    for (int64_t axis = 0; op != TH_OP_RESHAPE && axis < shape.rank; axis++) {
        int64_t from = op == TH_OP_PERMUTE
                           ? (attributes->shape.dims[axis] + shape.rank) % shape.rank
                           : axis - added;
        bool is_repeated = from < 0 || view->shape.dims[from] < shape.dims[axis];
        fresh.strides[axis] = is_repeated ? 0 : view->strides[from];
    }
    if (op == TH_OP_SLICE)
        *offset += attributes->start * view->strides[attributes->axis];
    *view = fresh;
    return true;
}
