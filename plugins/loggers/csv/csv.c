/* A table with a row for each step, and one with a row for each epoch. */
#include "table.h"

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

static ThStatus open_tables(void *self, const ThRunInfo *run, ThError *error) {
    Csv *csv = self;
    TH_TRY(table_open(&csv->steps, csv->host->output, csv->file, run, error));
    return table_open(&csv->epochs, csv->host->output, csv->epoch_file, run, error);
}

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    Csv *csv = self;
    if (record->kind == TH_RECORD_STEP)
        return table_write(&csv->steps, record, error);
    return record->kind == TH_RECORD_EPOCH ? table_write(&csv->epochs, record, error) : TH_OK;
}

static ThStatus save(void *self, const char **state, ThError *error) {
    Csv *csv = self;
    (void)state;
    TH_TRY(table_make_durable(&csv->steps, error));
    return table_make_durable(&csv->epochs, error);
}

static void stop(void *self) {
    Csv *csv = self;
    table_close(&csv->steps);
    table_close(&csv->epochs);
}

TH_LOGGER_PLUGIN("csv", Csv, options, .summary = "Writes metrics.csv and epochs.csv",
                 .start = start, .stop = stop, .open = open_tables, .log = log_record, .save = save)
