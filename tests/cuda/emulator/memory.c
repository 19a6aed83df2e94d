/* The runtime's memory. The device's lies in one range of addresses, which is closed to all access
 * except while queued work runs. It starts out as NaN, with a guard around each allocation. */
#include <stdlib.h>
#include <sys/mman.h>

#include "internal.h"

enum { PAGE = 4096, GUARD = 256, GARBAGE = 0xff, GUARD_BYTE = 0xfe, MOST_BLOCKS = 4096 };
/* Each page in use makes opening and closing slower, and a library's workspace has thousands. */
enum { TOO_LARGE_TO_SPOIL = 32 << 20 };

static const size_t RANGE_BYTES = (size_t)1 << 36;

typedef struct Block {
    char *start;
    size_t bytes;
} Block;

typedef struct Blocks {
    Block items[MOST_BLOCKS];
    int count;
} Blocks;

static Blocks on_device, pinned; /* the former in ascending order */
static char *range;
static size_t used_bytes;
static int open_depth;

void memory_open(void) {
    if (open_depth++ == 0 && range && mprotect(range, RANGE_BYTES, PROT_READ | PROT_WRITE) != 0)
        emulator_fault("the device's memory cannot be opened");
}

void memory_close(void) {
    if (--open_depth == 0 && range && mprotect(range, RANGE_BYTES, PROT_NONE) != 0)
        emulator_fault("the device's memory cannot be closed");
}

static int find_block(const Blocks *blocks, const void *start, size_t bytes) {
    for (int i = 0; i < blocks->count; i++) {
        uintptr_t offset = (uintptr_t)start - (uintptr_t)blocks->items[i].start;
        if (offset < blocks->items[i].bytes && bytes <= blocks->items[i].bytes - offset)
            return i;
    }
    return -1;
}

static void remove_block(Blocks *blocks, int at) {
    memmove(&blocks->items[at], &blocks->items[at + 1],
            (size_t)(--blocks->count - at) * sizeof(Block));
}

bool emulator_is_device_memory(const void *start, size_t bytes) {
    return find_block(&on_device, start, bytes) >= 0;
}

/* ---- The device's ---- */

static size_t with_guards(size_t bytes) {
    return (GUARD + bytes + GUARD + PAGE - 1) / PAGE * PAGE;
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    *total = (size_t)emulator_setting("EMULATED_CUDA_MIB", 16384) << 20;
    *available = *total > used_bytes ? *total - used_bytes : 0;
    return answer(cudaSuccess);
}

static void *map(size_t bytes, int access) {
    void *memory = mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    size_t available, total;
    emulator_trace("allocate %zu", bytes);
    if (!range && (range = map(RANGE_BYTES, PROT_NONE)))
        (void)madvise(range, RANGE_BYTES, MADV_HUGEPAGE); /* fewer pages to open and close */
    if (cudaMemGetInfo(&available, &total) != cudaSuccess || bytes > available || !range ||
        on_device.count == MOST_BLOCKS)
        return answer(cudaErrorMemoryAllocation);
    char *gap = range;
    int at = 0;
    for (; at < on_device.count && on_device.items[at].start - GUARD < gap + with_guards(bytes);
         at++)
        gap = on_device.items[at].start - GUARD + with_guards(on_device.items[at].bytes);
    if (gap + with_guards(bytes) > range + RANGE_BYTES)
        return answer(cudaErrorMemoryAllocation);
    memmove(&on_device.items[at + 1], &on_device.items[at],
            (size_t)(on_device.count++ - at) * sizeof(Block));
    on_device.items[at] = (Block){ *memory = gap + GUARD, bytes};
    used_bytes += bytes;
    memory_open();
    ASAN_UNPOISON_MEMORY_REGION(gap, with_guards(bytes));
    memset(gap, GUARD_BYTE, GUARD);
    memset(*memory, GARBAGE, bytes < TOO_LARGE_TO_SPOIL ? bytes : PAGE);
    memset(gap + GUARD + bytes, GUARD_BYTE, GUARD);
    ASAN_POISON_MEMORY_REGION(gap, with_guards(bytes));
    ASAN_UNPOISON_MEMORY_REGION(*memory, bytes);
    memory_close();
    return cudaSuccess;
}

static bool is_intact(const char *guard) {
    for (int i = 0; i < GUARD; i++)
        if ((unsigned char)guard[i] != GUARD_BYTE)
            return false;
    return true;
}

cudaError_t cudaFree(void *memory) {
    int at = find_block(&on_device, memory, 0);
    if (at < 0 || on_device.items[at].start != memory)
        return answer(memory ? cudaErrorInvalidValue : cudaSuccess);
    (void)cudaDeviceSynchronize();
    Block block = on_device.items[at];
    char *first = block.start - GUARD;
    memory_open();
    ASAN_UNPOISON_MEMORY_REGION(first, with_guards(block.bytes));
    if (!is_intact(first) || !is_intact(block.start + block.bytes))
        emulator_fault("a kernel wrote outside an allocation of %zu bytes", block.bytes);
    if (block.bytes >= TOO_LARGE_TO_SPOIL)
        (void)madvise(first, with_guards(block.bytes), MADV_DONTNEED);
    ASAN_POISON_MEMORY_REGION(first, with_guards(block.bytes));
    memory_close();
    used_bytes -= block.bytes;
    remove_block(&on_device, at);
    return answer(cudaSuccess);
}

/* ---- Pinned ---- */

cudaError_t cudaMallocHost(void **memory, size_t bytes) {
    if (pinned.count == MOST_BLOCKS || !(*memory = map(bytes, PROT_READ | PROT_WRITE)))
        return answer(cudaErrorMemoryAllocation);
    pinned.items[pinned.count++] = (Block){*memory, bytes};
    return answer(cudaSuccess);
}

cudaError_t cudaFreeHost(void *memory) {
    int at = find_block(&pinned, memory, 0);
    if (at < 0 || pinned.items[at].start != memory)
        return answer(memory ? cudaErrorInvalidValue : cudaSuccess);
    (void)cudaDeviceSynchronize();
    munmap(memory, pinned.items[at].bytes);
    remove_block(&pinned, at);
    return answer(cudaSuccess);
}

/* ---- Copies ---- */

typedef struct Copy {
    void *to;
    const void *from; /* NULL to fill */
    size_t bytes;
    int fill;
} Copy;

static bool run_copy(void *context) {
    const Copy *copy = context;
    if (copy->from)
        memcpy(copy->to, copy->from, copy->bytes);
    else
        memset(copy->to, copy->fill, copy->bytes);
    return true;
}

static bool is_where_said(const void *start, size_t bytes, bool on_the_device) {
    return on_the_device ? emulator_is_device_memory(start, bytes)
                         : start && (uintptr_t)start - (uintptr_t)range >= RANGE_BYTES;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    bool uploads = kind == cudaMemcpyHostToDevice, downloads = kind == cudaMemcpyDeviceToHost;
    if (!bytes)
        return answer(cudaSuccess);
    if (!is_where_said(to, bytes, !downloads) || !is_where_said(from, bytes, !uploads))
        return answer(cudaErrorInvalidValue);
    cudaError_t result = emulator_enqueue(stream, run_copy, &(Copy){to, from, bytes}, sizeof(Copy));
    bool is_pageable =
        (uploads || downloads) && find_block(&pinned, uploads ? from : to, bytes) < 0;
    return result == cudaSuccess && is_pageable ? cudaStreamSynchronize(stream) : result;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
    if (bytes && !emulator_is_device_memory(to, bytes))
        return answer(cudaErrorInvalidValue);
    return emulator_enqueue(stream, run_copy, &(Copy){to, NULL, bytes, value}, sizeof(Copy));
}
