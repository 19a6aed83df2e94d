#include "spelling.h"

#include <ctype.h>

#include <trainhost/heap.h>

#define WORD_START "\xe2\x96\x81" /* U+2581 */
#define UNKNOWN "<unk>"

void text_add(Text *text, const char *bytes, int64_t length) {
    while (!text->is_incomplete && text->capacity <= text->length + length)
        text->is_incomplete = !th_grow((void *)&text->bytes, text->capacity, &text->capacity, 1);
    if (text->is_incomplete)
        return;
    memcpy(text->bytes + text->length, bytes, (size_t)length);
    text->bytes[text->length += length] = '\0';
}

static bool starts_with(Span span, const char *start) {
    size_t length = strlen(start);
    return (size_t)span.length >= length && !memcmp(span.start, start, length);
}

ThStatus symbols_read(Symbols *symbols, const char *lines, ThError *error) {
    *symbols = (Symbols){.unknown = -1};
    for (int64_t capacity = 0; *lines; symbols->count++) {
        if (!th_grow((void *)&symbols->items, symbols->count, &capacity, sizeof(Span)))
            return th_out_of_memory(error);
        Span symbol = symbols->items[symbols->count] = (Span){lines, (int64_t)strcspn(lines, "\n")};
        if (symbol.length == (int64_t)strlen(UNKNOWN) && starts_with(symbol, UNKNOWN))
            symbols->unknown = symbols->count;
        lines += symbol.length + (lines[symbol.length] == '\n');
    }
    return TH_OK;
}

static void add_byte(Text *text, unsigned char byte) {
    bool is_space = byte <= ' ';
    if (!is_space || (text->length && text->bytes[text->length - 1] != ' '))
        text_add(text, is_space ? " " : (const char *)&byte, 1);
}

/* SentencePiece spells a character that it has no piece for in bytes, such as <0xE2>. */
static bool is_byte(Span symbol) {
    return symbol.length == 6 && starts_with(symbol, "<0x") && symbol.start[5] == '>' &&
           isxdigit((unsigned char)symbol.start[3]) && isxdigit((unsigned char)symbol.start[4]);
}

static void add_symbol(Text *text, Span symbol) {
    if (is_byte(symbol)) {
        add_byte(text, (unsigned char)strtol(symbol.start + 3, NULL, 16));
        return;
    }
    while (symbol.length) {
        bool starts_word = starts_with(symbol, WORD_START);
        int64_t taken = starts_word ? (int64_t)strlen(WORD_START) : 1;
        add_byte(text, starts_word ? ' ' : (unsigned char)symbol.start[0]);
        symbol = (Span){symbol.start + taken, symbol.length - taken};
    }
}

void spell(const Symbols *symbols, const int64_t *tokens, int64_t count, Text *text) {
    text->length = 0;
    text_append(text, "");
    for (int64_t i = 0; i < count; i++) /* vocab_size may exceed the table */
        add_symbol(text, tokens[i] < symbols->count ? symbols->items[tokens[i]]
                                                    : (Span){UNKNOWN, (int64_t)strlen(UNKNOWN)});
    if (text->length && text->bytes[text->length - 1] == ' ')
        text->bytes[--text->length] = '\0';
}
