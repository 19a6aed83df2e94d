#include "unicode.h"

int32_t span_next(Span *span) {
    int32_t code = -1;
    if (span->at < span->end)
        span->at +=
            th_max_int(utf8proc_iterate((const uint8_t *)span->at, span_bytes(*span), &code), 1);
    return code;
}

bool span_is_utf8(Span span) {
    while (span.at < span.end)
        if (span_next(&span) < 0)
            return false;
    return true;
}

void text_add(Text *text, Span more) {
    for (; more.at < more.end && !text->is_cut; more.at++)
        if (th_grow((void *)&text->bytes, text->count, &text->capacity, 1))
            text->bytes[text->count++] = *more.at;
        else
            text->is_cut = true;
}

void text_add_character(Text *text, int32_t code) {
    char bytes[4];
    text_add(text, (Span){bytes, bytes + utf8proc_encode_char(code, (uint8_t *)bytes)});
}

void text_add_composed(Text *text, Span more, utf8proc_option_t options) {
    char *composed = NULL;
    utf8proc_ssize_t length =
        utf8proc_map((const uint8_t *)more.at, span_bytes(more), (uint8_t **)&composed,
                     options | UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    if (length < 0)
        text->is_cut = true;
    else
        text_add(text, (Span){composed, composed + length});
    free(composed);
}

Span text_span(const Text *text) {
    return text->bytes && !text->is_cut ? (Span){text->bytes, text->bytes + text->count}
                                        : span_of("");
}

ThStatus text_close(Text *text, ThStatus status, ThError *error) {
    bool is_cut = text->is_cut;
    free(text->bytes);
    *text = (Text){0};
    return status == TH_OK && is_cut ? th_out_of_memory(error) : status;
}

bool is_space(int32_t code) {
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           is_in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}
