/* Binary records or text, built up in memory; zero is an empty one. */
#ifndef CORE_FORMATS_BYTES_H
#define CORE_FORMATS_BYTES_H

#include "support/memory.h"

typedef struct Bytes {
    LIST(char) list;
    bool is_cut; /* memory ran out: to be checked once, before use */
} Bytes;

static inline void bytes_put(Bytes *bytes, const char *data, int64_t count) {
    for (int64_t i = 0; i < count && !bytes->is_cut; i++) {
        char byte;
        memcpy(&byte, data + i, 1); /* the analyser takes a number's later bytes for undefined */
        bytes->is_cut = !LIST_PUSH(bytes->list, byte);
    }
}

static inline void bytes_put_text(Bytes *bytes, const char *text) {
    bytes_put(bytes, text, (int64_t)strlen(text));
}

/* Its lowest `width` bytes, little-endian. */
static inline void bytes_put_number(Bytes *bytes, int64_t number, int width) {
    bytes_put(bytes, (const char *)&number, width);
}

#endif
