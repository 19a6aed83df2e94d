/* A libcuda.so.1 that runs nothing, but lets cuDNN load the kernels that it has compiled. */
#include <cuda.h>

#include "emulator/emulator.h"

static char dummy;

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *jitOptions,
                           void **jitOptionsValues, unsigned numJitOptions,
                           CUlibraryOption *libraryOptions, void **libraryOptionValues,
                           unsigned numLibraryOptions) {
    *library = (CUlibrary)&dummy;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name) {
    emulator_trace("cudnn kernel %s", name);
    *pKernel = (CUkernel)&dummy;
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    *pStr = "there is no GPU";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
    return cuGetErrorString(error, pStr);
}
