/* Conversion between element types. */
#ifndef CORE_FORMATS_CONVERT_H
#define CORE_FORMATS_CONVERT_H

#include <trainhost/base.h>

double element_load(const void *data, ThDtype dtype, int64_t index);
/* Floats round to nearest, ties to even. The two runs must not overlap. */
void elements_convert(void *to, ThDtype to_dtype, const void *from, ThDtype from_dtype,
                      int64_t count);

/* False if a size is negative or the tensor is absurdly large. */
bool tensor_bytes(const ThShape *shape, ThDtype dtype, int64_t *bytes);
/* How many elements lie from a view's first to its last; -1 for a negative or absurd stride. */
int64_t strided_reach(const ThShape *shape, const int64_t *strides);

#endif
