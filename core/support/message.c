#include "support/message.h"

#include <time.h>
#include <unistd.h>

static bool progress_is_open; /* guarded by stderr's own lock */

static void print_line(const char *prefix, char *text, bool is_progress) {
    /* File names and captions may hold line breaks or a terminal's escape codes. */
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    bool stays_open = is_progress && isatty(STDERR_FILENO);
    flockfile(stderr);
    fprintf(stderr, "%s%s%s%s", progress_is_open ? "\r\033[K" : "", prefix, text,
            stays_open ? "" : "\n");
    progress_is_open = stays_open;
    funlockfile(stderr);
}

void message(ThLevel level, const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line(level == TH_WARNING ? "warning: " : "", text, level == TH_PROGRESS);
}

void message_error(const ThError *error) {
    ThError copy = *error;
    message_end_progress();
    print_line("trainhost: ", copy.message, false);
}

void message_end_progress(void) {
    flockfile(stderr);
    if (progress_is_open)
        fputc('\n', stderr);
    progress_is_open = false;
    funlockfile(stderr);
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static Quantity format_scaled(int64_t amount, const char *const units[5]) {
    Quantity out;
    double scaled = (double)amount;
    int unit = 0;
    for (; scaled >= 999.95 && unit < 4; unit++)
        scaled /= 1000;
    snprintf(out.text, sizeof out.text, "%.*f%s", unit > 0, scaled, units[unit]);
    return out;
}

Quantity format_count(int64_t count) {
    return format_scaled(count, (const char *const[]){"", " k", " M", " G", " T"});
}

Quantity format_bytes(int64_t bytes) {
    return format_scaled(bytes, (const char *const[]){" B", " kB", " MB", " GB", " TB"});
}
