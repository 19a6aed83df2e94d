#ifndef VIDEO_GROW_H
#define VIDEO_GROW_H

#include <stdlib.h>

#include <trainhost/base.h>

/* Makes room for one more item in the array that `address` points to. */
static inline bool grow(void *address, int64_t count, int64_t *capacity, size_t item_size) {
    if (count < *capacity)
        return true;
    void *items;
    memcpy(&items, address, sizeof items);
    int64_t larger = th_max_int(16, 2 * *capacity);
    if (!(items = realloc(items, (size_t)larger * item_size)))
        return false;
    memcpy(address, &items, sizeof items);
    *capacity = larger;
    return true;
}

#endif
