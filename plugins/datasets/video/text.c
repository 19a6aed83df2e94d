#include "text.h"

#include <ctype.h>
#include <utf8proc.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

char *text_next_line(char **cursor) {
    char *line = *cursor;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\n");
    *cursor = *end ? end + 1 : end;
    *end = '\0';
    return line;
}

static bool is_blank(char letter) {
    return letter == ' ' || letter == '\t' || letter == '\n' || letter == '\r';
}

char *text_trim(char *text) {
    if (starts_with(text, BYTE_ORDER_MARK))
        text += strlen(BYTE_ORDER_MARK);
    while (is_blank(*text) || starts_with(text, NO_BREAK_SPACE))
        text += is_blank(*text) ? 1 : 2;
    size_t length = strlen(text);
    for (;;) {
        if (length >= 1 && is_blank(text[length - 1]))
            length -= 1;
        else if (length >= 2 && starts_with(text + length - 2, NO_BREAK_SPACE))
            length -= 2;
        else
            break;
    }
    text[length] = '\0';
    return text;
}

char *text_file_name(const char *path) {
    char *slash = strrchr(path, '/');
    return slash ? slash + 1 : (char *)path;
}

bool text_is_utf8(const char *text) {
    return utf8proc_decompose((const uint8_t *)text, 0, NULL, 0, UTF8PROC_NULLTERM) >= 0;
}

static void drop_punctuation(char *text) {
    char *to = text;
    for (const char *from = text; *from; from++)
        if (*from & 0x80 || isalnum((unsigned char)*from))
            *to++ = *from;
    *to = '\0';
}

char *text_normalise(const char *text, TextForm form) {
    static const utf8proc_option_t options[] = {
        [TEXT_COMPOSED] = UTF8PROC_COMPOSE,
        [TEXT_DECOMPOSED] = UTF8PROC_DECOMPOSE,
        [TEXT_FOLDED] = UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD,
    };
    uint8_t *normal;
    if (utf8proc_map((const uint8_t *)text, (utf8proc_ssize_t)strlen(text), &normal,
                     options[form]) < 0)
        return text_is_utf8(text) ? NULL : strdup(text);
    if (form == TEXT_FOLDED)
        drop_punctuation((char *)normal);
    return (char *)normal;
}
