/* Small helpers for strings. */
#ifndef VIDEO_TEXT_H
#define VIDEO_TEXT_H

#include <trainhost/base.h>

/* Ends the line at `*cursor` in place, and moves on to the next. NULL after the last. */
char *text_next_line(char **cursor);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);

/* A new string, or NULL if there is no memory for it. */
TH_PRINTF(1, 2) char *text_format(const char *format, ...);

#endif
