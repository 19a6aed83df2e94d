#include "planted_bugs.h"

/* Hands each value to the other warp and back. */
static __device__ float through_shared_memory(Bug bug, int i, float value) {
    __shared__ float values[PLANTED_THREADS];
    if (bug != SHARED_NEVER_WRITTEN || i > 0)
        values[i + (bug == SHARED_OVERRUN)] = value;
    if (bug != NO_BARRIER_BEFORE_READING && (bug != WARP_MISSES_BARRIER || i < 32))
        __syncthreads();
    value = values[PLANTED_THREADS - 1 - i];
    if (bug != NO_BARRIER_BEFORE_REUSE)
        __syncthreads();
    values[i] = 2 * value;
    __syncthreads();
    return values[PLANTED_THREADS - 1 - i];
}

static __global__ void planted(Bug bug, float *out, const float *in) {
    int i = (int)threadIdx.x;
    float value = in[i + (bug == READ_PAST_THE_END)];
    if (bug == MISALIGNED_VECTOR)
        value += ((const float4 *)(in + 1))->x;
    if (bug != LANE_MISSES_SHUFFLE || i != 7)
        value += __shfl_xor_sync(0xffffffffu, value, 1);
    value = through_shared_memory(bug, i, value);
    if (bug != OUTPUT_NEVER_WRITTEN || i > 0)
        out[i + (bug == WRITE_PAST_THE_END)] = value;
    if (bug == FLOAT_ATOMICS) {
        __syncthreads();
        atomicAdd(out, i == 0 ? 1e8f : i == 1 ? -1e8f : value);
    }
}

void start_planted(Bug bug, dim3 grid, unsigned threads, float *out, const float *in,
                   cudaStream_t stream) {
    START_KERNEL(planted, grid, threads, stream, bug, out, in);
}
