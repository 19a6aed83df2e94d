#include "train/journal.h"

#include "support/message.h"

static const char *const column_names[HOST_COLUMNS] = {
    "loss",         "lr",      "grad_norm",          "skipped",  "epoch", "min_lr",
    "weight_decay", "elapsed", "samples_per_second", "data_wait"};

static ThStatus add_column(Journal *journal, const char *name, ThError *error) {
    bool is_taken = !strcmp(name, "step");
    for (int64_t i = 0; i < journal->row.count; i++)
        is_taken |= !strcmp(journal->row.items[i].name, name);
    if (is_taken)
        return th_refuse(error, "the model has a figure called \"%s\", as the host has", name);
    return LIST_PUSH(journal->row, (ThScalar){.name = name}) ? TH_OK : th_out_of_memory(error);
}

ThStatus journal_start(Journal *journal, Host *host, const Meters *meters, ThError *error) {
    *journal = (Journal){0};
    TH_TRY(instances_start(&journal->loggers, host, TH_KIND_LOGGER, "loggers", error));
    for (int64_t i = 0; i < HOST_COLUMNS; i++)
        TH_TRY(add_column(journal, column_names[i], error));
    for (int64_t i = 0; i < meters->list.count; i++)
        if (meter_is_named(&meters->list.items[i]))
            TH_TRY(add_column(journal, meters->list.items[i].name, error));
    journal->has_failed = NEW(bool, journal->loggers.count);
    journal->epoch = NEW(Mean, journal->row.count);
    return journal->has_failed && journal->epoch ? TH_OK : th_out_of_memory(error);
}

ThStatus journal_open(Journal *journal, const ThProgress *progress, ThError *error) {
    ThRunInfo run = {sizeof run, progress->steps_done, progress->total_steps,
                     progress->steps_per_epoch};
    for (; journal->open_count < journal->loggers.count; journal->open_count++) {
        const Instance *logger = &journal->loggers.items[journal->open_count];
        if (logger->plugin->logger.open)
            TH_TRY(th_within(logger->plugin->name,
                             logger->plugin->logger.open(logger->self, &run, error), error));
    }
    return TH_OK;
}

void journal_close(Journal *journal) {
    for (int64_t i = 0; i < journal->open_count; i++) {
        const Instance *logger = &journal->loggers.items[i];
        ThError error;
        if (logger->plugin->logger.close &&
            logger->plugin->logger.close(logger->self, &error) != TH_OK && !journal->has_failed[i])
            message(TH_WARNING, "the logger %s failed: %s", logger->plugin->name, error.message);
    }
    message_end_progress();
    instances_stop(&journal->loggers);
    LIST_FREE(journal->row);
    memory_free(journal->has_failed);
    memory_free(journal->epoch);
    *journal = (Journal){0};
}

static void send_row(Journal *journal, ThRecordKind kind, int64_t step) {
    ThRecord record = {sizeof record, kind, step, journal->row.count, journal->row.items};
    for (int64_t i = 0; i < journal->loggers.count; i++) {
        const Instance *logger = &journal->loggers.items[i];
        ThError error;
        if (journal->has_failed[i] ||
            logger->plugin->logger.log(logger->self, &record, &error) == TH_OK)
            continue;
        journal->has_failed[i] = true;
        message(TH_WARNING, "training goes on without the logger %s: %s", logger->plugin->name,
                error.message);
    }
}

static void send_epoch(Journal *journal, int64_t step) {
    for (int64_t i = 0; i < journal->row.count; i++) {
        Mean *mean = &journal->epoch[i];
        ThScalar *scalar = &journal->row.items[i];
        if (i != COLUMN_EPOCH && i != COLUMN_ELAPSED)
            *scalar = (ThScalar){scalar->name, mean->sum / fmax(mean->count, 1), mean->count > 0};
        *mean = (Mean){0};
    }
    send_row(journal, TH_RECORD_EPOCH, step);
}

static void set_column(Journal *journal, int64_t column, double value, bool present) {
    journal->row.items[column].value = value;
    journal->row.items[column].present = present;
    if (present && isfinite(value)) { /* one overflow must not hide a whole epoch */
        journal->epoch[column].sum += value;
        journal->epoch[column].count++;
    }
}

void journal_step(Journal *journal, const ThProgress *progress, const double values[HOST_COLUMNS],
                  const Meters *meters) {
    int64_t column = 0, step = progress->steps_done;
    for (; column < HOST_COLUMNS; column++)
        set_column(journal, column, values[column], true);
    for (int64_t i = 0; i < meters->list.count; i++) {
        const Meter *meter = &meters->list.items[i];
        if (meter_is_named(meter))
            set_column(journal, column++, meter->value, meter->count > 0);
    }
    send_row(journal, TH_RECORD_STEP, step);
    if (step % progress->steps_per_epoch == 0)
        send_epoch(journal, step);
}
