/* The one spelling of a transcript that is both tokenized and scored against. */
#ifndef SPEECH_TRANSCRIPT_H
#define SPEECH_TRANSCRIPT_H

#include <trainhost/base.h>

#define WORD_MARK "\xe2\x96\x81" /* U+2581: a word starts here */

enum { CASE_KEEP, CASE_LOWER, CASE_UPPER };

typedef struct Spelling {
    int64_t letter_case;
    bool drop_punctuation;
} Spelling;

/* A new string: in Unicode's composed form, with single spaces between its words. */
ThStatus transcript_normalise(const char *text, Spelling spelling, char **normal, ThError *error);

/* In bytes, of the character that UTF-8 text starts with. */
static inline size_t character_length(const char *text) {
    size_t length = 1;
    while (text[0] && (text[length] & 0xc0) == 0x80)
        length++;
    return length;
}

#endif
