/* A line of JSON for each step, with all that the step has. */
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <trainhost/json_text.h>
#include <trainhost/logger.h>
#include <unistd.h>

#define LINE_START "{\"step\": "

enum { DIGITS = 9, TIME_DIGITS = 13 };

typedef struct Jsonl {
    const char *file;
    char path[PATH_MAX];
    const ThHost *host;
    FILE *out;
} Jsonl;

static const ThOption options[] = {
    TH_STRING(Jsonl, file, "metrics.jsonl", "In the run's folder"),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Jsonl *jsonl = self;
    jsonl->host = host;
    return th_check_log_file("file", jsonl->file, error);
}

static ThStatus cannot_write(const Jsonl *jsonl, ThError *error) {
    return th_fail(error, "cannot write %s: %s", jsonl->path, strerror(errno));
}

/* The length of the whole lines up to `valid_steps`. */
static off_t valid_bytes(FILE *file, int64_t valid_steps, int64_t *last_step) {
    char *line = NULL;
    size_t room = 0;
    off_t bytes = 0;
    *last_step = 0;
    for (ssize_t length; (length = getline(&line, &room, file)) > 0; bytes += length) {
        bool is_whole = line[length - 1] == '\n' && strlen(line) == (size_t)length &&
                        !strncmp(line, LINE_START, strlen(LINE_START));
        int64_t step = is_whole ? strtoll(line + strlen(LINE_START), NULL, 10) : 0;
        if (step <= *last_step || step > valid_steps)
            break;
        *last_step = step;
    }
    free(line);
    return bytes;
}

static ThStatus open_file(void *self, const ThRunInfo *run, int64_t *last_step, ThError *error) {
    Jsonl *jsonl = self;
    snprintf(jsonl->path, sizeof jsonl->path, "%s/%s", jsonl->host->output, jsonl->file);
    struct stat info;
    if (lstat(jsonl->path, &info) == 0 && S_ISLNK(info.st_mode))
        return th_refuse(error, "cannot write %s: it is a link", jsonl->path);
    if (!(jsonl->out = fopen(jsonl->path, "a+e")) ||
        ftruncate(fileno(jsonl->out), valid_bytes(jsonl->out, run->valid_steps, last_step)) != 0 ||
        fseeko(jsonl->out, 0, SEEK_END) != 0)
        return cannot_write(jsonl, error);
    return TH_OK;
}

static void put_number(FILE *out, const char *name, double value, int digits) {
    fputs(", ", out);
    th_json_put_text(out, name);
    fputs(": ", out);
    th_json_put_number(out, value, digits);
}

/* The object is left open. */
static void put_scalars(FILE *out, const ThRecord *record) {
    fprintf(out, LINE_START "%lld", (long long)record->step);
    for (int64_t i = 0; i < record->count; i++)
        if (record->scalars[i].present)
            put_number(out, record->scalars[i].name, record->scalars[i].value, DIGITS);
}

static void put_histogram(FILE *out, const ThHistogram *histogram) {
    put_number(out, "min", histogram->min, DIGITS);
    put_number(out, "max", histogram->max, DIGITS);
    put_number(out, "sum", histogram->sum, DIGITS);
    put_number(out, "sum_of_squares", histogram->sum_of_squares, DIGITS);
    fputs(", \"bins\": [", out);
    for (int64_t i = 0; i < histogram->bin_count; i++)
        fprintf(out, "%s%.0f", i ? ", " : "", histogram->bins[i]);
    fputc(']', out);
}

static void put_attachment(FILE *out, const ThAttachment *attachment) {
    fputs("{\"name\": ", out);
    th_json_put_text(out, attachment->name);
    if (attachment->kind == TH_HISTOGRAM) {
        put_histogram(out, attachment->histogram);
    } else {
        fputs(", \"text\": ", out);
        th_json_put_text(out, attachment->text);
    }
    if (attachment->data) {
        fputs(", \"file\": ", out);
        th_json_put_text(out, attachment->file);
    }
    fputc('}', out);
}

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    const Jsonl *jsonl = self;
    FILE *out = jsonl->out;
    put_scalars(out, record);
    put_number(out, "_time", record->wall_time, TIME_DIGITS);
    fprintf(out, ", \"_memory_bytes\": %lld", (long long)record->memory_bytes);
    ThRecord epoch = th_record_epoch(record);
    if (epoch.scalars) {
        fputs(", \"_epoch_means\": ", out);
        put_scalars(out, &epoch);
        fputc('}', out);
    }
    for (int64_t i = 0; i < record->attachment_count; i++) {
        fputs(i ? ", " : ", \"_attachments\": [", out);
        put_attachment(out, record->attachments[i]);
    }
    fputs(record->attachment_count ? "]}\n" : "}\n", out);
    return fflush(out) == 0 && !ferror(out) ? TH_OK : cannot_write(jsonl, error);
}

static void stop(void *self) {
    const Jsonl *jsonl = self;
    if (jsonl->out)
        fclose(jsonl->out);
}

TH_LOGGER_PLUGIN("jsonl", Jsonl, options, .summary = "Writes metrics.jsonl, a line for each step",
                 .start = start, .stop = stop, .open = open_file, .log = log_record)
