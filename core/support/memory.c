#include "support/memory.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdlib.h>

#include "support/faults.h"

enum { POOL_CHUNK_BYTES = 32 * 1024 };

struct PoolChunk {
    struct PoolChunk *older;
    size_t used, capacity;
    alignas(max_align_t) char bytes[];
};

/* False for a size that no machine has, so that later sums cannot overflow. */
static bool total_bytes(int64_t count, size_t item_size, size_t *bytes) {
    return count >= 0 && !__builtin_mul_overflow((size_t)count, item_size, bytes) &&
           *bytes < (size_t)1 << 39;
}

void *memory_allocate(int64_t count, size_t item_size) {
    size_t bytes;
    if (!total_bytes(count, item_size, &bytes) || fault_due(FAULT_MEMORY))
        return NULL;
    return calloc(1, bytes ? bytes : 1);
}

void memory_free(void *memory) {
    free(memory);
}

void memory_return_unused(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

char *memory_copy_text(const char *text) {
    return memory_format("%s", text);
}

static char *format_text(Pool *pool, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = pool ? POOL_NEW(pool, char, length + 1) : NEW(char, length + 1);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *memory_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(NULL, format, arguments);
    va_end(arguments);
    return text;
}

bool list_reserve(void *items, int64_t count, int64_t *capacity, size_t item_size) {
    if (count < *capacity)
        return true;
    int64_t larger = th_max_int(8, 2 * *capacity);
    size_t bytes;
    if (!total_bytes(larger, item_size, &bytes) || fault_due(FAULT_MEMORY))
        return false;
    void *old;
    memcpy(&old, items, sizeof old);
    void *grown = realloc(old, bytes);
    if (!grown)
        return false;
    memcpy(items, &grown, sizeof grown);
    *capacity = larger;
    return true;
}

void *pool_allocate(Pool *pool, int64_t count, size_t item_size) {
    size_t bytes;
    if (!total_bytes(count, item_size, &bytes))
        return NULL;
    bytes = (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    struct PoolChunk *chunk = pool->newest;
    if (!chunk || chunk->capacity - chunk->used < bytes) {
        size_t capacity = bytes > POOL_CHUNK_BYTES ? bytes : POOL_CHUNK_BYTES;
        if (!(chunk = memory_allocate(1, sizeof *chunk + capacity)))
            return NULL;
        chunk->older = pool->newest;
        chunk->capacity = capacity;
        pool->newest = chunk;
    }
    chunk->used += bytes;
    return chunk->bytes + chunk->used - bytes;
}

void *pool_copy(Pool *pool, const void *items, int64_t count, size_t item_size) {
    void *copy = pool_allocate(pool, count, item_size);
    if (copy && count)
        memcpy(copy, items, (size_t)count * item_size);
    return copy;
}

char *pool_copy_text(Pool *pool, const char *text) {
    return pool_copy(pool, text, (int64_t)strlen(text) + 1, 1);
}

char *pool_format(Pool *pool, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_text(pool, format, arguments);
    va_end(arguments);
    return text;
}

void pool_free(Pool *pool) {
    while (pool->newest) {
        struct PoolChunk *older = pool->newest->older;
        memory_free(pool->newest);
        pool->newest = older;
    }
}

int64_t pool_bytes(const Pool *pool) {
    size_t bytes = 0;
    for (const struct PoolChunk *chunk = pool->newest; chunk; chunk = chunk->older)
        bytes += chunk->capacity;
    return (int64_t)bytes;
}
