/* Names and strings from a file must be UTF-8 before they go into JSON. */
#ifndef CORE_FORMATS_UTF8_H
#define CORE_FORMATS_UTF8_H

#include <stdbool.h>
#include <stdint.h>

/* Of the character that starts here; 0 if none does. */
int utf8_character_bytes(const char *text);
bool is_utf8(const char *text);
/* Puts a question mark for each byte that is no part of a character. */
void utf8_mend(char *text);
/* Writes one character, and returns its end. */
char *utf8_put(char *to, uint32_t code);

#endif
