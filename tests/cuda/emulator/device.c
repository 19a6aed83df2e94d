/* The runtime's devices and errors. */
#include <stdlib.h>

#include "internal.h"

static _Thread_local cudaError_t last_error;
static _Thread_local int selected;
static bool is_faulted;

long emulator_setting(const char *variable, long fallback) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : fallback;
}

static void print_line(FILE *file, const char *prefix, const char *format, va_list arguments) {
    char line[512];
    vsnprintf(line, sizeof line, format, arguments);
    fprintf(file, "%s%s\n", prefix, line);
}

void emulator_trace(const char *format, ...) {
    const char *path = getenv("EMULATED_CUDA_TRACE");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file)
        return;
    va_list arguments;
    va_start(arguments, format);
    print_line(file, "", format, arguments);
    va_end(arguments);
    fclose(file);
}

/* ---- Errors ---- */

void emulator_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, "emulated CUDA: ", format, arguments);
    va_end(arguments);
    is_faulted = true;
}

bool has_faulted(void) {
    return is_faulted;
}

cudaError_t answer(cudaError_t result) {
    result = is_faulted ? cudaErrorLaunchFailure : result;
    if (result != cudaSuccess)
        last_error = result;
    return result;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t result = is_faulted ? cudaErrorLaunchFailure : last_error;
    last_error = cudaSuccess;
    return result;
}

const char *cudaGetErrorString(cudaError_t error) {
    switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidDevice: return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle: return "invalid resource handle";
    case cudaErrorLaunchFailure: return "unspecified launch failure";
    default: return "unknown error";
    }
}

cudaError_t cudaDeviceReset(void) {
    is_faulted = false;
    return last_error = cudaSuccess;
}

/* ---- Devices ---- */

static bool is_a_gpu(int index) {
    return index >= 0 && index < emulator_setting("EMULATED_CUDA_GPUS", 1);
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = (int)emulator_setting("EMULATED_CUDA_DRIVER", CUDART_VERSION);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (emulator_setting("EMULATED_CUDA_DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
        return answer(cudaErrorInsufficientDriver);
    if (!is_a_gpu(0))
        return answer(cudaErrorNoDevice);
    *count = (int)emulator_setting("EMULATED_CUDA_GPUS", 1);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int index) {
    if (!is_a_gpu(index))
        return answer(cudaErrorInvalidDevice);
    *properties = (struct cudaDeviceProp){.name = "emulated GPU",
                                          .major = (int)emulator_setting("EMULATED_CUDA_MAJOR", 9),
                                          .warpSize = 32,
                                          .multiProcessorCount = 132};
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int index) {
    if (index != selected && !is_a_gpu(index))
        return answer(cudaErrorInvalidDevice);
    selected = index;
    return cudaSuccess;
}

cudaError_t cudaGetDevice(int *index) {
    *index = selected;
    return cudaSuccess;
}

int current_gpu(void) {
    return selected;
}
