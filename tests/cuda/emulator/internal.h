/* What the emulator's own files share. */
#ifndef TESTS_CUDA_EMULATOR_INTERNAL_H
#define TESTS_CUDA_EMULATOR_INTERNAL_H

#include "emulator.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

/* ---- device.c ---- */

/* Notes a failure for cudaGetLastError. After a fault, it turns every result into that. */
cudaError_t answer(cudaError_t result);
bool has_faulted(void);
int current_gpu(void);

/* ---- memory.c ---- */

/* Opens the device's memory for queued work, and closes it again. Calls may nest. */
void memory_open(void);
void memory_close(void);

/* ---- streams.c ---- */

bool stream_descends(cudaStream_t stream);

#endif
