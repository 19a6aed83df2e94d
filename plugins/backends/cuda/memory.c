/* The GPU's memory, and copies to and from it. */
#include "gpu.h"

enum { MIB = 1 << 20, UPLOAD_ALIGNMENT = 256 };

ThStatus memory_allocate(int64_t bytes, void **memory, ThError *error) {
    size_t available = 0, total = 0;
    cudaError_t result = cudaMalloc(memory, (size_t)bytes);
    if (result != cudaErrorMemoryAllocation)
        return gpu_check(result, "allocating", error);
    (void)cudaGetLastError();
    (void)cudaMemGetInfo(&available, &total);
    return th_fail(error, "out of GPU memory: %lld MiB are needed, but %zu of %zu MiB are free",
                   (long long)th_ceil_div(bytes, MIB), available / MIB, total / MIB);
}

static ThStatus clear_fault(Gpu *gpu, ThError *error) {
    return gpu_check(cudaMemsetAsync(gpu->fault, 0, sizeof(Fault), gpu->stream), "clearing", error);
}

ThStatus memory_start(Gpu *gpu, ThError *error) {
    Staging *staging = &gpu->staging;
    staging->slot_bytes = gpu->staging_mib * MIB / STAGING_SLOTS;
    TH_TRY(gpu_check(cudaMallocHost((void **)&staging->memory, (size_t)gpu->staging_mib * MIB),
                     "pinning `staging_mib` of memory", error));
    for (int i = 0; i < STAGING_SLOTS; i++)
        TH_TRY(gpu_check(cudaEventCreateWithFlags(&staging->emptied[i], cudaEventDisableTiming),
                         "making an event", error));
    TH_TRY(gpu_check(cudaMallocHost((void **)&gpu->seen_fault, sizeof(Fault)), "pinning memory",
                     error));
    TH_TRY(memory_allocate(sizeof(Fault), (void **)&gpu->fault, error));
    return clear_fault(gpu, error);
}

void memory_stop(Gpu *gpu) {
    for (int i = 0; i < STAGING_SLOTS && gpu->staging.emptied[i]; i++)
        (void)cudaEventDestroy(gpu->staging.emptied[i]);
    (void)cudaFreeHost(gpu->staging.memory);
    (void)cudaFreeHost(gpu->seen_fault);
    (void)cudaFree(gpu->fault);
}

/* ---- Uploads ---- */

static ThStatus take_next_slot(Gpu *gpu, ThError *error) {
    Staging *staging = &gpu->staging;
    TH_TRY(gpu_check(cudaEventRecord(staging->emptied[staging->slot], gpu->stream), "uploading",
                     error));
    staging->slot = (staging->slot + 1) % STAGING_SLOTS;
    staging->used = 0;
    return gpu_check(cudaEventSynchronize(staging->emptied[staging->slot]), "uploading", error);
}

ThStatus memory_upload(Gpu *gpu, void *to, const void *from, int64_t bytes, ThError *error) {
    Staging *staging = &gpu->staging;
    for (int64_t done = 0, now; done < bytes; done += now) {
        if (staging->used == staging->slot_bytes)
            TH_TRY(take_next_slot(gpu, error));
        char *pinned = staging->memory + staging->slot * staging->slot_bytes + staging->used;
        now = th_min_int(bytes - done, staging->slot_bytes - staging->used);
        memcpy(pinned, (const char *)from + done, (size_t)now);
        staging->used += th_ceil_div(now, UPLOAD_ALIGNMENT) * UPLOAD_ALIGNMENT;
        TH_TRY(gpu_check(cudaMemcpyAsync((char *)to + done, pinned, (size_t)now,
                                         cudaMemcpyHostToDevice, gpu->stream),
                         "uploading", error));
    }
    return TH_OK;
}

/* ---- Downloads ---- */

static ThStatus refuse_fault(const Fault *fault, ThError *error) {
    long long value = fault->value, limit = fault->limit;
    switch (fault->kind) {
    case FAULT_INDEX:
        return th_refuse(error, "index %lld is out of range for a size of %lld", value, limit);
    case FAULT_FIRST_SEGMENT:
        return th_refuse(error, "segments must start at 0, not at %lld", value);
    case FAULT_SEGMENT_ORDER:
        return th_refuse(error, "segments must not decrease, but %lld follows %lld", value, limit);
    default: return th_refuse(error, "segments must end at %lld, not at %lld", limit, value);
    }
}

static ThStatus queue_download(Gpu *gpu, void *to, const void *from, size_t bytes, ThError *error) {
    return gpu_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, gpu->stream),
                     "running or downloading", error);
}

ThStatus memory_download(Gpu *gpu, void *to, const void *from, int64_t bytes, ThError *error) {
    TH_TRY(queue_download(gpu, gpu->seen_fault, gpu->fault, sizeof(Fault), error));
    TH_TRY(queue_download(gpu, to, from, (size_t)bytes, error));
    TH_TRY(gpu_check(cudaStreamSynchronize(gpu->stream), "running or downloading", error));
    /* All staging is empty now, and starting over keeps the pages in use few. */
    gpu->staging.slot = gpu->staging.used = 0;
    if (!gpu->seen_fault->kind)
        return TH_OK;
    TH_TRY(clear_fault(gpu, error));
    return th_within("an earlier kernel", refuse_fault(gpu->seen_fault, error), error);
}
