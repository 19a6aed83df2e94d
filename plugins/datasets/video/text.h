/* Text files as editors and spreadsheets save them. */
#ifndef VIDEO_TEXT_H
#define VIDEO_TEXT_H

#include <trainhost/base.h>

/* Gives UTF-8 with "\n" line ends and no byte-order mark, which the caller frees. Takes UTF-8,
 * UTF-16 with a mark, and Windows-1252. */
ThStatus text_read(const char *path, int64_t most_bytes, char **text, ThError *error);

/* Ends the line at `*cursor` in place, and moves on to the next. NULL after the last. */
char *text_next_line(char **cursor);

/* Cuts white space from both ends, in place. */
char *text_trim(char *text);

/* A new string, or NULL if there is no memory for it. */
TH_PRINTF(1, 2) char *text_format(const char *format, ...);

#endif
