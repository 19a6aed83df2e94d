#include "python_json.h"

#include <math.h>
#include <trainhost/heap.h>

static const char MARK[] = "\"\\u0000";

json_t *python_number(double value) {
    if (isfinite(value))
        return json_real(value);
    char text[16];
    const char *infinity = value > 0 ? "Infinity" : "-Infinity";
    int length = snprintf(text, sizeof text, "%c%s", '\0', isnan(value) ? "NaN" : infinity);
    return json_stringn(text, (size_t)length);
}

/* The length of NaN, Infinity or -Infinity if the text begins with one; else 0. */
static size_t word_length(const char *text) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (int64_t i = 0; i < TH_COUNT(words); i++)
        if (!strncmp(text, words[i], strlen(words[i])))
            return strlen(words[i]);
    return 0;
}

/* Of a whole string with its quotes, or else 1. */
static size_t token_length(const char *text) {
    size_t length = 1;
    if (text[0] != '"')
        return length;
    while (text[length] && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] ? 2 : 1;
    return length + (text[length] != '\0');
}

json_t *python_load(const char *text) {
    char *strict = text ? malloc(4 * strlen(text) + 1) : NULL, *to = strict; /* NaN grows most */
    if (!strict)
        return NULL;
    for (size_t length; *text; text += length) {
        if ((length = word_length(text))) {
            to = mempcpy(stpcpy(to, MARK), text, length);
            *to++ = '"';
        } else {
            length = token_length(text);
            to = mempcpy(to, text, length);
        }
    }
    size_t size = (size_t)(to - strict);
    json_t *value = json_loadb(strict, size, JSON_ALLOW_NUL, NULL);
    if (!value) /* Python's integers have any size */
        value = json_loadb(strict, size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    free(strict);
    return value;
}

json_t *python_dump(const json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT), *to = text;
    if (!text)
        return NULL;
    for (const char *from = text; *from;) {
        size_t length = token_length(from), mark = strlen(MARK);
        size_t word = length > mark && !strncmp(from, MARK, mark) ? word_length(from + mark) : 0;
        bool is_number = word && length == mark + word + 1;
        memmove(to, is_number ? from + mark : from, is_number ? word : length);
        to += is_number ? word : length;
        from += length;
    }
    json_t *line = json_stringn_nocheck(text, (size_t)(to - text));
    free(text);
    return line;
}
