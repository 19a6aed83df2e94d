#include "text.h"

#include <ctype.h>
#include <utf8proc.h>

bool text_is_utf8(const char *text) {
    while (*text && !(*text & 0x80))
        text++;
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
