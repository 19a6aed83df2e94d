#include "support/message.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

enum { SECONDS_BETWEEN_LOGGED_PROGRESS = 10 };

static _Atomic bool progress_is_open; /* under stderr's own lock, which TSan does not see */
static _Atomic Verbosity least_logged = VERBOSITY_INFO, least_printed = VERBOSITY_INFO;

/* A lock of its own, so that a line for the log alone never waits for a blocked stderr. */
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    long long rank, rank_count;
    int file;
    double progress_is_due_at;
    char backlog[16384]; /* lines from before there was a file */
    size_t backlog_length;
} logged = {.rank_count = 1, .file = -1};

/* A full disk must not end a run for the sake of its log. */
static void append_to_log(const char *text, size_t length) {
    if (logged.file >= 0) {
        ssize_t ignored = write(logged.file, text, length);
        (void)ignored;
    } else if (logged.backlog_length + length <= sizeof logged.backlog) {
        memcpy(logged.backlog + logged.backlog_length, text, length);
        logged.backlog_length += length;
    }
}

static void log_line(const char *prefix, const char *text, bool is_progress) {
    if (is_progress && clock_seconds() < logged.progress_is_due_at)
        return;
    if (is_progress)
        logged.progress_is_due_at = clock_seconds() + SECONDS_BETWEEN_LOGGED_PROGRESS;
    struct timespec now;
    struct tm parts;
    char stamp[32], line[2304];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    snprintf(line, sizeof line, "%s.%03ldZ [rank %lld/%lld] %s%s\n", stamp, now.tv_nsec / 1000000,
             logged.rank, logged.rank_count, prefix, text);
    append_to_log(line, strlen(line));
}

static void put_line(Verbosity level, const char *prefix, char *text, bool is_progress,
                     bool prints) {
    /* File names and captions may hold line breaks or a terminal's escape codes. */
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
    pthread_mutex_lock(&log_lock);
    if (th_max_int(level, VERBOSITY_INFO) >= least_logged)
        log_line(prefix, text, is_progress);
    pthread_mutex_unlock(&log_lock);
    if (prints && level >= least_printed) {
        flockfile(stderr);
        bool stays_open = is_progress && isatty(STDERR_FILENO);
        fprintf(stderr, "%s%s%s%s", progress_is_open ? "\r\033[K" : "", prefix, text,
                stays_open ? "" : "\n");
        progress_is_open = stays_open;
        funlockfile(stderr);
    }
}

static Verbosity verbosity_of(ThLevel level) {
    return level == TH_WARNING ? VERBOSITY_WARNING : VERBOSITY_INFO;
}

#define FORMATTED(text, format)                                                                    \
    char text[2048];                                                                               \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    vsnprintf(text, sizeof(text), format, arguments);                                              \
    va_end(arguments)

void message(ThLevel level, const char *format, ...) {
    FORMATTED(text, format);
    put_line(verbosity_of(level), level == TH_WARNING ? "warning: " : "", text,
             level == TH_PROGRESS, logged.rank == 0);
}

void message_of_rank(ThLevel level, const char *format, ...) {
    FORMATTED(text, format);
    char prefix[64];
    int length = snprintf(prefix, sizeof prefix, "%s", level == TH_WARNING ? "warning: " : "");
    if (logged.rank_count > 1)
        snprintf(prefix + length, sizeof prefix - (size_t)length, "rank %lld: ", logged.rank);
    put_line(verbosity_of(level), prefix, text, false, true);
}

void message_log(const char *format, ...) {
    FORMATTED(text, format);
    put_line(VERBOSITY_DEBUG, "", text, false, logged.rank == 0);
}

void message_error(const ThError *error) {
    ThError copy = *error;
    message_end_progress();
    if (copy.message[0])
        put_line(VERBOSITY_ERROR, "trainhost: ", copy.message, false, true);
}

static void write_line(int file, const char *prefix, const char *text) {
    char line[sizeof(ThError) + 32];
    size_t length = (size_t)(stpcpy(stpcpy(stpcpy(line, prefix), text), "\n") - line);
    ssize_t ignored = write(file, line, length);
    (void)ignored;
}

void message_last_words(const char *text, bool prints) {
    int console = dup(STDERR_FILENO), void_file = open("/dev/null", O_WRONLY);
    if (console >= 0 && void_file >= 0) /* other threads run on until the process is gone */
        dup2(void_file, STDERR_FILENO);
    if (logged.file >= 0)
        write_line(logged.file, "trainhost: ", text);
    if (prints)
        write_line(console >= 0 ? console : STDERR_FILENO,
                   progress_is_open ? "\ntrainhost: " : "trainhost: ", text);
}

void message_configure(Verbosity verbosity, bool uses_console) {
    least_logged = verbosity;
    least_printed = uses_console ? verbosity : VERBOSITY_ERROR;
}

void message_set_rank(int64_t rank, int64_t rank_count) {
    logged.rank = rank;
    logged.rank_count = rank_count;
}

ThStatus message_open_log(const char *path, ThError *error) {
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0)
        return th_fail(error, "%s: cannot write: %s", path, strerror(errno));
    pthread_mutex_lock(&log_lock);
    if (logged.file >= 0)
        close(logged.file);
    logged.file = file;
    append_to_log(logged.backlog, logged.backlog_length);
    logged.backlog_length = 0;
    pthread_mutex_unlock(&log_lock);
    return TH_OK;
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
