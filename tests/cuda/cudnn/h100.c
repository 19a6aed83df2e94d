/* The installed cuDNN, planning for an H100 that is only described. With no GPU it cannot make a
 * handle, so the description takes the place of each. */
#include <dlfcn.h>

#include "stand_in.h"

static const char description[] =
    "{\"deviceVer\":900,\"multiProcessorCount\":132,\"warpSize\":32,"
    "\"maxSharedMemoryPerBlock\":49152,\"maxSharedMemoryPerBlockOptin\":232448,"
    "\"reservedSharedMemoryPerBlock\":1024,\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":32,"
    "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,\"regsPerBlock\":65536,"
    "\"totalGlobalMem\":85017493504,\"smClockRateKHz\":1980000,\"memClockRateKHz\":2619000,"
    "\"l2CacheSize\":52428800,\"maxBlockSize\":[1024,1024,64],"
    "\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1,\"pciDeviceId\":0,"
    "\"isTccDriver\":0,\"cudaDeviceId\":0,\"driverVer\":13000,"
    "\"deviceName\":\"NVIDIA H100 80GB HBM3\"}";

static void *library;
static cudnnBackendDescriptor_t device;

#define REAL(name) ((__typeof__(name) *)dlsym(library, #name))

cudnnStatus_t h100_start(void) {
    /* cuDNN opens the driver by its name, and then finds this one. */
    if (library || !dlopen(IDLE_DRIVER, RTLD_NOW) ||
        !(library = dlopen(REAL_CUDNN, RTLD_NOW | RTLD_LOCAL)))
        return library ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
    cudnnStatus_t status = h100_create(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device);
    if (!status)
        status = h100_set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                          sizeof description - 1, description);
    return status ? status : h100_finalize(device);
}

cudnnStatus_t h100_create(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t *descriptor) {
    cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, descriptor);
    if (!status && type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        status = h100_set(*descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
    if (!status && type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        status = h100_set(*descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
    return status;
}

cudnnStatus_t h100_destroy(cudnnBackendDescriptor_t descriptor) {
    return REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t h100_set(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t count, const void *values) {
    return type == CUDNN_TYPE_HANDLE
               ? CUDNN_STATUS_SUCCESS
               : REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
}

cudnnStatus_t h100_get(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t room, int64_t *count,
                       void *values) {
    cudnnStatus_t status =
        REAL(cudnnBackendGetAttribute)(descriptor, name, type, room, count, values);
    if (!status && name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)
        emulator_trace("cudnn plan with a workspace of %lld", (long long)*(int64_t *)values);
    return status;
}

cudnnStatus_t h100_finalize(cudnnBackendDescriptor_t descriptor) {
    return REAL(cudnnBackendFinalize)(descriptor);
}
