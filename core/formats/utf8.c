#include "formats/utf8.h"

#include <stdint.h>

bool is_utf8(const char *text) {
    static const uint32_t least_code[] = {0, 0x80, 0x800, 0x10000};
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        uint32_t lead = *at++;
        if (lead < 0x80)
            continue;
        if (lead < 0xc0 || lead >= 0xf8)
            return false;
        int followers = 1 + (lead >= 0xe0) + (lead >= 0xf0);
        uint32_t code = lead & (0x3fU >> followers);
        for (int i = 0; i < followers; i++, at++) {
            if ((*at & 0xc0) != 0x80)
                return false;
            code = code << 6 | (*at & 0x3f);
        }
        if (code < least_code[followers] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
            return false;
    }
    return true;
}
