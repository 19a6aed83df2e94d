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
    TH_TRY(th_check_log_file("file", csv->file, error));
    TH_TRY(th_check_log_file("epoch_file", csv->epoch_file, error));
    if (!strcmp(csv->file, csv->epoch_file))
        return th_refuse(error, "file and epoch_file must be two different names");
    return TH_OK;
}

static ThStatus open_tables(void *self, const ThRunInfo *run, int64_t *last_step, ThError *error) {
    Csv *csv = self;
    TH_TRY(table_open(&csv->steps, csv->host->output, csv->file, run->valid_steps, error));
    TH_TRY(table_open(&csv->epochs, csv->host->output, csv->epoch_file, run->valid_steps, error));
    *last_step = th_min_int(csv->steps.last_step, csv->epochs.last_step);
    return TH_OK;
}

static ThStatus log_record(void *self, const ThRecord *record, ThError *error) {
    Csv *csv = self;
    ThRecord epoch = th_record_epoch(record);
    TH_TRY(table_write(&csv->steps, record, error));
    return epoch.scalars ? table_write(&csv->epochs, &epoch, error) : TH_OK;
}

static void stop(void *self) {
    Csv *csv = self;
    table_close(&csv->steps);
    table_close(&csv->epochs);
}

TH_LOGGER_PLUGIN("csv", Csv, options, .summary = "Writes metrics.csv and epochs.csv",
                 .start = start, .stop = stop, .open = open_tables, .log = log_record)
