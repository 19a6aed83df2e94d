/* The arithmetic of strided views. */
#ifndef CORE_RUNTIME_STRIDES_H
#define CORE_RUNTIME_STRIDES_H

#include <trainhost/kernel.h>

ThView view_dense(ThDtype dtype, ThShape shape);

/* Turns `view` into the result, of the given shape, of a view op, and adds to `offset` how many
 * elements its start moves. False, with nothing changed, for a reshape that needs a copy. */
bool view_apply(ThView *view, int64_t *offset, ThOpCode op, const ThAttributes *attributes,
                ThShape shape);

#endif
