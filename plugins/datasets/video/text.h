/* The forms of Unicode text. */
#ifndef VIDEO_TEXT_H
#define VIDEO_TEXT_H

#include <trainhost/text.h>

bool text_is_utf8(const char *text);

typedef enum TextForm {
    TEXT_COMPOSED, /* accents joined to their letters, as most systems write them */
    TEXT_FOLDED,   /* without case, variant letters, spaces and punctuation */
} TextForm;

/* A new string, or NULL if there is no memory for it. What is not UTF-8 is only copied. */
char *text_normalise(const char *text, TextForm form);

#endif
