/* Reading and building UTF-8 text, one character at a time. */
#ifndef TEXT_ENCODERS_UNICODE_H
#define TEXT_ENCODERS_UNICODE_H

#include <trainhost/heap.h>
#include <utf8proc.h>

/* A stretch of bytes that belongs to someone else; valid UTF-8 unless said otherwise. */
typedef struct Span {
    const char *at, *end;
} Span;

static inline Span span_of(const char *text) {
    return (Span){text, text + strlen(text)};
}

static inline int64_t span_bytes(Span span) {
    return span.end - span.at;
}

static inline bool span_starts_with(Span span, const char *start) {
    size_t length = strlen(start);
    return (int64_t)length <= span_bytes(span) && !memcmp(span.at, start, length);
}

/* Takes the first character off; -1 if there is none. */
int32_t span_next(Span *span);
bool span_is_utf8(Span span);

/* Text that grows, from {0}. Running out of memory is remembered, so only the end needs a check. */
typedef struct Text {
    char *bytes;
    int64_t count, capacity;
    bool is_cut;
} Text;

void text_add(Text *text, Span more);
void text_add_character(Text *text, int32_t code);
/* Adds it in the form NFC, or with UTF8PROC_COMPAT in NFKC. */
void text_add_composed(Text *text, Span more, utf8proc_option_t options);
/* Valid until more is added. */
Span text_span(const Text *text);
/* Frees it, and fails if it was cut. Hands on an earlier failure. */
ThStatus text_close(Text *text, ThStatus status, ThError *error);

/* Unicode's property White_Space. */
bool is_space(int32_t code);

static inline bool is_in_categories(int32_t code, utf8proc_category_t first,
                                    utf8proc_category_t last) {
    return code >= 0 && utf8proc_category(code) >= first && utf8proc_category(code) <= last;
}

#endif
