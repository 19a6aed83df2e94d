/* All of the host's own allocations. Each returns NULL when memory runs out. */
#ifndef CORE_SUPPORT_MEMORY_H
#define CORE_SUPPORT_MEMORY_H

#include <trainhost/base.h>

/* Zeroed. */
void *memory_allocate(int64_t count, size_t item_size);
void memory_free(void *memory);
/* Hands freed pages back to the system. */
void memory_return_unused(void);
char *memory_copy_text(const char *text);
TH_PRINTF(1, 2) char *memory_format(const char *format, ...);

#define NEW(Type, count) ((Type *)memory_allocate(count, sizeof(Type)))

/* A growable array; zero is an empty one. */
#define LIST(Type)                                                                                 \
    struct {                                                                                       \
        Type *items;                                                                               \
        int64_t count, capacity;                                                                   \
    }

/* Makes room for one more item. `items` points to the list's pointer. */
bool list_reserve(void *items, int64_t count, int64_t *capacity, size_t item_size);

#define LIST_ITEM_SIZE(list) sizeof(__typeof__(*(list).items))

/* False if there is no memory for it. */
#define LIST_PUSH(list, ...)                                                                       \
    (list_reserve(&(list).items, (list).count, &(list).capacity, LIST_ITEM_SIZE(list))             \
         ? ((list).items[(list).count++] = (__VA_ARGS__), true)                                    \
         : false)

#define LIST_BYTES(list) ((list).count * (int64_t)LIST_ITEM_SIZE(list))

#define LIST_FREE(list) (memory_free((list).items), memset(&(list), 0, sizeof(list)))

/* Many allocations that are freed together; zero is an empty pool. */
typedef struct Pool {
    struct PoolChunk *newest;
} Pool;

/* Zeroed, and aligned for any type. */
void *pool_allocate(Pool *pool, int64_t count, size_t item_size);
void *pool_copy(Pool *pool, const void *items, int64_t count, size_t item_size);
char *pool_copy_text(Pool *pool, const char *text);
TH_PRINTF(2, 3) char *pool_format(Pool *pool, const char *format, ...);
void pool_free(Pool *pool);
int64_t pool_bytes(const Pool *pool);

#define POOL_NEW(pool, Type, count) ((Type *)pool_allocate(pool, count, sizeof(Type)))

#endif
