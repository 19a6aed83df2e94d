#include "train/journal.h"

#include "support/message.h"

static const char *const column_names[HOST_COLUMNS] = {
    "loss",         "lr",      "grad_norm",          "skipped",  "epoch", "min_lr",
    "weight_decay", "elapsed", "samples_per_second", "data_wait"};

int64_t journal_column(const Journal *journal, const char *name) {
    for (int64_t i = 0; i < journal->row.count; i++)
        if (!strcmp(journal->row.items[i].name, name))
            return i;
    return -1;
}

ThStatus journal_add_column(Journal *journal, const char *name, ThError *error) {
    if (!strcmp(name, "step") || journal_column(journal, name) >= 0)
        return th_refuse(error, "the model has a figure called \"%s\", as the host has", name);
    ThScalar scalar = {.name = pool_copy_text(&journal->pool, name)};
    return scalar.name && LIST_PUSH(journal->epoch, (Mean){0}) && LIST_PUSH(journal->row, scalar)
               ? TH_OK
               : th_out_of_memory(error);
}

ThStatus journal_start(Journal *journal, Host *host, const Meters *meters, ThError *error) {
    *journal = (Journal){0};
    if (host->services.rank == 0)
        TH_TRY(instances_start(&journal->loggers, host, TH_KIND_LOGGER, "loggers", error));
    for (int64_t i = 0; i < HOST_COLUMNS; i++)
        TH_TRY(journal_add_column(journal, column_names[i], error));
    for (int64_t i = 0; i < meters->list.count; i++)
        if (meter_is_named(&meters->list.items[i]))
            TH_TRY(journal_add_column(journal, meters->list.items[i].name, error));
    journal->has_failed = POOL_NEW(&journal->pool, bool, journal->loggers.count);
    return journal->has_failed ? TH_OK : th_out_of_memory(error);
}

/* "csv", and "csv 2" for a second use of that plugin. */
static Path logger_key(const Journal *journal, int64_t index) {
    const Instance *loggers = journal->loggers.items;
    int64_t use = 1;
    for (int64_t i = 0; i < index; i++)
        use += loggers[i].plugin == loggers[index].plugin;
    return use == 1 ? path_format("%s", loggers[index].plugin->name)
                    : path_format("%s %lld", loggers[index].plugin->name, (long long)use);
}

ThStatus journal_open(Journal *journal, const ThProgress *progress, const json_t *saved,
                      const char *earlier_output, ThError *error) {
    ThRunInfo run = {sizeof run, progress->steps_done, progress->total_steps,
                     progress->steps_per_epoch, earlier_output};
    for (int64_t i = 0; i < journal->row.count; i++) {
        const json_t *mean =
            json_object_get(json_object_get(saved, "epoch"), journal->row.items[i].name);
        journal->epoch.items[i] = (Mean){json_number_value(json_array_get(mean, 0)),
                                         json_number_value(json_array_get(mean, 1))};
    }
    for (; journal->open_count < journal->loggers.count; journal->open_count++) {
        const Instance *logger = &journal->loggers.items[journal->open_count];
        run.saved = json_string_value(json_object_get(
            json_object_get(saved, "loggers"), logger_key(journal, journal->open_count).text));
        if (logger->plugin->logger.open)
            TH_TRY(th_within(logger->plugin->name,
                             logger->plugin->logger.open(logger->self, &run, error), error));
    }
    return TH_OK;
}

static void give_up(Journal *journal, int64_t index, const ThError *error) {
    journal->has_failed[index] = true;
    message(TH_WARNING, "training goes on without the logger %s: %s",
            journal->loggers.items[index].plugin->name, error->message);
}

json_t *journal_save(Journal *journal) {
    json_t *saved = json_pack("{s:{}, s:{}}", "epoch", "loggers");
    bool is_whole = saved != NULL;
    for (int64_t i = 0; is_whole && i < journal->row.count; i++) {
        Mean mean = journal->epoch.items[i];
        is_whole = !json_object_set_new(json_object_get(saved, "epoch"), journal->row.items[i].name,
                                        json_pack("[ff]", mean.sum, mean.count));
    }
    for (int64_t i = 0; is_whole && i < journal->open_count; i++) {
        const Instance *logger = &journal->loggers.items[i];
        const char *state = NULL;
        ThError error;
        if (logger->plugin->logger.save && !journal->has_failed[i] &&
            logger->plugin->logger.save(logger->self, &state, &error) != TH_OK)
            give_up(journal, i, &error);
        else if (state)
            is_whole = !json_object_set_new(json_object_get(saved, "loggers"),
                                            logger_key(journal, i).text, json_string(state));
    }
    if (!is_whole)
        json_decref(saved);
    return is_whole ? saved : NULL;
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
    LIST_FREE(journal->epoch);
    pool_free(&journal->pool);
    *journal = (Journal){0};
}

static void send_row(Journal *journal, ThRecordKind kind, int64_t step) {
    ThRecord record = {sizeof record, kind, step, journal->row.count, journal->row.items};
    for (int64_t i = 0; i < journal->loggers.count; i++) {
        const Instance *logger = &journal->loggers.items[i];
        ThError error;
        if (!journal->has_failed[i] &&
            logger->plugin->logger.log(logger->self, &record, &error) != TH_OK)
            give_up(journal, i, &error);
    }
}

static void send_epoch(Journal *journal, int64_t step) {
    for (int64_t i = 0; i < journal->row.count; i++) {
        Mean *mean = &journal->epoch.items[i];
        ThScalar *scalar = &journal->row.items[i];
        if (i != COLUMN_EPOCH && i != COLUMN_ELAPSED)
            *scalar = (ThScalar){scalar->name, mean->sum / fmax(mean->count, 1), mean->count > 0};
        *mean = (Mean){0};
    }
    send_row(journal, TH_RECORD_EPOCH, step);
}

void journal_set(Journal *journal, int64_t column, double value) {
    journal->row.items[column].value = value;
    journal->row.items[column].present = true;
}

void journal_begin_row(Journal *journal, const double values[HOST_COLUMNS], const Meters *meters) {
    for (int64_t i = 0; i < journal->row.count; i++)
        journal->row.items[i].present = false;
    for (int64_t i = 0; i < HOST_COLUMNS; i++)
        journal_set(journal, i, values[i]);
    for (int64_t i = 0; i < meters->list.count; i++) {
        const Meter *meter = &meters->list.items[i];
        if (meter_is_named(meter) && meter->count > 0)
            journal_set(journal, journal_column(journal, meter->name), meter->value);
    }
}

void journal_send_row(Journal *journal, const ThProgress *progress) {
    for (int64_t i = 0; i < journal->row.count; i++) {
        const ThScalar *scalar = &journal->row.items[i];
        Mean *mean = &journal->epoch.items[i];
        if (scalar->present &&
            isfinite(mean->sum + scalar->value)) /* one overflow must not hide an epoch */
            *mean = (Mean){mean->sum + scalar->value, mean->count + 1};
    }
    send_row(journal, TH_RECORD_STEP, progress->steps_done);
    if (progress->steps_done % progress->steps_per_epoch == 0)
        send_epoch(journal, progress->steps_done);
}
