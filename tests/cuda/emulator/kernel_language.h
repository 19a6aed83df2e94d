/* What CUDA adds to C++, so that a plain compiler can build a .cu file. It is included first. */
#ifndef TESTS_CUDA_KERNEL_LANGUAGE_H
#define TESTS_CUDA_KERNEL_LANGUAGE_H

#define __global__
#define __device__
#define __host__
#define __grid_constant__
/* Blocks run one at a time. `thread_local` gathers all such arrays where they can be spoiled. */
#define __shared__ static thread_local

#include <math.h>

#include "emulator.h"

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __forceinline__
#define __forceinline__ inline
#define UNROLL

#define START_KERNEL(kernel, blocks, threads, stream, ...)                                         \
    start_kernel(#kernel, kernel, blocks, threads, stream, __VA_ARGS__)

static inline void *shared_memory_anchor() {
    __shared__ char anchor;
    return &anchor;
}

template <class... Parameters, class... Arguments>
static void start_kernel(const char *name, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                         cudaStream_t stream, Arguments... arguments) {
    auto call = [=] { kernel(arguments...); };
    auto run = [](const void *copy) { (*(const decltype(call) *)copy)(); };
    EmulatedKernel emulated = {name, grid, block, run, sizeof call, shared_memory_anchor};
    emulator_launch(&emulated, &call, stream);
}

static inline void __syncthreads() {
    emulator_barrier();
}

template <class T> static inline T __shfl_sync(unsigned mask, T value, int lane) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = emulator_shuffle(mask, bits, lane);
    memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T> static inline T __shfl_xor_sync(unsigned mask, T value, int flipped) {
    unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    return __shfl_sync(mask, value, (int)(thread % 32) ^ flipped);
}

template <class T> static inline void __stwb(T *address, T value) {
    *address = value;
}

template <class T> static inline T atomicAdd(T *address, T value) {
    T old = *address;
    *address = old + value;
    return old;
}

static inline int atomicCAS(int *address, int expected, int value) {
    int old = *address;
    *address = old == expected ? value : old;
    return old;
}

#endif
