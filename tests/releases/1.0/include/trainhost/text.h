/* Small helpers for the lines of lists and manifests, as ThHost.read_text gives them. */
#ifndef TRAINHOST_TEXT_H
#define TRAINHOST_TEXT_H

#include "heap.h"

static inline bool th_starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* Ends the line at `*cursor` in place, and moves on to the next. NULL after the last. */
static inline char *th_next_line(char **cursor) {
    char *line = *cursor;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\n");
    *cursor = *end ? end + 1 : end;
    *end = '\0';
    return line;
}

/* Cuts white space from both ends, and a byte-order mark, in place. */
static inline char *th_trim(char *text) {
    const char *blanks = " \t\n\r", *no_break_space = "\xc2\xa0";
    text += th_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    while (th_starts_with(text += strspn(text, blanks), no_break_space))
        text += 2;
    for (size_t length = strlen(text);; text[length] = '\0') {
        if (length >= 1 && strchr(blanks, text[length - 1]))
            length -= 1;
        else if (length >= 2 && th_starts_with(text + length - 2, no_break_space))
            length -= 2;
        else
            return text;
    }
}

/* What follows the last slash. */
static inline char *th_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return (char *)(slash ? slash + 1 : path);
}

/* Of the path without its ending, if it has one. */
static inline int th_stem_length(const char *path) {
    const char *dot = strrchr(th_file_name(path), '.');
    return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

#endif
