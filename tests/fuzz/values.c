/* Changed bytes mostly break a text's syntax. A changed value keeps it, and so reaches the code
 * behind the parser. */
#include <ctype.h>
#include <trainhost/random.h>

#include "fuzz/fuzz.h"

static const char *const odd_values[] = {"0",
                                         "-1",
                                         "1",
                                         "2",
                                         "3",
                                         "0.5",
                                         "65536",
                                         "99999999",
                                         "2147483647",
                                         "4294967296",
                                         "4611686018427387904",
                                         "9223372036854775807",
                                         "-9223372036854775808",
                                         "1e-99",
                                         "1e99",
                                         "1e308",
                                         "-1e308",
                                         "nan",
                                         "inf",
                                         "null",
                                         "true",
                                         "\"\"",
                                         "\"a\"",
                                         "[]",
                                         "[0]",
                                         "{}",
                                         "[{}]"};

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '.' || c == '-';
}

/* The end of a number, or of a quoted text after a colon, that starts here; else `at`. */
static int64_t end_of_value(const char *text, int64_t at, int64_t size) {
    int64_t end = at;
    if (text[at] == '"' && at > 1 && (text[at - 1] == ':' || text[at - 2] == ':')) {
        const char *close = memchr(text + at + 1, '"', (size_t)(size - at - 1));
        return close ? close + 1 - text : at;
    }
    if ((isdigit((unsigned char)text[at]) || text[at] == '-') && !(at && is_in_word(text[at - 1])))
        while (end < size && is_in_word(text[end]))
            end++;
    return end;
}

int64_t change_value(char *text, int64_t size, int64_t room, uint64_t key) {
    int64_t start = 0, end = 0, count = 0;
    for (int64_t at = 0; at < size; at++)
        if (end_of_value(text, at, size) > at && th_random_below(key, at + 1, ++count) == 0)
            end = end_of_value(text, start = at, size);
    const char *value = odd_values[th_random_below(key, 0, TH_COUNT(odd_values))];
    int64_t length = (int64_t)strlen(value);
    /* A column of fixed width, as in EDF, keeps it. */
    bool is_padded = end < size && text[end] == ' ';
    while (is_padded && end < size && end - start < length && text[end] == ' ')
        end++;
    int64_t width = is_padded ? th_max_int(length, end - start) : length;
    if (!count || size - (end - start) + width > room)
        return size;
    memmove(text + start + width, text + end, (size_t)(size - end));
    memcpy(memset(text + start, ' ', (size_t)width), value, (size_t)length);
    return size - (end - start) + width;
}
