/* A table with a row for each step, and one with a row for each epoch. */
#include <errno.h>
#include <limits.h>
#include <trainhost/logger.h>

typedef struct Table {
    char path[PATH_MAX];
    FILE *file;
} Table;

typedef struct Csv {
    const char *file, *epoch_file;
    const ThHost *host;
    Table steps, epochs;
} Csv;

static const ThOption options[] = {
    TH_STRING(Csv, file, "metrics.csv", "The table of steps, in the run's folder"),
    TH_STRING(Csv, epoch_file, "epochs.csv", "The table of each epoch's means"),
};

static ThStatus start(void *self, const ThHost *host, ThError *error) {
    Csv *csv = self;
    csv->host = host;
    if (!csv->file[0] || !csv->epoch_file[0] || strchr(csv->file, '/') ||
        strchr(csv->epoch_file, '/') || !strcmp(csv->file, csv->epoch_file))
        return th_refuse(error,
                         "file and epoch_file must be two different names, without a folder");
    return TH_OK;
}

static ThStatus cannot_write(const Table *table, ThError *error) {
    return th_fail(error, "cannot write %s: %s", table->path, strerror(errno));
}

static ThStatus open_table(Table *table, const char *folder, const char *name, ThError *error) {
    snprintf(table->path, sizeof table->path, "%s/%s", folder, name);
    return (table->file = fopen(table->path, "we")) ? TH_OK : cannot_write(table, error);
}

static ThStatus open_tables(void *self, const ThRunInfo *run, ThError *error) {
    Csv *csv = self;
    (void)run;
    TH_TRY(open_table(&csv->steps, csv->host->output, csv->file, error));
    return open_table(&csv->epochs, csv->host->output, csv->epoch_file, error);
}

static void write_name(FILE *file, const char *name) {
    bool is_quoted = strpbrk(name, ",\"\r\n") != NULL;
    fputs(is_quoted ? ",\"" : ",", file);
    for (; *name; name++)
        fprintf(file, *name == '"' ? "%c\"" : "%c", *name);
    fputs(is_quoted ? "\"" : "", file);
}

static ThStatus write_row(Table *table, const ThRecord *record, ThError *error) {
    if (ftell(table->file) == 0) {
        fputs("step", table->file);
        for (int64_t i = 0; i < record->count; i++)
            write_name(table->file, record->scalars[i].name);
        fputc('\n', table->file);
    }
    fprintf(table->file, "%lld", (long long)record->step);
    for (int64_t i = 0; i < record->count; i++) {
        double value = record->scalars[i].value;
        fputc(',', table->file);
        if (record->scalars[i].present)
            fprintf(table->file, "%.9g", isnan(value) ? NAN : value); /* never "-nan" */
    }
    fputc('\n', table->file);
    return fflush(table->file) == 0 ? TH_OK : cannot_write(table, error);
}

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    Csv *csv = self;
    if (record->kind == TH_RECORD_STEP)
        return write_row(&csv->steps, record, error);
    return record->kind == TH_RECORD_EPOCH ? write_row(&csv->epochs, record, error) : TH_OK;
}

static void stop(void *self) {
    Csv *csv = self;
    if (csv->steps.file)
        fclose(csv->steps.file);
    if (csv->epochs.file)
        fclose(csv->epochs.file);
}

TH_LOGGER_PLUGIN("csv", Csv, options, .summary = "Writes metrics.csv and epochs.csv",
                 .start = start, .stop = stop, .open = open_tables, .log = log_record)
