/* From tokens to text. */
#ifndef ZIPFORMER_SPELLING_H
#define ZIPFORMER_SPELLING_H

#include <trainhost/base.h>

/* A string that grows. Zero is an empty one, and `bytes` is released with free(). */
typedef struct Text {
    char *bytes; /* with a closing zero, unless it is NULL */
    int64_t length, capacity;
    bool is_incomplete; /* memory ran out */
} Text;

void text_add(Text *text, const char *bytes, int64_t length);

static inline void text_append(Text *text, const char *string) {
    text_add(text, string, (int64_t)strlen(string));
}

static inline const char *text_string(const Text *text) {
    return text->bytes ? text->bytes : "";
}

/* A part of a string. */
typedef struct Span {
    const char *start;
    int64_t length;
} Span;

typedef struct Symbols {
    Span *items;
    int64_t count;
    int64_t unknown; /* -1 if there is none */
} Symbols;

/* From the fact "tokens", which must outlive them. Release `items` with free(). */
ThStatus symbols_read(Symbols *symbols, const char *lines, ThError *error);
/* Replaces the text. Its words have one space between them. */
void spell(const Symbols *symbols, const int64_t *tokens, int64_t count, Text *text);

#endif
