/* Messages to the user, on standard error, and the clock. Any thread. */
#ifndef CORE_SUPPORT_MESSAGE_H
#define CORE_SUPPORT_MESSAGE_H

#include <trainhost/plugin.h>

/* Every rank logs it, and rank 0 prints it. */
TH_PRINTF(2, 3) void message(ThLevel level, const char *format, ...);
/* For what befalls this rank alone: it prints, whichever it is. */
TH_PRINTF(2, 3) void message_of_rank(ThLevel level, const char *format, ...);
/* Only to the log. */
TH_PRINTF(1, 2) void message_log(const char *format, ...);
/* Always one line; nothing for an empty message, which stands for one that was printed. */
void message_error(const ThError *error);
/* As message_error, but safe in a signal handler. Nothing is printed after it. */
void message_last_words(const char *text, bool prints);
/* Leaves the last TH_PROGRESS line standing. */
void message_end_progress(void);

/* The least that is logged and printed. With DEBUG, what is for the log alone is printed too. */
typedef enum Verbosity {
    VERBOSITY_DEBUG,
    VERBOSITY_INFO,
    VERBOSITY_WARNING,
    VERBOSITY_ERROR
} Verbosity;

/* Without `uses_console`, only errors are printed. */
void message_configure(Verbosity verbosity, bool uses_console);
void message_set_rank(int64_t rank, int64_t rank_count);
/* Appends all messages to this file, those so far included, until the process ends. */
ThStatus message_open_log(const char *path, ThError *error);

double clock_seconds(void);

typedef struct Quantity {
    char text[24];
} Quantity;

/* "40.0 M" and "1.5 GB": pass `.text` straight to a printf. */
Quantity format_count(int64_t count);
Quantity format_bytes(int64_t bytes);

#endif
