/* For the millions of names and texts of a large dataset, where malloc would add 16 to 30 bytes to
 * each, and a JSON object a hundred. Zero is an empty pool, and an empty map. */
#ifndef TRAINHOST_POOL_H
#define TRAINHOST_POOL_H

#include "heap.h"
#include "random.h"

/* Allocations that are freed together, and never move. */
typedef struct ThPool {
    void *newest; /* a chunk, which starts with the address of the one before */
    size_t used, capacity;
} ThPool;

/* Neither zeroed nor aligned. NULL if there is no memory for it. */
static inline char *th_pool_take(ThPool *pool, size_t bytes) {
    if (!pool->newest || pool->capacity - pool->used < bytes) {
        size_t capacity = bytes + (1 << 18);
        void **chunk = (void **)malloc(capacity);
        if (!chunk)
            return NULL;
        *chunk = pool->newest;
        pool->newest = (void *)chunk;
        pool->used = sizeof *chunk;
        pool->capacity = capacity;
    }
    pool->used += bytes;
    return (char *)pool->newest + pool->used - bytes;
}

/* Of the first `length` bytes, with a closing zero. */
static inline char *th_pool_copy(ThPool *pool, const char *text, size_t length) {
    char *copy = th_pool_take(pool, length + 1);
    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

/* Points `*text` at a copy, unless it is NULL. False if there is no memory for it. */
static inline bool th_pool_keep(ThPool *pool, const char **text) {
    return !*text || (*text = th_pool_copy(pool, *text, strlen(*text)));
}

static inline void th_pool_free(ThPool *pool) {
    while (pool->newest) {
        void *older = *(void **)pool->newest;
        free(pool->newest);
        pool->newest = older;
    }
}

typedef struct ThMapItem {
    const char *key; /* which must outlive the map */
    int64_t value;
} ThMapItem;

/* Numbers by their names. */
typedef struct ThMap {
    ThMapItem *items; /* in the order of their adding */
    int64_t count, capacity;
    uint64_t *slots; /* a key's hash above its item's number plus one; 0 where free */
    uint64_t slot_count;
} ThMap;

static inline uint64_t th_text_hash(const char *key) {
    size_t length = strlen(key);
    uint64_t hash = length, word;
    for (; length >= sizeof word; key += sizeof word, length -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = th_random_bits(hash, word);
    }
    for (word = 0; length > 0;)
        word = word << 8 | (uint8_t)key[--length];
    return th_random_bits(hash, word);
}

/* NULL if it has none. The item lasts until the next is added. */
static inline ThMapItem *th_map_find(const ThMap *map, const char *key) {
    uint64_t hash = th_text_hash(key) >> 32, slot;
    for (uint64_t at = hash; map->slots && (slot = map->slots[at & (map->slot_count - 1)]); at++)
        if (slot >> 32 == hash && !strcmp(map->items[(uint32_t)slot - 1].key, key))
            return &map->items[(uint32_t)slot - 1];
    return NULL;
}

static inline void th_map_place(uint64_t *slots, uint64_t count, uint64_t slot) {
    uint64_t at = slot >> 32;
    while (slots[at & (count - 1)])
        at++;
    slots[at & (count - 1)] = slot;
}

/* A key that it does not have. False if there is no memory for it. */
static inline bool th_map_add(ThMap *map, const char *key, int64_t value) {
    if (map->count == INT32_MAX ||
        !th_grow(&map->items, map->count, &map->capacity, sizeof(ThMapItem)))
        return false;
    if ((uint64_t)map->count >= map->slot_count / 4 * 3) {
        uint64_t count = map->slots ? 2 * map->slot_count : 16;
        uint64_t *slots = (uint64_t *)calloc(count, sizeof *slots);
        if (!slots)
            return false;
        for (uint64_t i = 0; map->slots && i < map->slot_count; i++)
            if (map->slots[i])
                th_map_place(slots, count, map->slots[i]);
        free(map->slots);
        map->slots = slots;
        map->slot_count = count;
    }
    map->items[map->count].key = key;
    map->items[map->count++].value = value;
    th_map_place(map->slots, map->slot_count, th_text_hash(key) >> 32 << 32 | (uint64_t)map->count);
    return true;
}

static inline void th_map_free(ThMap *map) {
    free(map->items);
    free(map->slots);
    memset(map, 0, sizeof *map);
}

#endif
