/* Names and numbers in headers and tables, read alike under every locale. */
#ifndef EEG_WORDS_H
#define EEG_WORDS_H

#include <trainhost/base.h>

#define BLANKS " \t"

/* These three ignore the case of ASCII letters. A list has spaces between its words. */
bool starts_with(const char *text, const char *start);
bool is_listed(const char *word, size_t length, const char *list);
bool has_ending(const char *path, const char *list);

bool is_letter(char c);
bool is_digit(char c);
char to_lower(char c);

/* Cuts spaces, tabs and no-break spaces from both ends, in place. */
char *trim(char *text);
/* Takes UTF-8, or else Latin-1. Cuts between characters if there is too little room. */
void copy_as_utf8(char *to, size_t room, const char *from);

/* Whether all of `text` is a finite number, with a decimal point or a decimal comma. */
bool parse_number(const char *text, double *value);
/* Whether it is a whole number within the bounds. */
bool parse_count(const char *text, int64_t least, int64_t most, int64_t *value);

#endif
