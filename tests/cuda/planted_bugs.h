/* One kernel, with a choice of the mistakes that the emulator exists to find. */
#ifndef TESTS_CUDA_PLANTED_BUGS_H
#define TESTS_CUDA_PLANTED_BUGS_H

#include "emulator/emulator.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum Bug {
    NO_BUG,
    NO_BARRIER_BEFORE_READING,
    NO_BARRIER_BEFORE_REUSE,
    FLOAT_ATOMICS,
    SHARED_NEVER_WRITTEN,
    OUTPUT_NEVER_WRITTEN,
    LANE_MISSES_SHUFFLE,
    WARP_MISSES_BARRIER,
    WRITE_PAST_THE_END,
    READ_PAST_THE_END,
    MISALIGNED_VECTOR,
    SHARED_OVERRUN,
} Bug;

enum { PLANTED_THREADS = 64 };

/* Without a bug, and in one block of PLANTED_THREADS, out[i] = 2 * (in[i] + in[i ^ 1]). */
void start_planted(Bug bug, dim3 grid, unsigned threads, float *out, const float *in,
                   cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
