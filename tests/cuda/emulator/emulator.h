/* A GPU made of the CPU, for tests. This library stands in for the CUDA runtime, and offers the
 * functions below to kernels, to the stand-ins for other libraries, and to tests.
 *
 * Work that is queued on a stream runs as late as CUDA allows: when the host waits for it or asks
 * about it. The device's memory can be touched only by that work.
 *
 * Read from the environment:
 *   EMULATED_CUDA_ORDER   "descending" reverses blocks, warps and lanes on new streams
 *   EMULATED_CUDA_GPUS    how many there are; 1
 *   EMULATED_CUDA_DRIVER  its version, or 0 for none; that of the toolkit
 *   EMULATED_CUDA_MAJOR   the compute capability; 9
 *   EMULATED_CUDA_MIB     the memory of a GPU; 16384
 *   EMULATED_CUDA_TRACE   a file that gets a line for each kernel, product, allocation and wait */
#ifndef TESTS_CUDA_EMULATOR_H
#define TESTS_CUDA_EMULATOR_H

#include <cuda_runtime_api.h>
#include <trainhost/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- For stand-ins and tests ---- */

/* Returns false if it is waiting for something, and is then called again. */
typedef bool EmulatedWork(void *context);

/* Queues work that may touch the device's memory. It gets a copy of the context. */
cudaError_t emulator_enqueue(cudaStream_t stream, EmulatedWork *work, const void *context,
                             size_t context_bytes);
/* Whether these bytes lie within one allocation of the device's. */
bool emulator_is_device_memory(const void *start, size_t bytes);
/* Prints what rule was broken. As on a GPU, every later call fails, until cudaDeviceReset. */
TH_PRINTF(1, 2) void emulator_fault(const char *format, ...);
TH_PRINTF(1, 2) void emulator_trace(const char *format, ...);
long emulator_setting(const char *variable, long fallback);

/* ---- For kernel_language.h ---- */

typedef struct EmulatedKernel {
    const char *name;
    dim3 grid, block;
    void (*run)(const void *arguments);
    size_t argument_bytes;
    /* Gives an address among the calling thread's `thread_local` data of the kernel's module. */
    void *(*shared_memory)(void);
} EmulatedKernel;

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

void emulator_launch(const EmulatedKernel *kernel, const void *arguments, cudaStream_t stream);
void emulator_barrier(void);
/* All lanes of the warp give a value, and each gets that of the lane which it names. */
uint64_t emulator_shuffle(unsigned mask, uint64_t value, int lane);

#ifdef __cplusplus
}
#endif

#endif
