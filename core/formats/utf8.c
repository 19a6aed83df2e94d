#include "formats/utf8.h"

#include <string.h>

int utf8_character_bytes(const char *text) {
    static const uint32_t least_code[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *at = (const uint8_t *)text;
    uint32_t lead = *at++;
    if (lead < 0x80)
        return 1;
    if (lead < 0xc0 || lead >= 0xf8)
        return 0;
    int followers = 1 + (lead >= 0xe0) + (lead >= 0xf0);
    uint32_t code = lead & (0x3fU >> followers);
    for (int i = 0; i < followers; i++, at++) {
        if ((*at & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (*at & 0x3f);
    }
    if (code < least_code[followers] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return 0;
    return 1 + followers;
}

/* Eight bytes at a time, since a list may have gigabytes. */
static const char *skip_ascii(const char *text, const char *end) {
    for (uint64_t word; end - text >= (int)sizeof word; text += sizeof word) {
        memcpy(&word, text, sizeof word);
        if (word & 0x8080808080808080)
            break;
    }
    return text;
}

bool is_utf8(const char *text) {
    const char *end = strchr(text, '\0');
    for (int bytes; *(text = skip_ascii(text, end)); text += bytes)
        if (!(bytes = utf8_character_bytes(text)))
            return false;
    return true;
}

char *utf8_put(char *to, uint32_t code) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(leads[followers] | code >> 6 * followers);
    while (followers-- > 0)
        *to++ = (char)(0x80 | (code >> 6 * followers & 0x3f));
    return to;
}

void utf8_mend(char *text) {
    for (; *text; text += utf8_character_bytes(text))
        if (!utf8_character_bytes(text))
            *text = '?';
}
