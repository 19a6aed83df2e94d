/* File names as other systems write them: Windows with backslashes, and macOS with accents apart
 * from their letters. It needs utf8proc. */
#ifndef TRAINHOST_NAMES_H
#define TRAINHOST_NAMES_H

#include <fnmatch.h>
#include <utf8proc.h>

#include "heap.h"
#include "text.h"

/* A new string with the accents joined to their letters, or apart. NULL without memory. What is not
 * UTF-8 is only copied. */
static inline char *th_respell(const char *name, bool joins_accents) {
    utf8proc_uint8_t *spelling;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)name, (utf8proc_ssize_t)strlen(name), &spelling,
                     joins_accents ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
    if (length >= 0)
        return (char *)spelling;
    return length == UTF8PROC_ERROR_NOMEM ? NULL : th_text_format("%s", name);
}

enum { TH_OTHER_SPELLINGS = 2 };

/* What to try for a listed path that is not found, counted from 0: a new string, as above. */
static inline char *th_other_spelling(const char *name, int number) {
    char *spelling = th_respell(name, number == 0);
    for (char *at = spelling; at && (at = strchr(at, '\\'));)
        *at = '/';
    return spelling;
}

/* As the shell would, whichever way the two write their accents. */
static inline bool th_name_matches(const char *pattern, const char *name) {
    const char *letter = pattern;
    while (*letter && !(*letter & 0x80))
        letter++;
    if (!*letter)
        return fnmatch(pattern, name, 0) == 0;
    char *joined_pattern = th_respell(pattern, true), *joined = th_respell(name, true);
    bool matches =
        fnmatch(joined_pattern ? joined_pattern : pattern, joined ? joined : name, 0) == 0;
    free(joined_pattern);
    free(joined);
    return matches;
}

#endif
