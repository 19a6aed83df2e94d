/* The arithmetic of a reduction over ranks. */
#ifndef CORE_RANKS_COMBINE_H
#define CORE_RANKS_COMBINE_H

#include <trainhost/communicator.h>

/* to = ((parts[0] + parts[1]) + parts[2]) + ..., or their maximum, in which a NaN wins. `to` may be
 * one of the parts. Types other than float32 and int64 are combined as float64. */
void combine_parts(void *to, const void *const *parts, int64_t part_count, ThCombine combine,
                   ThDtype dtype, int64_t count);

#endif
