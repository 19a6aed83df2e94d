/* Messages to the user, on standard error, and the clock. Any thread. */
#ifndef CORE_SUPPORT_MESSAGE_H
#define CORE_SUPPORT_MESSAGE_H

#include <trainhost/plugin.h>

TH_PRINTF(2, 3) void message(ThLevel level, const char *format, ...);
/* Always one line. */
void message_error(const ThError *error);
/* Leaves the last TH_PROGRESS line standing. */
void message_end_progress(void);

double clock_seconds(void);

typedef struct Quantity {
    char text[24];
} Quantity;

/* "40.0 M" and "1.5 GB": pass `.text` straight to a printf. */
Quantity format_count(int64_t count);
Quantity format_bytes(int64_t bytes);

#endif
