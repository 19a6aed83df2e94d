#include "words.h"

#include <math.h>
#include <stdlib.h>

#define MINUS_SIGN "\xe2\x88\x92"
#define NO_BREAK_SPACE "\xc2\xa0"

bool is_letter(char c) {
    return to_lower(c) >= 'a' && to_lower(c) <= 'z';
}

bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

char to_lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool begin_alike(const char *a, const char *b, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (to_lower(a[i]) != to_lower(b[i]))
            return false;
    return true;
}

bool starts_with(const char *text, const char *start) {
    return begin_alike(text, start, strlen(start));
}

bool is_listed(const char *word, size_t length, const char *list) {
    for (size_t size; *list; list += size + (list[size] == ' '))
        if ((size = strcspn(list, " ")) == length && begin_alike(word, list, length))
            return true;
    return false;
}

bool has_ending(const char *path, const char *list) {
    const char *ending = strrchr(path, '.');
    return ending && is_listed(ending, strlen(ending), list);
}

char *trim(char *text) {
    while (*text == ' ' || *text == '\t' || starts_with(text, NO_BREAK_SPACE))
        text += *text == NO_BREAK_SPACE[0] ? 2 : 1;
    for (char *end = text + strlen(text);; *end = '\0') {
        if (end - text >= 1 && (end[-1] == ' ' || end[-1] == '\t'))
            end -= 1;
        else if (end - text >= 2 && starts_with(end - 2, NO_BREAK_SPACE))
            end -= 2;
        else
            return text;
    }
}

/* 0 if no valid UTF-8 character starts there. */
static size_t character_bytes(const uint8_t *at) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80)
        return 1;
    size_t bytes = *at < 0xc0 || *at >= 0xf8 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    uint32_t code = *at & (0x7fu >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code < least[bytes] || code > 0x10ffff || code >> 11 == 0xd800 >> 11 ? 0 : bytes;
}

void copy_as_utf8(char *to, size_t room, const char *from) {
    for (const uint8_t *at = (const uint8_t *)from; *at;) {
        size_t valid = character_bytes(at), bytes = valid ? valid : 2;
        if (bytes >= room)
            break;
        uint8_t widened[] = {0xc0 | *at >> 6, 0x80 | (*at & 0x3f)};
        memcpy(to, valid ? at : widened, bytes);
        to += bytes;
        room -= bytes;
        at += valid ? valid : 1;
    }
    *to = '\0';
}

static double times_power_of_ten(double value, int64_t exponent) {
    static const double exact[] = {1e0, 1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,
                                   1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17};
    int64_t size = llabs(exponent);
    double power = size < TH_COUNT(exact) ? exact[size] : pow(10, (double)size);
    return exponent < 0 ? value / power : value * power;
}

/* strtod would take its decimal mark from the locale, and accepts "infinity" and "0x1". */
bool parse_number(const char *text, double *value) {
    bool is_negative = *text == '-' || starts_with(text, MINUS_SIGN), has_mark = false;
    text += *text == '-' || *text == '+' ? 1 : is_negative ? strlen(MINUS_SIGN) : 0;
    int64_t digits = 0, mantissa = 0, exponent = 0;
    for (; is_digit(*text) || (!has_mark && (*text == '.' || *text == ',')); text++) {
        if (!is_digit(*text)) {
            has_mark = true;
            continue;
        }
        bool has_room = mantissa < INT64_MAX / 10 - 1;
        mantissa = has_room ? 10 * mantissa + (*text - '0') : mantissa;
        exponent += !has_room - has_mark;
        digits++;
    }
    if (to_lower(*text) == 'e' && is_digit(text[1 + (text[1] == '-' || text[1] == '+')])) {
        char *end;
        exponent += th_max_int(-9999, th_min_int(9999, strtoll(text + 1, &end, 10)));
        text = end;
    }
    *value = times_power_of_ten((double)(is_negative ? -mantissa : mantissa), exponent);
    return digits > 0 && !*text && isfinite(*value);
}

bool parse_count(const char *text, int64_t least, int64_t most, int64_t *value) {
    double number;
    if (!parse_number(text, &number) || number != floor(number) || number < (double)least ||
        number > (double)most)
        return false;
    *value = (int64_t)number;
    return true;
}
