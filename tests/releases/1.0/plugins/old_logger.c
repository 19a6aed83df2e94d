/* A logger gets each step's record, in order, on a thread of its own: it may be slow without
 * holding up training. This one writes one figure to a file in the run's folder. */
#include <errno.h>
#include <trainhost/logger.h>

typedef struct Logger {
    const char *file, *figure;
    const ThHost *host;
    char path[4096];
    FILE *out;
} Logger;

/* The keys of its item in the config's "loggers" list. */
static const ThOption options[] = {
    TH_STRING(Logger, file, "old_logger.tsv", "In the run's folder"),
    TH_STRING(Logger, figure, "loss", "Which column of the run to write"),
};

/* The run may yet be refused, so no file is touched before `open`. */
static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Logger *logger = self;
    logger->host = host;
    return th_check_log_file("file", logger->file, error);
}

static ThStatus cannot_write(const Logger *logger, ThError *error) {
    return th_fail(error, "cannot write %s: %s", logger->path, strerror(errno));
}

/* The simplest way to resume: start the file anew, and ask for the whole history. */
static ThStatus open_file(void *self, const ThRunInfo *run, int64_t *last_step, ThError *error) {
    Logger *logger = self;
    (void)run;
    *last_step = 0;
    snprintf(logger->path, sizeof logger->path, "%s/%s", logger->host->output, logger->file);
    logger->out = fopen(logger->path, "w");
    return logger->out ? TH_OK : cannot_write(logger, error);
}

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    const Logger *logger = self;
    double value = th_record_value(record, logger->figure);
    if (fprintf(logger->out, "%lld\t%.9g\n", (long long)record->step, value) < 0)
        return cannot_write(logger, error);
    return TH_OK;
}

static ThStatus flush(void *self, ThError *error) {
    const Logger *logger = self;
    return fflush(logger->out) == 0 ? TH_OK : cannot_write(logger, error);
}

static void stop(void *self) {
    const Logger *logger = self;
    if (logger->out)
        fclose(logger->out);
}

TH_LOGGER_PLUGIN("old_logger", Logger, options, .summary = "Writes one figure to a file",
                 .start = start, .stop = stop, .open = open_file, .log = log_record, .flush = flush)
