/* The lines of a text file of any size, as editors and spreadsheets save it. */
#ifndef EEG_LINES_H
#define EEG_LINES_H

#include "storage.h"

typedef struct Lines {
    File file;
    Encoding unit; /* of one byte, or two for UTF-16 */
    uint8_t block[16384];
    int64_t block_start, block_bytes;
    int64_t position; /* of the next line, in bytes; it may be set to an earlier line's start */

    /* The current line, without its end or a byte-order mark. UTF-16 has become UTF-8. */
    char *text;
    int64_t capacity, start, number;
    bool is_ended; /* false if the file stops within it */
} Lines;

/* Call lines_close whatever the result. */
ThStatus lines_open(Lines *lines, const char *path, ThError *error);
void lines_close(Lines *lines);
/* Gives the next line that is not blank, to be changed at will, or NULL after the last. */
ThStatus lines_next(Lines *lines, char **line, ThError *error);

#endif
