#include "text.h"

#include <jansson.h>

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
    json_t *string = json_string(text);
    json_decref(string);
    return string != NULL;
}
