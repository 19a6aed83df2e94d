/* Visits the elements of several strided tensors of one shape together, in rectangular blocks. */
#ifndef CPU_WALK_H
#define CPU_WALK_H

#include <trainhost/kernel.h>

#include "pool.h"
#include "simd/kernels.h"

/* Calls `map` on blocks that cover the shape of views[0], in which they have a column stride of 1.
 * Of the others only the strides count; a scalar is repeated. With no pool, the elements along any
 * one axis are visited in order. */
void walk(Pool *pool, const ThView *const *views, int count, Map *map, const void *context);

#endif
