/* Text files as editors and spreadsheets save them. */
#ifndef CORE_FORMATS_TEXT_H
#define CORE_FORMATS_TEXT_H

#include <trainhost/location.h>

/* As ThHost's `read_text`. Free the text with memory_free. */
ThStatus text_file_read(const char *path, int64_t most_bytes, char **text, ThError *error);
/* The same for a member of a tar, and for bytes that a zero follows. */
ThStatus text_member_read(const ThLocation *member, char **text, ThError *error);
ThStatus text_decode(char *data, int64_t size, char **text, ThError *error);
/* As ThHost.shed_text. */
void text_shed(char **kept, const char *cursor);

#endif
