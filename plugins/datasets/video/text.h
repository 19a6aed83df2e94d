/* Small helpers for strings. */
#ifndef VIDEO_TEXT_H
#define VIDEO_TEXT_H

#include <trainhost/heap.h>

/* Ends the line at `*cursor` in place, and moves on to the next. NULL after the last. */
char *text_next_line(char **cursor);

/* Cuts white space from both ends, and a byte-order mark, in place. */
char *text_trim(char *text);

/* What follows the last slash. */
char *text_file_name(const char *path);

bool text_is_utf8(const char *text);

typedef enum TextForm {
    TEXT_COMPOSED,   /* accents joined to their letters, as most systems write them */
    TEXT_DECOMPOSED, /* as macOS writes file names */
    TEXT_FOLDED,     /* without case, variant letters, spaces and punctuation */
} TextForm;

/* A new string, or NULL if there is no memory for it. What is not UTF-8 is only copied. */
char *text_normalise(const char *text, TextForm form);

#endif
