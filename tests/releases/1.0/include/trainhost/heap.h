/* Growing arrays and new strings for a plugin's own bookkeeping. Release both with free(). */
#ifndef TRAINHOST_HEAP_H
#define TRAINHOST_HEAP_H

#include <stdlib.h>

#include "base.h"

/* Makes room for one more item in the array whose pointer is at `address`. */
static inline bool th_grow(void *address, int64_t count, int64_t *capacity, size_t item_size) {
    void *items;
    memcpy((void *)&items, address, sizeof items);
    if (items && count < *capacity)
        return true;
    int64_t larger = th_max_int(1, 2 * *capacity);
    if (!(items = realloc(items, (size_t)larger * item_size)))
        return false;
    memcpy(address, (void *)&items, sizeof items);
    *capacity = larger;
    return true;
}

/* NULL if there is no memory for it. */
TH_PRINTF(1, 2) static inline char *th_text_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : (char *)malloc((size_t)length + 1);
    va_start(arguments, format);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

#endif
